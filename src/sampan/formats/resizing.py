"""Resizing in other ops, for factors that Paddle's ops cannot hold or that only a run gives."""

import functools
import operator
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.resize import cubic_weights, source_taps
from sampan.runtime.tensor import Tensor


def follows_from_sizes(old: Shape, size: Shape, scales: Any, mode: str, coordinates: str) -> bool:
    """Whether the ratios of the sizes choose the same pixels and weights as the factors do."""
    if coordinates == "align_corners":
        return True
    if any(isinstance(n, symbolic.Sym) for n in (*old, *size)):
        return False
    return all(
        np.array_equal(by_factor, by_ratio)
        for before, after, scale in zip(old, size, scales)
        for by_factor, by_ratio in zip(
            *(source_taps(before, after, s, mode, coordinates, np.float64) for s in (scale, None))
        )
    )


def gathered(x: Tensor, size: Shape, scales: Any, mode: str, coordinates: str) -> Tensor:
    """Compute `resize` from the pixels that it reads, one axis after the other."""
    dtype, old = x.dtype, x.dims[2:]
    real = dtype if dtype is dtypes.float64 and mode != "nearest" else dtypes.float32
    copied = functools.reduce(operator.and_, map(operator.eq, old, size))
    x = x if mode == "nearest" else ops.cast(x, real)
    for axis, (before, after, scale) in reversed(list(enumerate(zip(old, size, scales), 2))):
        if symbolic.same(scale, 1) or copied is True:
            continue
        own = ops.iota(after)
        positions = _positions(ops.cast(own, real), scale, coordinates)
        whole = ops.floor(positions)
        t = ops.reshape(positions - whole, (after, *[1] * (x.ndim - axis - 1)))
        simple: dict[str, list[Any]] = {"nearest": [None], "linear": [1 - t, t]}
        weights = simple.get(mode) or cubic_weights(t)
        parts = []
        for offset, weight in enumerate(weights, -1 if mode == "cubic" else 0):
            pixels = ops.clip(ops.cast(whole, dtypes.int64) + offset, 0, before - 1)
            if copied is not False:
                # An input that has the size already is copied, whatever the scales.
                test = ops.scalar(copied, dtypes.bool_)
                pixels = ops.where(test, own, pixels)
                weight = None if weight is None else ops.where(test, 1 / len(weights), weight)
            part = ops.gather(x, [pixels], axis)
            parts.append(part if weight is None else part * weight)
        x = functools.reduce(operator.add, parts)
    return ops.cast(x, dtype)


def _positions(steps: Tensor, scale: float, coordinates: str) -> Tensor:
    if coordinates == "asymmetric":
        return steps * (1 / scale)
    centres = (steps + 0.5) * (1 / scale)
    if coordinates == "pytorch_half_pixel":
        centres = centres * ops.scalar(steps.dims[0] > 1, steps.dtype)
    return centres - 0.5
