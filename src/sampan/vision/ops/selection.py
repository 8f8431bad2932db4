"""Choosing among boxes: non-maximum suppression, region proposals and pyramid levels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.ir import loop
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops.multiclass_nms import select_boxes
from sampan.runtime.ops.regions import SURVIVORS
from sampan.runtime.ops.solving import offsets
from sampan.runtime.tensor import Tensor
from sampan.vision.ops.boxes import area, around, expect_boxes, extent, overlaps
from sampan.vision.ops.pooling import image_of_each


def _best(scores: Tensor, limit: int | None = None) -> Tensor:
    """Return the positions of the highest scores along the last axis; a negative limit is none."""
    order = ops.argsort(scores, -1, descending=True)
    return order if limit is None or limit < 0 else order[..., :limit]


def _survivors(
    boxes: Tensor, threshold: float, classes: Tensor | None = None, decay: float = 1
) -> Tensor:
    classes = ops.full(boxes.dims[:1], 0, dtypes.int64) if classes is None else classes
    return apply(SURVIVORS, ops.as_float(boxes), classes, threshold=threshold, decay=decay)


def _per_image(count: Any, select: Callable[[Any], Sequence[Tensor]]) -> list[Tensor]:
    """Join the rows that `select(image)` gives for each image of a batch, and add their counts."""

    def counted(image: Any) -> list[Tensor]:
        rows = select(image)
        return [*rows, ops.as_tensor(rows[0].dims[:1], dtypes.int32)]

    if context.recorder is None or symbolic.same(count, 1):
        return [ops.concat(parts) for parts in zip(*map(counted, range(count)))]

    def turn(image: Tensor, *joined: Tensor) -> list[Tensor]:
        rows = [ops.concat(pair) for pair in zip(joined, counted(ops.item(image)))]
        return [image + 1 < count, image + 1, *rows]

    second = ops.scalar(1, dtypes.int64)
    return loop(second < count, [second, *counted(0)], turn)[1:]


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """Return the boxes, best first, that no better one of their category overlaps too much."""
    expect_boxes(boxes)
    order, classes = ops.iota(boxes.dims[0]) if scores is None else _best(scores), None
    if category_idxs is not None:
        if categories is None:
            raise invalid(ValueError, "category_idxs needs the list of categories")
        order = order[ops.reduce_any(category_idxs[order][:, None] == ops.as_tensor(categories), 1)]
        classes = category_idxs[order]
    return order[_survivors(boxes[order], iou_threshold, classes)][:top_k]


def multiclass_nms3(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    background_label: int = 0,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
    normalized: bool = True,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return rows of (class, score, box), where each came from, and their number in each image.

    Boxes and scores are [images, boxes, 4] and [images, classes, boxes], or else
    [boxes, classes, 4] and [boxes, classes] with `rois_num` boxes for each image.
    """
    shared = scores.ndim == 3
    expected = (*scores.dims[:: 2 if shared else 1], 4)
    if (
        scores.ndim not in (2, 3)
        or bboxes.ndim != 3
        or any(map(symbolic.differ, bboxes.dims, expected))
    ):
        shapes = f"{show_shape(bboxes.dims)} do not fit scores of {show_shape(scores.dims)}"
        raise invalid(ValueError, f"boxes of {shapes}")
    bboxes, scores, classes = bboxes.detach(), scores.detach(), scores.dims[1]
    if shared:
        rois_num = ops.full(scores.dims[:1], scores.dims[2], dtypes.int64)
        bboxes, scores = bboxes.flatten(0, 1)[:, None], scores.mT.flatten(0, 1)
    elif rois_num is None:
        raise invalid(ValueError, "scores of [boxes, classes] need rois_num")
    picks, counts = select_boxes(
        bboxes,
        scores,
        rois_num,
        background_label=background_label,
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        nms_threshold=nms_threshold,
        keep_top_k=keep_top_k,
        nms_eta=nms_eta,
        normalized=normalized,
        by_score=shared,
    )
    index = picks // classes if shared else picks
    columns = [(picks % classes).astype(scores.dtype)[:, None], scores.flatten()[picks][:, None]]
    rows = ops.concat([*columns, bboxes.flatten(0, 1)[index]], 1)
    return rows, index.astype(dtypes.int32)[:, None], counts


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the scores [N, classes, M] of overlapped boxes [N, M, 4], as in SOLOv2.

    Returns rows of (class, score, x1, y1, x2, y2), their number in each image, and their indices.
    """
    expect_boxes(bboxes, 3)

    def select(image: Any) -> list[Tensor]:
        boxes, table = bboxes.detach()[image], scores.detach()[image]
        found, picked = [], []
        for label, own in enumerate(table):
            if label == background_label:
                continue
            order = _best(own, nms_top_k)
            order = order[own[order] > score_threshold]
            overlap = overlaps(boxes[order], boxes[order], not normalized)
            # The row of zeros stands for no better box, and keeps the reductions from being empty.
            overlap = ops.pad(ops.where(offsets(overlap) > 0, overlap, 0), [(0, 1), (0, 0)])
            suffered = ops.pad(ops.reduce_max(overlap, 0), [(0, 1)])[:, None]
            if use_gaussian:
                decay = ops.exp((suffered**2 - overlap**2) * gaussian_sigma)
            else:
                decay = ops.where(suffered < 1, (1 - overlap) / (1 - suffered), 1)
            score = (own[order] * ops.reduce_min(decay, 0))[:, None]
            found.append(ops.concat([ops.zeros_like(score) + label, score, boxes[order]], 1))
            picked.append(order)
        if not found:
            return [ops.full((0, 6), 0, boxes.dtype), ops.iota(0)]
        candidates = ops.concat(found)
        order = _best(candidates[:, 1], keep_top_k)
        order = order[candidates[order, 1] > post_threshold]
        return [candidates[order], ops.concat(picked)[order] + image * boxes.dims[0]]

    rows, indices, counts = _per_image(bboxes.dims[0], select)
    index = ops.cast(indices[:, None], dtypes.int32) if return_index else None
    return rows, counts if return_rois_num else None, index


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Turn a region proposal network's outputs into boxes, their scores, and counts per image."""
    anchors, variances = (ops.reshape(table.detach(), (-1, 4)) for table in (anchors, variances))
    margin = int(pixel_offset)

    def propose(image: Any) -> list[Tensor]:
        score, deltas, size = (x.detach()[image] for x in (scores, bbox_deltas, img_size))
        score = ops.reshape(ops.move_axis(score, 0, -1), (-1,))
        order = _best(score, pre_nms_top_n or None)
        codes = (ops.reshape(ops.move_axis(deltas, 0, -1), (-1, 4)) * variances)[order]
        sides = extent(anchors[order], pixel_offset)
        centres = anchors[order, :2] + sides * (codes[:, :2] + 0.5)
        # As in Detectron, a box grows at most from 16 to 1000 pixels.
        boxes = around(
            centres, sides * ops.exp(ops.minimum(codes[:, 2:], math.log(1000 / 16))), pixel_offset
        )
        boxes = ops.clip(boxes, 0, size[[1, 0, 1, 0]] - margin)
        kept = ops.nonzero(ops.reduce_all(extent(boxes, pixel_offset) >= max(min_size, 1), 1))[:, 0]
        if nms_thresh > 0:
            reach = ops.as_tensor([0, 0, margin, margin], boxes.dtype)
            kept = kept[_survivors(boxes[kept] + reach, nms_thresh, decay=min(eta, 1))]
            kept = kept[:post_nms_top_n] if post_nms_top_n > 0 else kept
        # An image with no proposal gets one of zeros, so that later stages have a row for it.
        filler = [(0, symbolic.maximum(1 - kept.dims[0], 0)), (0, 0)]
        return [ops.pad(boxes[kept], filler), ops.pad(score[order][kept][:, None], filler)]

    regions, chances, counts = _per_image(scores.dims[0], propose)
    return regions, chances, counts if return_rois_num else None


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, Any]:
    """Share boxes among pyramid levels by their size.

    Returns the boxes of each level, the indices that restore the order, and counts per image.
    """
    expect_boxes(fpn_rois)
    if not 0 < min_level <= max_level:
        raise invalid(
            ValueError, f"expected 0 < min_level <= max_level, but got {min_level} and {max_level}"
        )
    boxes = fpn_rois.detach()
    scale = ops.sqrt(area(extent(boxes, pixel_offset))) / refer_scale
    level = ops.clip(
        ops.floor(ops.log(scale + 1e-6) / math.log(2) + refer_level), min_level, max_level
    )
    members = [level == each for each in range(min_level, max_level + 1)]
    restore = ops.cast(ops.argsort(ops.argsort(level, 0), 0)[:, None], dtypes.int32)
    counts = None
    if rois_num is not None:
        within = image_of_each(boxes, rois_num) == ops.iota(rois_num.dims[0])[:, None]
        counts = [ops.reduce_sum(ops.cast(within & member, dtypes.int32), 1) for member in members]
    return [boxes[member] for member in members], restore, counts
