"""Writing the primitives of object detection: how each is prepared, and then Paddle's op."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.ir import Node
from sampan.formats.description import Declared
from sampan.formats.writing.writer import Rule, Writer
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS
from sampan.runtime.tensor import Tensor


def _apart(boxes: Tensor, classes: Tensor, **attrs: Any) -> Tensor:
    # Paddle's op knows no classes, so each moves to a region of its own. It needs one box at least.
    boxes = ops.pad(ops.cast(boxes, dtypes.float64), [(0, 1), (0, 0)])
    classes = ops.pad(classes, [(0, 1)])
    span = ops.reduce_max(boxes) - ops.reduce_min(boxes) + 1
    apart = boxes + ops.expand_dims(ops.cast(classes, dtypes.float64), 1) * span
    return apply(OPS["survivors"], apart, classes, **attrs)[:-1]


def _survivors(
    writer: Writer, node: Node, boxes: str, _: str, threshold: float, decay: float
) -> Any:
    if decay != 1:
        return None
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


def _counted(x: Tensor, boxes: Tensor, images: Tensor, **attrs: Any) -> Tensor:
    """Paddle takes a count for each image, and moves the boxes by half a pixel."""
    within = ops.cast(images == ops.expand_dims(ops.iota(x.dims[0]), 1), dtypes.int32)
    return apply(OPS["region_mean"], x, boxes + 0.5, ops.reduce_sum(within, 1), **attrs)


def _region_mean(writer: Writer, node: Node, *inputs: str, bins: Any, samples: Any) -> Any:
    if samples is None:
        return None  # `roi_align` takes samples, and not the mean of whole pixels
    attrs = {"pooled_height": bins[0], "pooled_width": bins[1], "sampling_ratio": samples or -1}
    type = node.outputs[0].type
    return writer.emit("roi_align", type, *inputs, spatial_scale=1.0, aligned=True, **attrs)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "survivors": _apart,
    "multiclass_nms": _by_image,
    "region_mean": _counted,
}
RULES: dict[str, Rule] = {
    "survivors": _survivors,
    "multiclass_nms": _multiclass_nms,
    "region_mean": _region_mean,
}
