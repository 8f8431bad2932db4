"""Follows the open axes that a `squeeze()` drops where they are 1, to the outputs that have them.

A graph has fixed ranks, so it keeps such axes. Ops that work on the later axes alone compute the
same with them and without, and after those a file can squeeze the output instead.
"""

from collections.abc import Mapping, Sequence

from sampan.compiler.ir import Node, Value
from sampan.runtime import symbolic

Axes = tuple[int, ...]


def loose_axes(nodes: Sequence[Node], squeezed: Mapping[Value, Axes]) -> dict[Value, Axes]:
    """Return those axes of each value that eager code lacks if their size is 1."""
    found = dict(squeezed)
    for node in nodes if squeezed else ():
        source = next((value for value in node.inputs if value in found), None)
        if source is not None and _spares(node, source, found):
            lead = source.shape[: found[source][-1] + 1]
            for value in node.outputs:
                if symbolic.same_shape(value.shape[: len(lead)], lead):
                    found.setdefault(value, found[source])
    return found


def _spares(node: Node, source: Value, found: Mapping[Value, Axes]) -> bool:
    """Whether neither the op nor its other operands would put the axes back."""
    if node.op.name in ("reshape", "broadcast_to") or node.blocks:
        return False
    later = len(source.shape) - found[source][-1] - 1
    rank = 2 if node.op.name == "matmul" and later and source is node.inputs[0] else later
    return all(found.get(x) == found[source] or len(x.shape) <= rank for x in node.inputs)
