"""Follows the open axes that a `squeeze()` drops where they are 1, to the outputs that have them.

A graph has fixed ranks, so it keeps such axes. Ops that work on the last axis alone compute the
same with them and without, and after those a file can squeeze the output instead. Where any other
op meets them, the file fails for the size 1.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sampan.compiler.ir import Builder, Node, Value
from sampan.compiler.ir.program import live_nodes
from sampan.runtime import symbolic
from sampan.runtime.ops.layout import is_whole
from sampan.runtime.tensor import Tensor, payload

Axes = tuple[int, ...]
OTHER_RANK = (
    "a squeeze() in the model would drop an open axis whose size is 1 here, which the saved file"
    " cannot do; name the axes to drop, or fix that size, and save it again"
)
# Ops whose result has the same rank, whatever the rank of their input.
_WHOLE = {"sum", "mean", "max", "min", "prod"}


def refuse_size_one(sizes: Iterable[Any]) -> None:
    """Have the program fail where one of these sizes is 1."""
    for size in sizes:
        symbolic.require(size != 1, ValueError(OTHER_RANK))


class Squeezes:
    """The results of `squeeze()` in one capture."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._loose = builder, dict[Value, Axes]()
        # The reshapes to sizes that the code spells out.
        self.reshapes: set[Node] = set()

    def note(self, y: Tensor) -> None:
        """Take in a result that has kept all its open axes."""
        axes = tuple(axis for axis, size in enumerate(y.dims) if not symbolic.differ(size, 1))
        if self._builder.scope is not self._builder.top:
            refuse_size_one(y.dims[axis] for axis in axes)
        elif axes:
            self._loose[payload(y)] = axes

    def settle(self, outputs: Sequence[Tensor]) -> dict[int, Axes]:
        """Add the checks. Return the axes that outputs lack at the size 1, by their positions."""
        found, values = dict(self._loose), list(map(payload, outputs))
        for node in live_nodes(self._builder.top.nodes, values) if found else ():
            source = next((value for value in node.inputs if value in found), None)
            if source is None or node in self.reshapes or _absorbs(node, source, found):
                continue
            if _spares(node, source, found):
                for value in node.outputs:
                    found.setdefault(value, found[source])
            else:
                refuse_size_one(x.shape[axis] for x in node.inputs for axis in found.get(x, ()))
        return {position: found[y] for position, y in enumerate(values) if y in found}


def _is_elementwise(node: Node) -> bool:
    return not node.attrs and node.op.name != "matmul" and len(node.outputs) == 1


def _absorbs(node: Node, source: Value, found: dict[Value, Axes]) -> bool:
    """Whether the op gives one and the same result with the axes and without."""
    if node.op.name in _WHOLE:
        return not node.outputs[0].shape
    if node.op.name == "reshape":
        return len(node.outputs[0].shape) == 1
    # Broadcasting puts leading axes back.
    lead = all(axes == tuple(range(len(axes))) for x in node.inputs if (axes := found.get(x)))
    rank = max(len(x.shape) for x in node.inputs)
    wide = any(x not in found and len(x.shape) == rank for x in node.inputs)
    return lead and wide and _is_elementwise(node)


def _spares(node: Node, source: Value, found: dict[Value, Axes]) -> bool:
    """Whether neither the op nor its other operands would notice the axes, or put them back."""
    attrs, last = node.attrs, len(source.shape) - 1
    lead = source.shape[: found[source][-1] + 1]
    later = len(source.shape) - len(lead)
    if node.op.name == "reshape":
        return symbolic.same_shape(source.shape, node.outputs[0].shape)
    if node.op.name in ("broadcast_to", "transpose", "pad") or node.blocks:
        return False
    axes = {*attrs.get("axes", ()), *([attrs["axis"]] if "axis" in attrs else ())}
    axes |= {axis for axis, part in enumerate(attrs.get("key", ())) if not is_whole(part)}
    if axes - ({last} if later else set()):
        return False
    rank = 2 if node.op.name == "matmul" and later and source is node.inputs[0] else later
    return all(found.get(x) == found[source] or len(x.shape) <= rank for x in node.inputs) and all(
        symbolic.same_shape(value.shape[: len(lead)], lead) for value in node.outputs
    )
