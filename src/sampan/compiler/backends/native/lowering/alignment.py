"""Lowers the loss of connectionist temporal classification, which comes with its gradient."""

from __future__ import annotations

from sampan.compiler.backends.native.kernels.alignment import MARGIN, ctc
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.direct import launch, unless_kinds
from sampan.compiler.backends.native.lowering.state import Lowering, lowers
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.compiler.ir.program import Node
from sampan.runtime import dtypes

# A state takes seven calls of the C library.
_STATE_COST = 2000


def _odd_inputs(node: Node) -> str | None:
    _, states, *lengths = node.inputs
    if states.dtype.numpy.kind != "i" or any(x.dtype is not dtypes.int64 for x in lengths):
        return "its labels are no integers, or its lengths no int64"
    if [len(x.shape) for x in node.inputs] != [3, 2, 1, 1]:
        return "an input has the wrong number of axes"
    return unless_kinds("f")(node)


@lowers("ctc", refuses=_odd_inputs)
def _ctc(g: Lowering, x: View, states: View, lengths: View, label_lengths: View) -> list[View]:
    batch, steps, width = x.shape
    g.plan.require(width > 0)
    loss, slopes = g.new([batch], x.dtype), g.new(x.shape, x.dtype)
    given = {"x": x, "loss": loss, "slopes": slopes, "steps": steps, "width": width}
    given["states"] = g.restated(states, (batch, width))
    given["lengths"] = g.restated(lengths, (batch,))
    given["label lengths"] = g.restated(label_lengths, (batch,))
    given["scores"] = g.new([batch, steps + 2, width + 2 * MARGIN], dtypes.float64)
    extent = Extent(batch, 1, product([steps, width, _STATE_COST]))
    launch(g, ctc(x.element, states.element), extent, given)
    return [loss, slopes]
