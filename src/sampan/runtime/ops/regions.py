"""Ops of object detection whose amount of work depends on the boxes: pooling and suppression.

Boxes are rows (x1, y1, x2, y2) in the pixels of the feature map, and get no gradient.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, Op, Shape, TensorType, define, each, widened


def _sampling_weights(start: float, stop: float, bins: int, size: int, samples: int) -> Array:
    """Return [bins, size]: each pixel's share in the mean of a bin's bilinear samples."""
    samples = samples if samples > 0 else max(math.ceil((stop - start) / bins), 0)
    points = start + (np.arange(bins * samples) + 0.5) * ((stop - start) / max(bins * samples, 1))
    shares = ((points >= -1) & (points <= size)) / max(samples, 1)
    points = points.clip(0, size - 1)
    before, rows = points.astype(np.int64), np.repeat(np.arange(bins), samples)
    weights = np.zeros((bins, size + 1))
    np.add.at(weights, (rows, before), shares * (1 - (points - before)))
    np.add.at(weights, (rows, before + 1), shares * (points - before))
    return weights[:, :size]


def _bin_edges(start: Any, stop: Any, bins: int, size: int) -> list[tuple[int, int]]:
    """Return the range of whole pixels that each bin touches."""
    edges = np.arange(bins + 1, dtype=start.dtype) * ((stop - start) / bins) + start
    ranges = np.clip([np.floor(edges[:-1]), np.ceil(edges[1:])], 0, size).astype(np.int64)
    return list(zip(*ranges.tolist()))


def _pixel_weights(start: Any, stop: Any, bins: int, size: int, samples: None) -> Array:
    weights = np.zeros((bins, size))
    for row, (first, last) in zip(weights, _bin_edges(start, stop, bins, size)):
        row[first:last] = 1 / max(last - first, 1)
    return weights


def _mixers(
    shape: Shape, boxes: Array, images: Array, bins: Shape, samples: Any
) -> Iterator[tuple[Any, Array, Array]]:
    """Yield the window that each box reads, and the matrices that mix its rows and columns."""
    weigh = _pixel_weights if samples is None else _sampling_weights
    for (left, top, right, bottom), image in zip(boxes, images):
        window, matrices = [image, slice(None)], []
        for start, stop, count, size in zip((top, left), (bottom, right), bins, shape[2:]):
            weights = weigh(start, stop, count, size, samples)
            used = np.flatnonzero(weights.any(0))
            window.append(slice(used[0], used[-1] + 1) if used.size else slice(0))
            matrices.append(weights[:, window[-1]].astype(boxes.dtype))
        yield tuple(window), matrices[0], matrices[1]


def _pooled_type(
    x: TensorType, boxes: TensorType, images: TensorType, bins: Shape, **attrs: Any
) -> TensorType:
    return TensorType((boxes.shape[0], x.shape[1], *bins), x.dtype)


def _mean(x: Array, boxes: Array, images: Array, bins: Shape, samples: int | None) -> Array:
    result = np.empty((len(boxes), x.shape[1], *bins), x.dtype)
    for pooled, (window, rows, columns) in zip(
        result, _mixers(x.shape, boxes, images, bins, samples)
    ):
        pooled[...] = rows @ x[window] @ columns.T
    return result


def _spread(pooled: Array, boxes: Array, images: Array, shape: Shape, samples: int | None) -> Array:
    result = np.zeros(shape, pooled.dtype)
    for part, (window, rows, columns) in zip(
        pooled, _mixers(shape, boxes, images, pooled.shape[2:], samples)
    ):
        result[window] += rows.T @ part @ columns
    return result


# The mean of each bin: of `samples` bilinear samples a side (0: one per pixel), or for None of
# the pixels that it touches. It is linear, and the second op is its transpose.
REGION_MEAN = define(
    "region_mean",
    _pooled_type,
    widened(_mean),
    each(
        lambda grad, out, x, *places, bins, samples: apply(
            REGION_SPREAD, grad, *places, shape=x.dims, samples=samples
        )
    ),
    "inputs",
)
REGION_SPREAD: Op = define(
    "region_spread",
    lambda pooled, boxes, images, shape, samples: TensorType(shape, pooled.dtype),
    widened(_spread),
    each(
        lambda grad, out, pooled, *places, shape, samples: apply(
            REGION_MEAN, grad, *places, bins=pooled.dims[2:], samples=samples
        )
    ),
    "inputs",
)


def _argmax(x: Array, boxes: Array, images: Array, bins: Shape) -> Array:
    channels, height, width = x.shape[1:]
    result = np.full((len(boxes), channels, *bins), -1, np.int64)
    for found, (left, top, right, bottom), image in zip(result, boxes, images):
        columns = _bin_edges(left, right, bins[1], width)
        for row, (y1, y2) in enumerate(_bin_edges(top, bottom, bins[0], height)):
            for column, (x1, x2) in enumerate(columns):
                if y2 > y1 and x2 > x1:
                    best = x[image, :, y1:y2, x1:x2].reshape(channels, -1).argmax(1)
                    found[:, row, column] = (y1 + best // (x2 - x1)) * width + x1 + best % (x2 - x1)
    return result


# Where in its flattened channel the maximum of each bin lies; -1 for an empty bin.
REGION_ARGMAX = define(
    "region_argmax",
    lambda *types, **attrs: TensorType(_pooled_type(*types, **attrs).shape, dtypes.int64),
    widened(_argmax),
)


def surviving(
    boxes: Array, classes: Array, threshold: float, decay: float, margin: int = 0
) -> Array:
    """The kernel of SURVIVORS. A `margin` of 1 counts both end pixels in each side."""
    areas = (boxes[:, 2:] - boxes[:, :2] + margin).prod(1)
    kept, worst = np.zeros(len(boxes), bool), np.zeros(len(boxes))
    for index, box in enumerate(boxes):
        if worst[index] > threshold:
            continue
        kept[index], later = True, slice(index + 1, None)
        sides = np.minimum(box[2:], boxes[later, 2:]) - np.maximum(box[:2], boxes[later, :2])
        shared = np.where(sides < 0, 0, sides + margin).prod(1) * (classes[later] == classes[index])
        worst[later] = np.fmax(worst[later], shared / (areas[index] + areas[later] - shared))
        threshold *= decay if threshold > 0.5 else 1
    return kept


# Which boxes overlap no earlier survivor of their class by more than the threshold, which
# `decay` lowers with each survivor while it is above one half.
SURVIVORS = define(
    "survivors",
    lambda boxes, classes, threshold, decay: TensorType(boxes.shape[:1], dtypes.bool_),
    widened(surviving),
)
