"""Writing the primitives of object detection: how each is prepared, and then Paddle's op."""

import math
from collections.abc import Callable
from typing import Any

from sampan.compiler.ir import Node
from sampan.formats.description import Declared
from sampan.formats.substitutes.suppression import one_by_one
from sampan.formats.writing.writer import Rule, Writer
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS, TensorType
from sampan.runtime.tensor import Tensor


def _apart(boxes: Tensor, classes: Tensor, **attrs: Any) -> Tensor:
    if attrs["decay"] != 1:
        return one_by_one(boxes, classes, **attrs)
    # Paddle's op knows no classes, so each moves to a region of its own. It needs one box at least.
    boxes = ops.pad(ops.cast(boxes, dtypes.float64), [(0, 1), (0, 0)])
    classes = ops.pad(classes, [(0, 1)])
    span = ops.reduce_max(boxes) - ops.reduce_min(boxes) + 1
    apart = boxes + ops.expand_dims(ops.cast(classes, dtypes.float64), 1) * span
    return apply(OPS["survivors"], apart, classes, **attrs)[:-1]


def _survivors(
    writer: Writer, node: Node, boxes: str, _: str, threshold: float, decay: float
) -> Any:
    vector, sizes = Declared(dtypes.int64, (-1,)), writer.vector(node.outputs[0].shape)
    kept = writer.emit("nms", vector, boxes, threshold=float(threshold))
    zero = writer.full([1], 0, dtypes.int64)
    marks = writer.emit("expand", vector, zero, sizes)
    numbers = writer.emit("add", vector, kept, writer.number(1))
    marks = writer.emit("scatter", vector, marks, kept, numbers, overwrite=True)
    return writer.cast(marks, dtypes.bool_)


def _by_image(boxes: Tensor, scores: Tensor, sizes: Tensor, **attrs: Any) -> Any:
    """Boxes that all classes share go to Paddle as [images, boxes, 4]."""
    if attrs["by_score"]:
        boxes = ops.reshape(boxes, (sizes.dims[0], -1, 4))
        scores = ops.matrix_transpose(ops.reshape(scores, (sizes.dims[0], -1, scores.dims[1])))
    return apply(OPS["multiclass_nms"], boxes, scores, ops.cast(sizes, dtypes.int32), **attrs)


def _multiclass_nms(writer: Writer, node: Node, *inputs: str, by_score: bool, **attrs: Any) -> Any:
    (boxes, scores, sizes), (picks, counts) = inputs, (value.type for value in node.outputs)
    attrs |= {name: float(attrs[name]) for name in ("score_threshold", "nms_threshold", "nms_eta")}
    dtype = node.inputs[1].dtype
    types = [Declared(dtype, (-1, 6)), Declared(dtypes.int32, (-1, 1)), counts]
    operands = boxes, scores, None if by_score else sizes
    rows, index, found = writer.emit("multiclass_nms3", types, *operands, **attrs)
    flat = writer.emit("squeeze", picks, writer.cast(index, dtypes.int64), [1])
    if by_score:
        column = {"axes": [1], "infer_flags": [1], "decrease_axis": [1]}
        labels = writer.emit("slice", Declared(dtype, (-1,)), rows, [0], [1], **column)
        first = writer.binary("multiply", picks, flat, writer.number(node.inputs[1].shape[1]))
        flat = writer.emit("add", picks, first, writer.cast(labels, dtypes.int64))
    return [flat, found]


def _counts(x: Tensor, images: Tensor) -> Tensor:
    """Paddle takes a count of boxes for each image."""
    within = ops.cast(images == ops.expand_dims(ops.iota(x.dims[0]), 1), dtypes.int32)
    return ops.cast(ops.reduce_sum(within, 1), dtypes.int32)


def _to_last_pixels(boxes: Tensor) -> Tensor:
    return ops.concat([boxes[:, :2], boxes[:, 2:] - 1], 1)


def _means(x: Tensor, boxes: Tensor, images: Tensor, bins: Any, samples: Any) -> Tensor:
    """`roi_align` moves boxes by half a pixel. `psroi_pool` rounds them, so it gets each bin."""
    counts, mean = _counts(x, images), OPS["region_mean"]
    if samples is not None:
        return apply(mean, x, boxes + 0.5, counts, bins=bins, samples=samples)

    def pixels(axis: int) -> tuple[Tensor, Tensor]:
        start, stop, count = boxes[:, 1 - axis, None], boxes[:, 3 - axis, None], bins[axis]
        edges = ops.cast(ops.iota(count + 1), boxes.dtype) * ((stop - start) / count) + start
        first, last = (
            ops.expand_dims(ops.clip(edge, 0, x.dims[2 + axis]), 2 - axis)
            for edge in (ops.floor(edges[:, :-1]), ops.ceil(edges[:, 1:]))
        )
        return ops.broadcast_to(first, shape), ops.broadcast_to(last, shape)

    shape = (boxes.dims[0], *bins)
    (top, bottom), (left, right) = pixels(0), pixels(1)
    each = _to_last_pixels(ops.reshape(ops.stack([left, top, right, bottom], 3), (-1, 4)))
    found = apply(mean, x, each, counts * math.prod(bins), bins=(1, 1), samples=None)
    found = ops.move_axis(ops.reshape(found, (*shape, x.dims[1])), 3, 1)
    return ops.where(((bottom > top) & (right > left))[:, None], found, 0)


def _maxima(x: Tensor, boxes: Tensor, images: Tensor, bins: Any) -> Tensor:
    return apply(OPS["region_argmax"], x, _to_last_pixels(boxes), _counts(x, images), bins=bins)


def _bins(bins: Any) -> dict[str, Any]:
    return {"pooled_height": bins[0], "pooled_width": bins[1], "spatial_scale": 1.0}


def _region_argmax(writer: Writer, node: Node, *inputs: str, bins: Any) -> str:
    places = node.outputs[0].type
    types = [TensorType(places.shape, node.inputs[0].dtype), places]
    return writer.emit("roi_pool", types, *inputs, **_bins(bins))[1]


def _region_mean(writer: Writer, node: Node, *inputs: str, bins: Any, samples: Any) -> Any:
    type, attrs = node.outputs[0].type, _bins(bins)
    if samples is not None:
        attrs |= {"sampling_ratio": samples or -1, "aligned": True}
        return writer.emit("roi_align", type, *inputs, **attrs)
    if not isinstance(channels := type.shape[1], int):
        return None
    return writer.emit("psroi_pool", type, *inputs, output_channels=channels, **attrs)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "survivors": _apart,
    "multiclass_nms": _by_image,
    "region_mean": _means,
    "region_argmax": _maxima,
}
RULES: dict[str, Rule] = {
    "survivors": _survivors,
    "multiclass_nms": _multiclass_nms,
    "region_mean": _region_mean,
    "region_argmax": _region_argmax,
}
