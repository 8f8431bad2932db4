"""Moves what touches a large tensor out of the branches of a loop's body, for the loop's gradient.

After `if stop: break`, the rest of a turn is in a branch. If that branch took a whole list or a
whole input, its gradient would be whole too, on every turn. So it gives only the rows that it
appends, and takes only the row that it reads. The result is for `replay`, which infers the types.
"""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.ir.program import Node, Program, Value, copied, live_nodes
from sampan.runtime import symbolic
from sampan.runtime.op import Op, TensorType
from sampan.runtime.ops.creation import BROADCAST_TO, SCALAR
from sampan.runtime.ops.layout import ALL, CONCAT, INDEX, Key


def hoisted(body: Program) -> Program | None:
    """Return a body that does the same on a run that succeeds, or None if nothing can move."""
    body, moved = copied(body.inputs, body.nodes, body.outputs), set[Node]()
    _visit(body, moved)
    return body if moved else None


def _node(op: Op, inputs: Sequence[Value], type: TensorType, **attrs: Any) -> Node:
    node = Node(op, list(inputs), attrs)
    node.outputs = [Value(type, node)]
    return node


def _visit(program: Program, moved: set[Node]) -> None:
    nodes: list[Node] = []
    for node in program.nodes:
        if node.op.name != "if":
            nodes.append(node)
            continue
        split = 1 + node.attrs["split"]
        blocks = node.attrs["then"], node.attrs["otherwise"]
        # What each input of the blocks stands for.
        outer = dict(zip(blocks[0].inputs, node.inputs[1:split]))
        outer |= zip(blocks[1].inputs, node.inputs[split:])
        for block in blocks:
            _visit(block, moved)
        appends = _appends(node, outer)
        reads = [read for block in blocks for read in _reads(block, outer, moved)]
        for block in blocks:
            block.nodes = live_nodes(block.nodes, block.outputs)
            used = {*block.outputs, *(x for inner in block.nodes for x in inner.inputs)}
            block.inputs = [x for x in block.inputs if x in used or x.binds]
        node.inputs[1:] = [outer[x] for block in blocks for x in block.inputs]
        node.attrs["split"] = len(blocks[0].inputs)
        nodes += *reads, node, *appends
        moved.update(reads, appends)
    program.nodes = nodes


def _appended(value: Value) -> tuple[Value, list[Value]]:
    """Return the tensor that `value` starts with, and the parts that follow it."""
    parts: list[Value] = []
    while (node := value.node) and node.op is CONCAT and node.attrs["axis"] == 0:
        value, parts = node.inputs[0], [*node.inputs[1:], *parts]
    return value, parts


def _appends(branch: Node, outer: dict[Value, Value]) -> list[Node]:
    """Have a branch give only what it appends, and return the nodes that append that."""
    joins, blocks = [], (branch.attrs["then"], branch.attrs["otherwise"])
    for position, result in enumerate(branch.outputs):
        (a, first), (b, second) = (_appended(block.outputs[position]) for block in blocks)
        if not (first or second) or a not in outer or outer[a] is not outer.get(b):
            continue
        for block, parts in zip(blocks, (first, second)):
            zero = _node(SCALAR, [], TensorType((), a.dtype), value=0, dtype=a.dtype)
            none = _node(BROADCAST_TO, zero.outputs, a.type, shape=(0, *outer[a].shape[1:]))
            rows = _node(CONCAT, parts, a.type, axis=0) if parts else none
            block.nodes += zero, none, rows
            block.nodes = list(dict.fromkeys(block.nodes))
            block.outputs[position] = rows.outputs[0]
        branch.outputs[position] = Value(result.type, branch)
        result.node = Node(CONCAT, [outer[a], branch.outputs[position]], {"axis": 0}, [result])
        joins.append(result.node)
    return joins


def _reads(block: Program, outer: dict[Value, Value], moved: set[Node]) -> list[Node]:
    """Have a block take the rows that it reads, and return the nodes that cut those out."""
    cuts, local = [], {unknown.serial for x in block.values() for _, unknown in x.binds}
    for node in block.nodes:
        if node.op is not INDEX or node.inputs[0] not in outer or not node.inputs[0].tracked:
            continue
        whole, key = outer[node.inputs[0]], node.attrs["key"]
        if not node.symbols() or any(unknown.serial in local for unknown in node.symbols()):
            continue
        if node in moved:
            cut = key
            rest: Key = (ALL,)
        elif all(isinstance(part, int | symbolic.Sym) or part == ALL for part in key):
            cut = tuple(map(_around, key, whole.shape))
            rest = tuple(part if isinstance(part, slice) else 0 for part in key)
        else:
            continue
        cuts.append(_node(INDEX, [whole], whole.type, key=cut))
        node.inputs[0], node.attrs["key"] = Value(whole.type), rest
        block.inputs.append(node.inputs[0])
        outer[node.inputs[0]] = cuts[-1].outputs[0]
    return cuts


def _around(part: Any, size: Any) -> slice:
    """Return a slice for an index, which is valid also on the turns that do not read it."""
    if isinstance(part, slice):
        return part
    start = part % symbolic.maximum(size, 1)
    return slice(start, symbolic.minimum(start + 1, size))
