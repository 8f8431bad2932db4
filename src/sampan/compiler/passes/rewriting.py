"""The sweep that every rewrite runs in: it offers each node, in order, to the rules for its op.

A rule is `rule(node, sweep)`. It returns None to leave the node, or what replaces its results:
values that exist, or tensors that it computed with `ops`, whose nodes meet the rules in turn.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from sampan.compiler.errors import Location
from sampan.compiler.ir.markers import CHECK
from sampan.compiler.ir.program import Node, Program, Value
from sampan.compiler.passes.dead_code import remove_dead_code
from sampan.runtime import dtypes, ops
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply, quiet_context
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Array, Op
from sampan.runtime.ops.creation import CONSTANT
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor, payload, wrap

Rule = Callable[[Node, "Sweep"], Any]
# From the name of an op, or ANY, to its rule.
Rules = Mapping[str, Rule]
ANY = "*"


def rewrite(program: Program, *tables: Rules) -> None:
    """Sweep once over `program` and its blocks, in place. Earlier tables have the first say."""
    names = {ANY}.union(*tables)
    rules = {
        name: [t.get(name) or t[ANY] for t in tables if name in t or ANY in t] for name in names
    }
    if quiet_context().run(Sweep(program, rules).run):
        remove_dead_code(program)


class _OpenNumber(Exception):
    """A rule needs a number that is known only when the graph runs, and so does not apply."""


class Sweep:
    """The state of a sweep over one block. It is the recorder of the ops that rules apply."""

    def __init__(self, program: Program, rules: Mapping[str, list[Rule]]) -> None:
        self.program, self.changed = program, False
        # What rules remember within this block.
        self.memo: dict[Any, Any] = {}
        self._uses: Counter[Value] = Counter(program.outputs)
        self._rules = rules
        self._nodes: list[Node] = []
        self._replaced: dict[Value, Value] = {}
        self._location: Location | None = None

    def run(self) -> bool:
        """Rewrite the block, and return whether anything changed."""
        outer, context.recorder = context.recorder, self  # type: ignore[assignment]
        try:
            self.program.outputs = self.inline(self.program, self.program.inputs)
        finally:
            context.recorder = outer
        self.program.nodes = self._nodes
        return self.changed

    def inline(self, block: Program, inputs: Sequence[Value]) -> list[Value]:
        """Move the nodes of `block` here, to work on `inputs`, and return its outputs."""
        for node in block.nodes:
            for value in node.inputs:
                self._uses[value] += 1
        if block is not self.program:
            for inner, outer in zip(block.inputs, inputs, strict=True):
                self.replace(inner, outer)
        replaced = self._replaced
        for node in block.nodes:
            node.inputs = [replaced.get(value, value) for value in node.inputs]
            self._location = node.location
            results = self._visit(node)
            if results is not node.outputs:
                for old, new in zip(node.outputs, results, strict=True):
                    self.replace(old, new)
                for value in node.inputs:
                    self._count(value, -1)
        return [replaced.get(value, value) for value in block.outputs]

    def replace(self, old: Value, new: Value) -> None:
        """Make all that is still to be visited read `new` instead of `old`."""
        self._replaced[old], self.changed = new, True
        self._count(new, self._uses[old])

    def _count(self, value: Value, change: int) -> None:
        """Change a number of readers. A node counts as a reader only while it has one itself."""
        pending = [(value, change)]
        while pending:
            value, change = pending.pop()
            before = self._uses[value]
            self._uses[value] += change
            node, step = value.node, (before + change > 0) - (before > 0)
            if step and node is not None and not node.op.multiple:
                pending += [(source, step) for source in node.inputs]

    def readers(self, value: Value) -> int:
        """Return how often `value` is read."""
        return self._uses[value]

    def sole(self, value: Value, *names: str) -> Node | None:
        """Return the producer of `value` if it is one of these ops and has no second reader."""
        return producer(value, *names) if self._uses[value] <= 1 else None

    def _visit(self, node: Node) -> list[Value]:
        for rule in self._rules.get(node.op.name) or self._rules[ANY]:
            try:
                found = rule(node, self)
            except _OpenNumber:
                found, self.changed = None, True
            if found is not None:
                results = found if isinstance(found, list) else [found]
                return [self._typed(new, old) for new, old in zip(results, node.outputs)]
        for block in node.blocks:
            self.changed |= Sweep(block, self._rules).run()
        self._nodes.append(node)
        return node.outputs

    def _typed(self, new: Tensor | Value, old: Value) -> Value:
        """Return `new` with the open sizes spelled as the readers of `old` know them."""
        assert not old.binds and new.dtype is old.dtype
        value: Value = new if isinstance(new, Value) else payload(new)
        if not value.type.same(old.type):
            value = payload(ops.with_shape(wrap(value), old.shape))
        return value

    def stand_in(self, tensor: Tensor) -> Tensor:
        return tensor

    def require(self, condition: Sym, error: Exception) -> None:
        apply(CHECK, ops.scalar(condition, dtypes.bool_), error=type(error), message=str(error))

    def decide(self, scalar: Sym) -> NoReturn:
        raise _OpenNumber

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Value]:
        node = Node(op, [payload(tensor) for tensor in inputs], attrs, [], self._location)
        types = op.infer(*(value.type for value in node.inputs), **attrs)
        node.outputs = [Value(type, node) for type in (types if op.multiple else [types])]
        for value in node.outputs:
            value.tracked = value.dtype.is_inexact and any(x.tracked for x in node.inputs)
        return self._visit(node)


def producer(value: Value, *names: str) -> Node | None:
    """Return the node that computes `value`, if it is one of these ops."""
    node = value.node
    return node if node is not None and node.op.name in names else None


def constant_of(value: Value) -> Array | None:
    """Return the elements of a constant, which the caller must not change."""
    node = value.node
    if node is None or node.op is not CONSTANT or value.binds:
        return None
    return node.attrs["value"]  # type: ignore[no-any-return]


def number_of(value: Value) -> Any:
    """Return the element of a constant that has just one."""
    array = constant_of(value)
    return array.item() if array is not None and array.size == 1 else None


def as_constant(value: Value, array: Array) -> Node:
    """Turn an input into the result of a constant, and return that node."""
    value.node, value.tracked = Node(CONSTANT, [], {"value": array}, [value]), False
    return value.node


def binds_symbols(node: Node) -> bool:
    """Whether later nodes may know a symbol by a result of this one, which must then stay."""
    return any(value.binds for value in node.outputs)


def again(node: Node, *inputs: Tensor | Value, **changes: Any) -> Tensor:
    """Apply the op of `node` to other inputs, with some of its attributes changed."""
    tensors = [wrap(x) if isinstance(x, Value) else x for x in inputs]
    return apply(node.op, *tensors, **{**node.attrs, **changes})  # type: ignore[no-any-return]


def constant(array: Any, dtype: DType) -> Tensor:
    """Make a constant from numbers that a rule has computed."""
    return ops.constant(np.asarray(array, dtype.numpy, order="C"))


def is_wide_float(value: Value) -> bool:
    """Whether regrouping the arithmetic on `value` changes no more than its last digits."""
    return value.dtype is dtypes.float32 or value.dtype is dtypes.float64
