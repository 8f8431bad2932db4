"""Decides which nodes of a block become one kernel.

A group has one result. It takes in the elementwise ops and gathers that only it reads, and either
reductions over one set of axes or one head: a product, a convolution or a pooling, of which the
rest is then the tail.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Literal

from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime.op import Shape
from sampan.runtime.symbolic import same_shape

# More would make kernels slow to compile, and leave their operands no registers.
MAX_NODES = 32

Role = Literal["elementwise", "gather", "reduction", "head"] | None
Axes = tuple[int, ...]


@dataclasses.dataclass(eq=False)
class Group:
    """Nodes in their order. Each result has the `shape`, or that with size 1 along the `axes`."""

    nodes: list[Node]
    shape: Shape
    axes: Axes | None = None
    head: Node | None = None

    @property
    def result(self) -> Value:
        return self.nodes[-1].outputs[0]

    def takes(self, kind: Role, shape: Shape, axes: Axes | None, is_tail: bool) -> bool:
        """Whether an earlier node can join."""
        if not same_shape(shape, self.shape) or len(self.nodes) >= MAX_NODES:
            return False
        if kind == "head":
            return self.head is None and self.axes is None
        if axes is not None:
            return self.head is None and self.axes in (None, axes)
        # A tail costs nothing beside its head, and would be computed again in each pass here.
        return not (is_tail and self.axes is not None)


def fuse(program: Program, role: Callable[[Node], Role]) -> list[Group | Node]:
    """Return the steps of a block: groups, and the nodes that have no role in any."""
    roles = {node: role(node) for node in program.nodes}
    reduced, tails = _lineage(program, roles)
    # For each value, the groups that read it. None stands for a reader that needs it in memory.
    readers: dict[Value, set[Group | None]] = {value: {None} for value in program.outputs}
    steps: list[Group | Node] = []
    for node in reversed(program.nodes):
        kind, group = roles[node], None
        if kind is None:
            steps.append(node)
        else:
            (value,) = node.outputs
            shape, axes = reduced.get(value, (value.shape, None))
            group, *others = readers.get(value) or [None]
            if (
                others
                or value.binds
                or not (group and group.takes(kind, shape, axes, value in tails))
            ):
                steps.append(group := Group([], shape))
            group.nodes.insert(0, node)
            group.axes = group.axes if axes is None else axes
            group.head = node if kind == "head" else group.head
        for value in node.inputs:
            inlines = kind in ("elementwise", "reduction")
            readers.setdefault(value, set()).add(group if inlines else None)
    for step in steps:
        if isinstance(step, Group) and all(roles[node] != "reduction" for node in step.nodes):
            # The reductions that it was to take in are read elsewhere too.
            step.axes, step.shape = None, step.result.shape
    return steps[::-1]


def _lineage(
    program: Program, roles: dict[Node, Role]
) -> tuple[dict[Value, tuple[Shape, Axes]], set[Value]]:
    """Find what is computed from reductions, with their shape and axes, and what may be a tail."""
    reduced: dict[Value, tuple[Shape, Axes]] = {}
    tails: set[Value] = set()
    # What something other than an elementwise op reads is in memory anyway.
    stored = {x for node in program.nodes if roles[node] != "elementwise" for x in node.inputs}
    for node in program.nodes:
        if roles[node] == "reduction":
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
    return reduced, tails
