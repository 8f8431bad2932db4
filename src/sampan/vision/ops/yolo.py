"""The head of YOLOv3 (Redmon and Farhadi, 2018): decoding its output, and its loss."""

from collections.abc import Sequence

from sampan.nn import functional
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.vision.ops.boxes import area, around, cells, expect_boxes, overlaps


def _predictions(x: Tensor, count: int, class_num: int) -> Tensor:
    """Return [N, anchors, H, W, 5 + classes]: x, y, width, height, objectness and classes."""
    if x.ndim != 4 or symbolic.differ(x.dims[1], count * (5 + class_num)):
        expected = f"{count} anchors times {5 + class_num} channels"
        raise invalid(ValueError, f"expected {expected}, but got the shape {show_shape(x.dims)}")
    return ops.move_axis(ops.reshape(x, (x.dims[0], count, 5 + class_num, *x.dims[2:])), 2, -1)


def _decoded(raw: Tensor, anchors: Tensor, downsample_ratio: int, scale: float) -> Tensor:
    """Return the predicted boxes, as fractions of the image."""
    height, width = raw.dims[2:4]
    grid = ops.as_tensor([width, height], raw.dtype)
    centres = cells(height, width, raw.dtype) + (ops.sigmoid(raw[..., :2]) - 0.5) * scale + 0.5
    return around(
        centres / grid, ops.exp(raw[..., 2:4]) * anchors[:, None, None] / (grid * downsample_ratio)
    )


def _in_rows(x: Tensor) -> Tensor:
    return x.flatten(1, 3)


def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Return boxes [N, M, 4] in pixels and scores [N, M, classes]; zeros below `conf_thresh`."""
    x, count = x.detach(), len(anchors) // 2
    raw = _predictions(x[:, count:] if iou_aware else x, count, class_num)
    confidence = ops.sigmoid(raw[..., 4:5])
    if iou_aware:
        confidence = (
            confidence ** (1 - iou_aware_factor)
            * ops.sigmoid(x[:, :count, :, :, None]) ** iou_aware_factor
        )
    sizes = ops.gather(ops.cast(img_size, x.dtype), [ops.as_tensor([1, 0, 1, 0])], 1)[
        :, None, None, None
    ]
    boxes = (
        _decoded(
            raw,
            ops.reshape(ops.as_tensor(anchors, x.dtype), (count, 2)),
            downsample_ratio,
            scale_x_y,
        )
        * sizes
    )
    if clip_bbox:
        boxes = ops.concat(
            [ops.maximum(boxes[..., :2], 0), ops.minimum(boxes, sizes - 1)[..., 2:]], -1
        )
    doubtful, scores = confidence < conf_thresh, confidence * ops.sigmoid(raw[..., 5:])
    return _in_rows(ops.where(doubtful, 0, boxes)), _in_rows(ops.where(doubtful, 0, scores))


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """Return each image's loss, for true boxes (x, y, width, height) as fractions of the image."""
    expect_boxes(gt_box, 3)
    raw, dtype = _predictions(x, len(anchor_mask), class_num), x.dtype
    batch, count, height, width = raw.dims[:4]
    grid, shapes = (
        ops.as_tensor([width, height], dtype),
        ops.reshape(ops.as_tensor(anchors, dtype), (-1, 2)),
    )
    centres, sides, mask = (
        gt_box.detach()[..., :2],
        gt_box.detach()[..., 2:],
        ops.as_tensor(anchor_mask),
    )
    real = ops.reduce_all(sides > 1e-6, -1)

    # A true box is learnt at its cell, by the anchor most like it, if this head has that anchor.
    pixels, origin = sides * grid * downsample_ratio, ops.scalar(0, dtype)
    anchor = ops.argmax(overlaps(around(origin, pixels), around(origin, shapes)), -1)
    matches = anchor[..., None] == mask
    learnt = real & ops.reduce_any(matches, -1)
    cell = ops.cast(ops.clip(centres * grid, 0, grid - 1), dtypes.int64)
    place = (ops.argmax(matches, -1) * height + cell[..., 1]) * width + cell[..., 0]
    images = ops.iota(batch)[:, None]
    chosen = ops.gather(_in_rows(raw), [images, place])
    weight = ops.cast(learnt, dtype) * (1 if gt_score is None else gt_score.detach())

    growth = ops.log(ops.where(real[..., None], pixels / shapes[anchor], 1))
    location = _cross_entropy(chosen[..., :2], centres * grid - cell) + abs(
        chosen[..., 2:4] - growth
    )
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0
    labels = (
        ops.cast(gt_label[..., None] == ops.iota(class_num), dtype) * (1 - 2 * smoothing)
        + smoothing
    )
    per_box = ops.reduce_sum(location, -1) * (2 - area(sides)) + ops.reduce_sum(
        _cross_entropy(chosen[..., 5:], labels), -1
    )

    # Other predictions should see no object, unless they overlap a true box well.
    guesses = _in_rows(_decoded(raw.detach(), shapes[mask], downsample_ratio, scale_x_y))
    closeness = ops.reduce_max(overlaps(guesses, around(centres, sides)), -1)
    roles = ops.pad(ops.cast(closeness > ignore_thresh, dtype) * -1, [(0, 0), (0, 1)])
    roles = ops.scatter(roles, [images, ops.where(learnt, place, count * height * width)], weight)[
        :, :-1
    ]
    present = roles > 1e-5
    objectness = _cross_entropy(_in_rows(raw)[..., 4], ops.cast(present, dtype))
    objectness = objectness * ops.where(present, roles, ops.cast(roles > -0.5, dtype))
    return ops.reduce_sum(per_box * weight, 1) + ops.reduce_sum(objectness, 1)
