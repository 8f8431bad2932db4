"""Blocks that give small edits of large tensors, in place of those tensors.

A loop that appends a row to a list, writes one, or reads one of its input touches little in each
turn. Its gradient is linear in the turns only if no turn copies, keeps or zeroes all the rest.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sampan.compiler.ir.program import Node, Program, Value, copied, live_nodes
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.op import Shape, TensorType
from sampan.runtime.ops.layout import ALL, Key

Kind = Literal["replace", "append", "trim", "write", "add"]


class Change(NamedTuple):
    """What happens to a tensor, in terms of graph values, tensors or arrays.

    It is replaced by `value`, gets it appended along the first axis, is trimmed to `key`, or has
    `value` written or added at `key`. The key addresses the tensor as if it had `shape`, if any.
    """

    kind: Kind
    value: Any = None
    key: Key = ()
    shape: Shape = ()


class Edit(NamedTuple):
    """The form of a change to the tensor number `slot`. A block's outputs fill it in."""

    slot: int
    kind: Kind
    # None for an index, and for a slice whether it has a start, whether a stop, and its step.
    key: tuple[tuple[bool, bool, int | None] | None, ...]
    rank: int

    @property
    def output_count(self) -> int:
        """How many of a block's outputs it takes."""
        numbers = sum(part[0] + part[1] if part else 1 for part in self.key)
        return (self.kind != "trim") + numbers + self.rank

    def filled(self, outputs: Iterator[Any]) -> Change:
        """Return the change, taking its value and its numbers from `outputs`."""

        def index(wanted: bool = True) -> Any:
            found = next(outputs) if wanted else None
            return found if found is None or found.ndim else found.item()

        value = None if self.kind == "trim" else next(outputs)
        key = [slice(index(p[0]), index(p[1]), p[2]) if p else index() for p in self.key]
        return Change(self.kind, value, tuple(key), tuple(index() for _ in range(self.rank)))


def in_edits(
    block: Program, kept: int, sources: Sequence[Value | None], gradients: bool
) -> tuple[Program, tuple[Edit, ...]]:
    """Return a block that gives its first `kept` outputs and then edits for the others.

    `sources` has for each of those the input that it succeeds, or None if it is added to a total.
    """
    nodes, outputs, edits = list(block.nodes), block.outputs[:kept], []

    def give(*items: Any) -> None:
        for item in items:
            if isinstance(item, Value):
                outputs.append(item)
            elif item is not None:
                nodes.append(_number(item))
                outputs.append(nodes[-1].outputs[0])

    for slot, (output, source) in enumerate(zip(block.outputs[kept:], sources, strict=True)):
        changes = _terms(output) if source is None else _steps(output, source, gradients)
        if changes is None:
            changes = [Change("add" if source is None else "replace", output)]
        for kind, value, key, shape in changes:
            give(value)
            form: list[Any] = []
            for part in key:
                if isinstance(part, slice):
                    give(part.start, part.stop)
                    form.append((part.start is not None, part.stop is not None, part.step))
                else:
                    give(part)
                    form.append(None)
            give(*shape)
            edits.append(Edit(slot, kind, tuple(form), len(shape)))
    return copied(block.inputs, live_nodes(nodes, outputs), outputs), tuple(edits)


def _number(value: Any) -> Node:
    node = Node(ops.creation.SCALAR, [], {"value": value, "dtype": dtypes.int64})
    node.outputs = [Value(TensorType((), dtypes.int64), node)]
    return node


def _steps(output: Value, source: Value, gradients: bool) -> list[Change] | None:
    """Return the changes that turn `source` into `output`, or None if it is made otherwise."""
    changes: list[Change] = []
    while output is not source:
        node = output.node
        if node is None or not node.inputs:
            return None
        name, output = node.op.name, node.inputs[0]
        if name == "concat" and node.attrs["axis"] == 0:
            changes += (Change("append", part) for part in reversed(node.inputs[1:]))
        elif name == "index_update" or (name == "scatter" and node.attrs["combine"] == "assign"):
            changes.append(Change("write", node.inputs[1], _key(node)))
        elif gradients and name == "index" and _is_prefix(node.attrs["key"]):
            changes.append(Change("trim", None, node.attrs["key"]))
        elif gradients and _is_sum(node):
            if (terms := _terms(node.inputs[1])) is None:
                terms, output = _terms(output), node.inputs[1]
            if terms is None:
                return None
            changes += terms
        elif not _is_identity(node):
            return None
    return changes[::-1]


def _terms(output: Value) -> list[Change] | None:
    """Return the parts that `output` is the sum of, if it is zero everywhere else."""
    terms, seen = [], set()
    pending: list[tuple[Value, Shape]] = [(output, ())]
    while pending:
        value, shape = pending.pop()
        if _is_zeros(value):
            continue
        node = value.node
        if node is None or node in seen:
            return None
        seen.add(node)
        if _is_sum(node) or _is_identity(node):
            pending += ((x, shape) for x in node.inputs)
        elif node.op.name == "reshape" and node.inputs[0].shape:
            pending.append((node.inputs[0], node.inputs[0].shape))
        elif node.op.name == "index_update" and _is_zeros(node.inputs[0]):
            terms.append(Change("add", node.inputs[1], _key(node), shape))
        elif node.op.name == "scatter" and node.attrs["combine"] == "add":
            terms.append(Change("add", node.inputs[1], _key(node), shape))
            pending.append((node.inputs[0], shape))
        else:
            return None
    return terms


def _key(node: Node) -> Key:
    if node.op.name == "scatter":
        return (*[ALL] * node.attrs["axis"], *node.inputs[2:])
    return node.attrs["key"]  # type: ignore[no-any-return]


def _is_prefix(key: Key) -> bool:
    if len(key) != 1 or not isinstance(key[0], slice):
        return False
    return key[0].step is None and symbolic.same(key[0].start, 0)


def _is_sum(node: Node) -> bool:
    return node.op.name == "add" and all(x.type.same(node.outputs[0].type) for x in node.inputs)


def _is_identity(node: Node) -> bool:
    """Whether a node is a copy, or a reshape that only restates one open size."""
    if node.op.name != "reshape":
        return node.op.name == "copy"
    old, new = node.inputs[0].shape, node.outputs[0].shape
    return len(old) == len(new) and sum(map(symbolic.same, old, new)) >= len(old) - 1


def _is_zeros(value: Value) -> bool:
    if value.node and value.node.op.name == "broadcast_to":
        value = value.node.inputs[0]
    node = value.node
    return bool(node and node.op.name == "constant" and not node.attrs["value"].any())
