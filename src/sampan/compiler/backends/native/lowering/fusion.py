"""Decides which nodes of a block become one kernel.

A group takes in the elementwise ops and gathers that it is the first to read, and either reductions
over one set of axes or one head: a product, a convolution or a pooling, of which the rest is then
the tail. It writes its last node's result, and each other one that is read later too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Set
from typing import Literal

from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime.op import Shape
from sampan.runtime.symbolic import differ, same, same_shape

# More would make kernels slow to compile, and leave their operands no registers.
MAX_NODES, MAX_RESULTS = 48, 4

Role = Literal["elementwise", "gather", "reduction", "head"] | None
Axes = tuple[int, ...]


@dataclasses.dataclass(eq=False)
class Group:
    """Nodes in their order. Each result has the `shape`, or that with size 1 along the `axes`."""

    nodes: list[Node]
    shape: Shape
    # That of the last node in the block.
    position: int
    # What it writes, ending in the last node's result.
    results: list[Value]
    axes: Axes | None = None
    head: Node | None = None


def _may_be_same(a: Shape, b: Shape) -> bool:
    pairs = zip(a, b)
    return len(a) == len(b) and not any(same(m, 1) != same(n, 1) or differ(m, n) for m, n in pairs)


def _is_tall(node: Node) -> bool:
    """Whether a reduction runs down the batch, so that a second pass would find nothing cached."""
    return 0 in node.attrs["axes"] and len(node.attrs["axes"]) > 1


class _Fuser:
    """Goes through a block backwards. No group goes on from a reduction that is `apart`."""

    def __init__(
        self,
        program: Program,
        roles: dict[Node, Role],
        apart: set[Node],
        guesses: bool,
        late: Set[Value],
    ) -> None:
        self._roles, self._apart, self._late = roles, apart, late
        self._is_alike = _may_be_same if guesses else same_shape
        self._reduced: dict[Value, tuple[Shape, Axes]] = {}
        self._tails: set[Value] = set()
        self._trace(program)
        # For each value, where it is read: by a group that could compute it, or from memory.
        end = len(program.nodes)
        self._readers: dict[Value, dict[int, Group | None]] = {
            x: {end: None} for x in program.outputs
        }
        self.steps: list[Group | Node] = []
        for position, node in reversed(list(enumerate(program.nodes))):
            group = self._place(node, position) if roles[node] else None
            if group is None:
                self.steps.append(node)
            inlines = roles[node] in ("elementwise", "reduction")
            for value in node.inputs:
                readers, at = (
                    self._readers.setdefault(value, {}),
                    group.position if group else position,
                )
                readers[at] = group if inlines and readers.get(at, group) else None
        self.steps.reverse()

    def _trace(self, program: Program) -> None:
        """Find what follows from reductions, with their shape and axes, and what may be a tail."""
        roles, reduced, tails = self._roles, self._reduced, self._tails
        # What something other than an elementwise op reads is in memory anyway.
        stored = {x for node in program.nodes if roles[node] != "elementwise" for x in node.inputs}
        for node in program.nodes:
            if roles[node] == "reduction" and node not in self._apart:
                reduced[node.outputs[0]] = node.inputs[0].shape, node.attrs["axes"]
            elif roles[node] == "head":
                tails.add(node.outputs[0])
            elif roles[node] == "elementwise":
                (value,) = node.outputs
                alike = [x for x in node.inputs if same_shape(x.shape, value.shape)]
                if found := next((reduced[x] for x in alike if x in reduced), None):
                    reduced[value] = found
                elif any(x in tails and x not in stored for x in alike):
                    tails.add(value)

    def _place(self, node: Node, position: int) -> Group:
        (value,), role = node.outputs, self._roles[node]
        shape, axes = self._reduced.get(value, (value.shape, None))
        readers = self._readers.get(value) or {position: None}
        group, is_written = readers[min(readers)], len(readers) > 1
        if node in self._apart:
            shape, axes = node.inputs[0].shape, node.attrs["axes"]
            group, is_written = self._sibling(node, min(readers)), True
        if value.binds or not (group and self._takes(group, node, shape, axes, is_written)):
            group, is_written = Group([], shape, position, []), True
            self.steps.append(group)
        group.nodes.insert(0, node)
        group.results[:0] = [value] * is_written
        group.axes = group.axes if axes is None else axes
        group.head = node if role == "head" else group.head
        return group

    def _sibling(self, node: Node, first_read: int) -> Group | None:
        """Return a later sum that reads the same input, and ends before this one is needed."""
        for at, group in self._readers.get(node.inputs[0], {}).items():
            if group and at < first_read and group.nodes[-1] in self._apart:
                return group
        return None

    def _takes(
        self, group: Group, node: Node, shape: Shape, axes: Axes | None, is_written: bool
    ) -> bool:
        if not self._is_alike(shape, group.shape) or len(group.nodes) >= MAX_NODES:
            return False
        if is_written and len(group.results) >= MAX_RESULTS:
            return False
        if self._roles[node] == "head":
            return (
                group.head is None and group.axes is None and self._late.isdisjoint(group.results)
            )
        if axes is not None:
            is_closed = group.nodes[-1] in self._apart and _is_tall(group.nodes[-1])
            return (
                group.head is None
                and group.axes in (None, axes)
                and (node in self._apart or not is_closed)
            )
        # A tail costs nothing beside its own head, and would be computed again in each pass here.
        is_tail = node.outputs[0] in self._tails
        return not (is_tail and (group.axes is not None or (is_written and group.head is not None)))


def fuse(
    program: Program, role: Callable[[Node], Role], guesses: bool, late: Set[Value]
) -> list[Group | Node]:
    """Return the steps of a block: groups, and the nodes that have no role in any.

    With `guesses`, open sizes that meet in an op are taken to be equal. The values in `late` are
    written at the very end, and so by no head.
    """
    roles = {node: role(node) for node in program.nodes}
    reductions = {node for node in program.nodes if roles[node] == "reduction"}
    apart = set(filter(_is_tall, reductions))
    while True:
        steps = _Fuser(program, roles, apart, guesses, late).steps
        groups = [step for step in steps if isinstance(step, Group)]
        if all(group.axes is None or not reductions.isdisjoint(group.nodes) for group in groups):
            return steps
        # A group has taken in what follows from a reduction, but could not have that itself.
        ended = {group.nodes[-1] for group in groups} & reductions
        apart = apart | ended if ended - apart else reductions
