"""Lowerings of the ops on boxes, for exported files.

A last bit of a corner can change how many samples a bin gets, or which box survives. So the
engine leaves these ops to the kernels that eager code runs.
"""

from typing import Any

from sampan.compiler.backends.onnx.emitter import Emitter, Unsupported, Wire
from sampan.compiler.backends.onnx.table import FLOATS, OTHER_BOXES, SINGLE, lowers
from sampan.runtime import dtypes


def _corners(g: Emitter, boxes: Wire) -> tuple[Wire, Wire]:
    return g("Slice", boxes, [0], [2], [1]), g("Slice", boxes, [2], [4], [1])


@lowers("region_mean", only=FLOATS)
def _region_mean(g: Emitter, x: Wire, boxes: Wire, images: Wire, bins: Any, samples: Any) -> Wire:
    if not g.model.portable or samples is None:
        raise Unsupported(OTHER_BOXES)
    if not samples:
        # A box that is turned over would ask for a negative number of samples.
        start, stop = _corners(g, boxes)
        boxes = g("Concat", start, g("Max", start, stop), axis=1)
    attrs = {"output_height": bins[0], "output_width": bins[1], "sampling_ratio": samples}
    moved = g("Add", boxes, 0.5)
    return g("RoiAlign", x, moved, images, coordinate_transformation_mode="half_pixel", **attrs)


@lowers("survivors", only=SINGLE)
def _survivors(g: Emitter, boxes: Wire, classes: Wire, threshold: float, decay: float) -> Wire:
    if not g.model.portable or decay != 1:
        raise Unsupported(OTHER_BOXES)
    # One more box, since ONNX Runtime fails on none. Like one that is turned over, which ONNX
    # would turn back, it gets no area, and so overlaps nothing.
    count = boxes.shape[0] + 1
    boxes, classes = g("Pad", boxes, [0, 0, 1, 0]), g("Pad", g.cast(classes, dtypes.int64), [0, 1])
    upright = g.cast(g("Less", *_corners(g, boxes)), dtypes.float32)
    boxes = g("Where", g("Greater", g("ReduceMin", upright, [1]), 0), boxes, 0)
    own = g("Equal", g("Unsqueeze", g("Unique", classes), [1]), classes)
    scores = g("Where", own, g("Sub", g.wire(count, boxes.dtype), g.range(count, boxes.dtype)), 0)
    limits = [g.wire(limit, boxes.dtype) for limit in (threshold, 0.5)]
    inputs = [g("Unsqueeze", boxes, [0]), g("Unsqueeze", scores, [0]), g.scalar(count), *limits]
    (rows,) = g.emit("NonMaxSuppression", inputs, [dtypes.int64])
    kept, none = g("Gather", rows, 2, axis=1), g("Mul", classes, 0)
    return g("Slice", g("ScatterElements", none, kept, g("Add", kept, 1)), [0], [-1])
