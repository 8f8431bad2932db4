"""Non-maximum suppression within each image and class, as detectors end with it."""

from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, TensorType, define
from sampan.runtime.tensor import Tensor


def _survivors(boxes: Array, threshold: float, eta: float, extra: int) -> list[int]:
    """Return the positions of the boxes, best first, that overlap no survivor too much."""
    low, high = boxes[:, :2], boxes[:, 2:]
    areas = np.where((high < low).any(1), 0, (high - low + extra).prod(1))
    worst, kept = np.zeros(len(boxes), boxes.dtype), []
    for position in range(len(boxes)):
        if worst[position] <= threshold:
            kept.append(position)
            sides = np.minimum(high, high[position]) - np.maximum(low, low[position])
            shared = np.where((sides < 0).any(1), 0, (sides + extra).prod(1))
            worst = np.maximum(worst, shared / (areas + areas[position] - shared))
            threshold *= eta if eta < 1 and threshold > 0.5 else 1
    return kept


def _best(scores: Array, count: int) -> Array:
    return np.argsort(-scores, kind="stable")[: None if count < 0 else count]


def _select(
    boxes: Array,
    scores: Array,
    sizes: Array,
    *,
    background_label: int,
    score_threshold: float,
    nms_top_k: int,
    nms_threshold: float,
    keep_top_k: int,
    nms_eta: float,
    normalized: bool,
) -> list[Array]:
    found, classes, start = [], scores.shape[1], 0
    for size in sizes:
        picks = [np.empty(0, np.int64)]
        for label in range(classes):
            rows = start + np.flatnonzero(scores[start : start + size, label] > score_threshold)
            if label != background_label and len(rows):
                rows = rows[_best(scores[rows, label], nms_top_k)]
                candidates = boxes[rows, label % boxes.shape[1]]
                kept = _survivors(candidates, nms_threshold, nms_eta, int(not normalized))
                picks.append(rows[kept] * classes + label)
        flat = np.concatenate(picks)
        found.append(flat[np.sort(_best(scores.ravel()[flat], keep_top_k))])
        start += size
    return [np.concatenate([np.empty(0, np.int64), *found]), np.array(list(map(len, found)), "i4")]


def _select_type(
    boxes: TensorType, scores: TensorType, sizes: TensorType, **attrs: Any
) -> list[TensorType]:
    return [
        TensorType((symbolic.open_size(),), dtypes.int64),
        TensorType(sizes.shape, dtypes.int32),
    ]


MULTICLASS_NMS = define("multiclass_nms", _select_type, _select, multiple=True)


def select_boxes(boxes: Tensor, scores: Tensor, sizes: Tensor, **settings: Any) -> list[Tensor]:
    """Return the flat positions in `scores` of the survivors, and their number in each image.

    `scores` is [boxes, classes] and `boxes` is [boxes, classes or 1, 4]; `sizes` says how many
    belong to each image. Survivors are ordered by image, then class, then falling score.
    """
    return apply(MULTICLASS_NMS, boxes, scores, sizes, **settings)  # type: ignore[no-any-return]
