"""Rounding to the levels of a few bits, in the arithmetic of Paddle's kernels.

A range is the magnitude that the highest level stands for. All of it is elementwise, so an engine
folds it where the operand is a weight, and fuses it elsewhere.
"""

from typing import Any

import ml_dtypes

from sampan.compiler.ir.markers import REDIRECT
from sampan.runtime import ops
from sampan.runtime.dispatch import apply
from sampan.runtime.tensor import Tensor


def round_away(x: Tensor) -> Tensor:
    """Round to whole numbers, with halves going away from zero."""
    # A whole half would carry the largest number below a half up to 1.
    almost_half = 0.5 - float(ml_dtypes.finfo(x.dtype.numpy).eps) / 4
    whole = ops.floor(abs(x) + almost_half)
    return ops.where(x < 0, -whole, whole)


def highest_level(bits: int) -> int:
    """Return the largest whole number of so many bits, one of which is the sign."""
    if not 1 <= bits <= 32:
        raise ValueError(f"the number of bits must be from 1 to 32, but got {bits}")
    return int(2 ** (bits - 1) - 1)


def along(ranges: Tensor, x: Tensor, axis: int) -> Tensor:
    """Shape the ranges to meet an axis of `x`. The axis -1 says that there is one for all."""
    return ops.reshape(ranges, () if axis == -1 else (-1, *[1] * (x.ndim - axis - 1)))


def to_levels(x: Tensor, ranges: Tensor, top: int, away: bool, bottom: Any = None) -> Tensor:
    """Return the nearest levels. Halves go `away` from zero, or else to the even level.

    Only the latter use the level `bottom`, which is one below `-top` unless it is given.
    """
    ranges = ops.cast(ranges, x.dtype)
    factor = top * (1 / ops.where(ranges <= 1e-30, ranges + 1e-6, ranges))
    if away:
        return round_away(ops.minimum(ops.maximum(x, -ranges), ranges) * factor)
    lowest = -top - 1 if bottom is None else bottom
    return ops.minimum(ops.maximum(ops.round_even(x * factor), lowest), top)


def from_levels(levels: Tensor, ranges: Tensor, top: float) -> Tensor:
    """Return the numbers that levels stand for."""
    return ops.cast(levels, ranges.dtype) * ranges / top


def straight_through(rounded: Tensor, x: Tensor) -> Tensor:
    """Give the rounded values the gradient of `x`, so that a model can train through them."""
    return rounded.detach() if x.stop_gradient else apply(REDIRECT, rounded.detach(), x)
