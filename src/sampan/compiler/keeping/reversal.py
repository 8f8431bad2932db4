"""The backward half: blocks that take the runs of the forward ones back, the latest first.

Gradient rules are applied to the forward values themselves. Then each that is read is computed
again, if that is free, or else read from a stack. The gradient of a tensor from outside a branch or
a loop goes through it and is edited there, so a turn that touches a row costs that row.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from sampan.compiler.ir.builder import Builder
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.markers import ITEM
from sampan.compiler.ir.program import Node, Program, Value, live_nodes
from sampan.compiler.keeping.frames import Frame, new_node, varying
from sampan.compiler.keeping.growth import Growth
from sampan.compiler.keeping.stacks import apart, rows_of
from sampan.compiler.keeping.sums import Sums
from sampan.compiler.passes.rewriting import binds_symbols
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.ops.gathering import SCATTER
from sampan.runtime.ops.layout import CONCAT, INDEX, INDEX_UPDATE
from sampan.runtime.tensor import Tensor, current, payload, wrap

# Their results take no memory, and are no smaller than their inputs.
_FREE = (
    *("constant", "scalar", "iota", "broadcast_to", "reshape", "transpose"),
    *("copy", "detach", "redirect"),
)


class TooLarge(Exception):
    """To keep what the gradient reads would take memory that is not linear in the turns."""


class _Recorder(Builder):
    """Records a block that reads values from anywhere. `enclose` then makes those its inputs."""

    def __init__(self, bound: set[int]) -> None:
        super().__init__()
        self._bound = bound

    def value_of(self, tensor: Tensor) -> Value:
        value: Value = payload(current(tensor))
        if not self.top.encloses(value.scope):
            value.scope = self.top
        return super().value_of(tensor)

    def add_node(self, node: Node) -> list[Tensor]:
        """Add a branch or a loop whose blocks are ready."""
        enclose(node)
        return list(map(wrap, self.emit(node.op, node.inputs, node.attrs)))


def enclose(node: Node) -> None:
    """Pass to the blocks of a branch or a loop the outer values that they read."""
    for block in node.blocks:
        twins = {value: Value(value.type) for value in _read_from_outside(block)}
        is_first = block is node.attrs.get("then")
        end = 1 + len(block.inputs) if is_first else len(node.inputs)
        node.inputs[end:end] = twins
        block.inputs += twins.values()
        substitute(block, twins)
    if node.op is IF:
        node.attrs["split"] = len(node.attrs["then"].inputs)


def _read_from_outside(block: Program) -> list[Value]:
    own, read = set(block.values()), (x for node in block.nodes for x in node.inputs)
    return [x for x in dict.fromkeys([*read, *block.outputs]) if x not in own]


def substitute(block: Program, twins: dict[Value, Value]) -> None:
    """Have a block read other values in the place of some."""
    for node in block.nodes:
        node.inputs = [twins.get(x, x) for x in node.inputs]
    block.outputs = [twins.get(x, x) for x in block.outputs]


class Reversal:
    """Derives a program that holds one loop, and adds to it the stacks that the gradient reads."""

    def __init__(self, root: Program) -> None:
        self._root, self._growth = Frame(root), Growth(root)
        blocks = [root, *(block for node in root.walk() for block in node.blocks)]
        self._local = {u.serial for block in blocks for x in block.values() for _, u in x.binds}
        self._bound = self._local | {unknown.serial for unknown in root.free_symbols()}
        self._free: set[Node] = set()
        self._find_free(self._root, set(root.inputs), set(root.inputs))

    def backward(self, seeds: dict[Value, Value], wanted: Sequence[Value]) -> Program:
        """Return a block that reads the root's values and the gradients of the loop's results."""
        with _Recorder(self._bound) as recorder:
            sums = Sums(self._root, {result: wrap(seed) for result, seed in seeds.items()})
            self._take_back(recorder, self._root, sums)
            outputs = [recorder.value_of(sums.take_whole(x)) for x in wanted]
        block = Program([], live_nodes(recorder.top.nodes, outputs), outputs)
        block.inputs = _read_from_outside(block)
        return block

    def _take_back(self, recorder: _Recorder, frame: Frame, sums: Sums) -> None:
        for node in reversed(frame.nodes):
            grads = [sums.take(value) for value in node.outputs]
            if node.op.gradient is None or all(grad is None for grad in grads):
                continue
            if node.op in (IF, WHILE):
                rule = self._branch if node.op is IF else self._loop
                rule(recorder, frame.inner[node], grads, sums)
                continue
            inputs = list(map(frame.source, node.inputs))
            for x, own, result in zip(inputs, node.inputs, _gradients(node, inputs, grads)):
                if own.tracked and isinstance(result, Tensor):
                    sums.add(x, ops.cast(ops.sum_to(result, x.shape), x.dtype))
                elif own.tracked and result is not None:
                    sums.add(x, result)

    def _branch(
        self, recorder: _Recorder, sides: list[Frame], grads: list[Tensor | None], sums: Sums
    ) -> None:
        node, parent = sides[0].node, sides[0].parent
        assert node is not None and parent is not None
        wanted = _tracked_from_outside(sides)
        loans = sums.lend(wanted)
        lent = {x: recorder.value_of(loan.tensor) for x, loan in loans.items()}
        seeds = [None if grad is None else recorder.value_of(grad) for grad in grads]

        def side(frame: Frame) -> Program:
            with _Recorder(self._bound) as inner:
                position = ops.item(wrap(frame.counter.before))
                own = self._run_back(inner, frame, lent, frame.block.outputs, seeds)
                return self._finish(inner, frame, position, [], [*map(own.take_whole, wanted)])

        then, otherwise = map(side, sides)
        test = parent.source(node.inputs[0])
        found = recorder.add_node(Node(IF, [test], {"then": then, "otherwise": otherwise}))
        sums.settle(wanted, loans, found)

    def _loop(
        self, recorder: _Recorder, frames: list[Frame], grads: list[Tensor | None], sums: Sums
    ) -> None:
        (frame,) = frames
        node, parent, body = frame.node, frame.parent, frame.block
        assert node is not None and parent is not None
        slots = [slot for slot in range(len(grads)) if body.inputs[slot].tracked]
        wanted, (first, end, _) = _tracked_from_outside(frames), frame.counter
        loans = sums.lend(wanted)
        initial = [wrap(end), *(_or_zeros(grads[slot], node.outputs[slot]) for slot in slots)]
        initial += (_or_zeros(loans[x].tensor if x in loans else None, x) for x in wanted)

        seeds = [self._carried(body.inputs[slot]) for slot in slots]
        left, totals = Value(end.type), {x: Value(x.type) for x in wanted}
        with _Recorder(self._bound) as inner:
            position = ops.item(wrap(left)) - 1
            results = [body.outputs[1 + slot] for slot in slots]
            own = self._run_back(inner, frame, totals, results, seeds)
            outputs = [ops.scalar(position > ops.item(wrap(first)), dtypes.bool_)]
            outputs += [ops.scalar(position, dtypes.int64)]
            outputs += map(own.take_whole, [*(body.inputs[slot] for slot in slots), *wanted])
            carried = [left, *seeds, *totals.values()]
            block = self._finish(inner, frame, position, carried, outputs)

        test = ops.scalar(ops.item(wrap(end)) > ops.item(wrap(first)), dtypes.bool_)
        inputs = list(map(recorder.value_of, [test, *initial]))
        _, *found = recorder.add_node(Node(WHILE, inputs, {"body": block, "count": len(carried)}))
        sums.settle(wanted, loans, found[len(slots) :])
        for slot, grad in zip(slots, found):
            if node.inputs[1 + slot].tracked:
                sums.add(parent.source(node.inputs[1 + slot]), grad)

    def _carried(self, state: Value) -> Value:
        """Return an input for the gradient of a loop's state, whose sizes may vary."""
        value = varying(state)
        self._bound.update(unknown.serial for _, unknown in value.binds)
        return value

    def _run_back(
        self,
        recorder: _Recorder,
        frame: Frame,
        lent: dict[Value, Value],
        results: Sequence[Value],
        seeds: Sequence[Value | None],
    ) -> Sums:
        sums = Sums(frame, {x: ops.with_shape(wrap(total), x.shape) for x, total in lent.items()})
        for result, seed in zip(results, seeds):
            if seed is not None and result.tracked:
                sums.add(frame.source(result), wrap(seed))
        self._take_back(recorder, frame, sums)
        return sums

    def _finish(
        self,
        recorder: _Recorder,
        frame: Frame,
        position: Any,
        inputs: Sequence[Value],
        outputs: Sequence[Tensor],
    ) -> Program:
        """Return a block that starts by fetching what it reads of the frame's run at `position`."""
        results, scope = list(map(recorder.value_of, outputs)), recorder.top
        # The first node binds the position.
        head, *rest = scope.nodes
        block = Program(list(inputs), live_nodes(rest, results), results)
        scope.nodes, scope.reusable, twins = [], {}, dict[Value, Value]()

        def fetched(value: Value) -> Value:
            if frame.owners.get(value) is not frame or value in twins:
                return twins.get(value, value)
            if (node := value.node) and node in self._free:
                again = Node(node.op, [fetched(frame.source(x)) for x in node.inputs], node.attrs)
                again.outputs = [Value(x.type, again) for x in node.outputs]
                scope.nodes.append(again)
                twins.update(zip(node.outputs, again.outputs))
            else:
                twins[value] = recorder.value_of(self._loaded(frame, value, position))
            return twins[value]

        substitute(block, {x: fetched(x) for x in _read_from_outside(block)})
        block.nodes[:0], scope.nodes = scope.nodes, [head]
        own = {unknown.serial for x in frame.block.values() for _, unknown in x.binds}
        for unknown in block.free_symbols():
            if unknown.serial in own:
                number = ops.with_shape(rows_of(wrap(frame.keep_number(unknown)), position, 1), ())
                scope.nodes.append(item := new_node(ITEM, [recorder.value_of(number)]))
                item.outputs[0].binds = ((None, unknown),)
        block.nodes = live_nodes(scope.nodes + block.nodes, block.outputs)
        return block

    def _loaded(self, frame: Frame, value: Value, position: Any) -> Tensor:
        if self._growth.is_large(value):
            raise TooLarge
        stack, size = frame.keep(value), math.prod(value.shape)
        start = stack.length if self._varies(symbolic.symbols_in(size)) else position * size
        return ops.with_shape(rows_of(wrap(stack.elements), start, size), value.shape)

    def _varies(self, unknowns: Iterable[symbolic.Sym]) -> bool:
        return any(unknown.serial in self._local for unknown in unknowns)

    def _find_free(self, frame: Frame, steady: set[Value], outside: set[Value]) -> None:
        """Note the nodes to apply again. `steady` values never change, and `outside` are views."""
        for node in frame.nodes:
            for inner in frame.inner.get(node, ()):
                self._find_free(inner, steady, outside)
            if node.blocks or binds_symbols(node):
                continue
            inputs, is_free = list(map(frame.source, node.inputs)), node.op.name in _FREE
            if steady.issuperset(inputs) and not self._varies(node.symbols()):
                steady.update(node.outputs)
                outside.update(node.outputs)
            elif (is_free or node.op is INDEX) and outside.issuperset(inputs):
                outside.update(node.outputs)
            elif not is_free:
                continue
            self._free.add(node)


def _tracked_from_outside(frames: Sequence[Frame]) -> list[Value]:
    pairs = (pair for frame in frames for pair in frame.outer.items())
    return list(dict.fromkeys(outer for inner, outer in pairs if inner.tracked))


def _or_zeros(grad: Tensor | None, value: Value) -> Tensor:
    return ops.full(value.shape, 0, value.dtype) if grad is None else grad


def _gradients(node: Node, inputs: Sequence[Value], grads: list[Any]) -> Sequence[Any]:
    """Apply a node's rule. That of an edit takes the part out first, and then edits in place."""
    grad, attrs = grads[0], node.attrs
    if node.op is CONCAT and attrs["axis"] == 0:
        starts = itertools.accumulate((x.shape[0] for x in inputs), initial=0)
        first, *rest = (rows_of(grad, start, x.shape[0]) for start, x in zip(starts, inputs))
        parts = first, *map(apart, rest)
        return [ops.with_shape(part, x.shape) for part, x in zip(parts, inputs)]
    if node.op is INDEX_UPDATE:
        part = apart(ops.index(grad, attrs["key"]))
        return ops.index_update(grad, ops.full(part.dims, 0, part.dtype), attrs["key"]), part
    tensors = list(map(wrap, inputs))
    if node.op is SCATTER and attrs["combine"] in ("assign", "add"):
        indices, axis = tensors[2:], attrs["axis"]
        part = apart(ops.gather(grad, indices, axis))
        if attrs["combine"] == "assign":
            grad = ops.scatter(grad, indices, ops.scalar(0, grad.dtype), axis)
        return grad, part
    assert node.op.gradient is not None
    needed = [x.tracked for x in node.inputs]
    return node.op.gradient(grads, list(map(wrap, node.outputs)), tensors, needed, **attrs)
