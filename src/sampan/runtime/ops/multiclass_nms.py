"""Non-maximum suppression within each image and class, as detectors end with it."""

from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, TensorType, define
from sampan.runtime.ops.regions import surviving
from sampan.runtime.tensor import Tensor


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
    by_score: bool,
) -> list[Array]:
    found, classes, start = [], scores.shape[1], 0
    for size in sizes:
        picks = [np.empty(0, np.int64)]
        for label in range(classes):
            rows = start + np.flatnonzero(scores[start : start + size, label] > score_threshold)
            if label != background_label and len(rows):
                rows = rows[_best(scores[rows, label], nms_top_k)]
                candidates = boxes[rows, label % boxes.shape[1]]
                alike, margin = np.zeros_like(rows), int(not normalized)
                kept = surviving(candidates, alike, nms_threshold, min(nms_eta, 1), margin)
                picks.append((rows[kept] if by_score else np.sort(rows[kept])) * classes + label)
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
    belong to each image. Survivors are ordered by image, then class, then falling score with
    `by_score` and position without it.
    """
    return apply(MULTICLASS_NMS, boxes, scores, sizes, **settings)  # type: ignore[no-any-return]
