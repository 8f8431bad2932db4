"""Replaces the gradient of each loop by one that reads what the loop has kept."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from sampan.compiler.ir.control import IF, WHILE, WHILE_GRADIENT
from sampan.compiler.ir.markers import unmarked
from sampan.compiler.ir.program import Node, Program, Value, copied
from sampan.compiler.keeping.frames import varying
from sampan.compiler.keeping.reversal import Reversal, TooLarge, enclose, substitute
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.ops.creation import COPY


class _Kept(NamedTuple):
    """The gradient of a loop that keeps its turns."""

    backward: Program
    # What stands in it for each input of a `while_gradient`. Its other inputs are the loop's.
    operands: list[Value]


class _Loop(NamedTuple):
    """A loop, and its inputs by the outermost values that have their elements."""

    node: Node
    inputs: dict[Value, Value]


_Loops = dict[Hashable, _Loop]


class Keeper:
    """Changes a loop in place when it meets its gradient."""

    def __init__(self) -> None:
        # The empty stacks, which the changed loops read.
        self.starts: list[Node] = []
        self._kept: dict[Node, _Kept | None] = {}
        self._slots: dict[Node, object] = {}
        self._loops: _Loops = {}

    def note(self, nodes: Sequence[Node]) -> None:
        """Learn of the loops among some nodes, and leave their gradients as they are."""
        for node in nodes:
            _note(node, self._loops, {})

    def rewritten(self, nodes: Sequence[Node]) -> list[Node]:
        """Return the nodes with new gradients, which may read results of the loops noted."""
        nodes = self._visit(nodes, dict(self._loops), {})
        return self.starts + nodes

    def _visit(
        self, nodes: Sequence[Node], loops: _Loops, outer: Mapping[Value, Value]
    ) -> list[Node]:
        found: list[Node] = []
        for node in nodes:
            if node.op is WHILE and (earlier := loops.get(node.attrs["body"].origin)):
                # The replay of a gradient has replayed its loop too.
                found += map(_copy, earlier.node.outputs, node.outputs)
                continue
            _note(node, loops, outer)
            if node.op is WHILE_GRADIENT:
                found += self._gradient(node, loops, outer)
                continue
            if node.op in (IF, WHILE) and any(map(_has_gradients, node.blocks)):
                self._visit_blocks(node, loops, outer)
            found.append(node)
        return found

    def _visit_blocks(self, node: Node, loops: _Loops, outer: Mapping[Value, Value]) -> None:
        inner = [value for block in node.blocks for value in block.inputs]
        pairs = list(zip(inner, node.inputs[1:], strict=True))[node.attrs.get("count", 0) :]
        sources = {own: _source(value, outer) for own, value in pairs}
        for block in node.blocks:
            block.nodes = self._visit(block.nodes, dict(loops), sources)
        enclose(node)

    def _gradient(self, node: Node, loops: _Loops, outer: Mapping[Value, Value]) -> list[Node]:
        body, count = node.attrs["original"], node.attrs["count"]
        inputs = node.inputs[: 1 + len(body.inputs)]
        # Without a loop whose results are in reach, it runs one for itself.
        loop = own = Node(WHILE, inputs, {"body": body, "count": count}, [], node.location)
        found, fixed = loops.get(body.origin), [_source(x, outer) for x in inputs[1 + count :]]
        slots = node.attrs["tracked"], fixed
        # One loop serves several gradients only if they number their inputs alike.
        if (
            found
            and found.inputs.keys() >= {*fixed}
            and self._slots.setdefault(found.node, slots) == slots
        ):
            loop = found.node
            inputs = [*loop.inputs[: 1 + count], *(found.inputs[x] for x in fixed)]
        if loop not in self._kept:
            self._kept[loop] = quiet_context().run(self._keep, loop, inputs, node)
        if (kept := self._kept[loop]) is None:
            return [node]
        backward, operands = kept.backward.copy(), dict(zip(kept.operands, node.inputs))
        sources = (operands.get(value, value) for value in kept.backward.inputs)
        substitute(backward, dict(zip(backward.inputs, sources)))
        backward.nodes += map(_copy, backward.outputs, node.outputs)
        return [loop, *backward.nodes] if loop is own else backward.nodes

    @no_grad()
    def _keep(self, loop: Node, sources: Sequence[Value], gradient: Node) -> _Kept | None:
        """Have a loop keep its turns, unless that takes too much memory."""
        body, count, tracked = (gradient.attrs[name] for name in ("original", "count", "tracked"))
        operands = [Value(value.type) for value in gradient.inputs]
        inputs, seeds = operands[: 1 + len(tracked)], iter(operands[1 + len(tracked) :])
        for value, is_tracked in zip(inputs[1:], tracked):
            value.tracked = is_tracked
        # With the stacks it has other results, and so another origin.
        changed = copied(body.inputs, body.nodes, body.outputs)
        twin = Node(WHILE, list(inputs), {"body": changed, "count": count})
        twin.outputs = [varying(value, twin) for value in body.inputs[:count]]
        root = Program(inputs, [twin], [])
        given = {result: next(seeds) for result, on in zip(twin.outputs, tracked) if on}
        try:
            backward = Reversal(root).backward(given, [x for x in inputs if x.tracked])
        except TooLarge:
            return None
        self.starts += root.nodes[:-1]
        actual = dict(zip(inputs, sources, strict=True))
        loop.inputs, loop.attrs = [actual.get(x, x) for x in twin.inputs], twin.attrs
        loop.outputs = [*(loop.outputs or twin.outputs[:count]), *twin.outputs[count:]]
        for value in loop.outputs:
            value.node = loop
        return _Kept(backward, operands)


def _copy(value: Value, result: Value) -> Node:
    result.node = Node(COPY, [value], {}, [result])
    return result.node


def _source(value: Value, outer: Mapping[Value, Value]) -> Value:
    return outer.get(value := unmarked(value), value)


def _note(node: Node, loops: _Loops, outer: Mapping[Value, Value]) -> None:
    if node.op is WHILE:
        inputs = {_source(value, outer): value for value in node.inputs}
        loops.setdefault(node.attrs["body"].origin, _Loop(node, inputs))


def _has_gradients(program: Program) -> bool:
    return any(node.op is WHILE_GRADIENT for node in program.walk())


def keeping_turns(program: Program) -> Program:
    """Return a program whose loops run once, which is this one if it has no gradient of a loop."""
    if not _has_gradients(program):
        return program
    program = program.copy()
    program.nodes = Keeper().rewritten(program.nodes)
    return program
