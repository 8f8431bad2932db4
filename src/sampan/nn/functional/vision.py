"""Sampling images and volumes at arbitrary points."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

from sampan.nn.functional.arguments import along, expect_axes
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api

Rounding = Callable[[Tensor], Tensor]


def affine_grid(
    theta: Tensor, out_shape: Any, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """Return the grid for `grid_sample` that maps [batch, channel, *size] through `theta`."""
    shape = ops.as_ints(out_shape)
    size, rank = shape[2:], len(shape) - 2
    matrix = (rank, rank + 1)
    if rank not in (2, 3) or theta.ndim != 3 or any(map(symbolic.differ, theta.dims[1:], matrix)):
        given = f"{show_shape(theta.dims)} and {show_shape(shape)}"
        expected = "theta of [N, 2, 3] for 4 sizes or of [N, 3, 4] for 5"
        raise invalid(ValueError, f"expected {expected}, but got {given}")
    columns = ops.expand_dims(theta, *range(1, rank + 1))
    grid = columns[..., rank]
    for axis, count in enumerate(size):
        span = symbolic.maximum(count - 1, 1) if align_corners else count
        places = (ops.cast(ops.iota(count), theta.dtype) * 2 - (count - 1)) / span
        grid = grid + along(places, axis, rank + 1) * columns[..., rank - 1 - axis]
    return grid


def _pixel_position(point: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Turn coordinates from -1 to 1 into pixels."""
    if padding_mode == "reflection":
        point = 1 - ops.absolute((point + 1) % 4 - 2)
    position = (point + 1) * ((size - 1) / 2) if align_corners else ((point + 1) * size - 1) / 2
    if padding_mode == "zeros":
        # Far enough out to meet nothing, and near enough to fit an integer.
        return ops.clip(position, -2, size + 1)
    # A point on the border has no gradient.
    return ops.where(position <= 0, 0, ops.where(position >= size - 1, size - 1, position))


def _neighbours(
    position: Tensor, size: int, step: int, nearest: Rounding | None
) -> list[tuple[Tensor, Tensor]]:
    """List the pixels along one axis as (offset in the flat image, weight), 0 outside the image."""
    if nearest:
        weighted = [(nearest(position), ops.scalar(1, position.dtype))]
    else:
        low = ops.floor(position)
        weighted = [(low, low + 1 - position), (low + 1, position - low)]
    found = []
    for place, weight in weighted:
        pixel = ops.cast(place, dtypes.int64)
        inside = ops.clip(pixel, 0, size - 1)
        found.append((inside * step, weight * ops.cast(ops.equal(pixel, inside), weight.dtype)))
    return found


@api
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Sample `x` at the points of `grid`, whose last axis is (x, y) or (x, y, z) from -1 to 1."""
    return sample_grid(x, grid, mode, padding_mode, align_corners, ops.round_even)


def sample_grid(
    x: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool, rounding: Rounding
) -> Tensor:
    """`grid_sample`, with the function that finds the nearest pixel."""
    one_of(mode, ("bilinear", "nearest"), "mode")
    one_of(padding_mode, ("zeros", "border", "reflection"), "padding_mode")
    expect_axes(x, 4, 5)
    batch, channels, *size = x.dims
    ends = (batch, len(size))
    if grid.ndim != x.ndim or any(map(symbolic.differ, ends, (grid.dims[0], grid.dims[-1]))):
        shapes = f"{show_shape(grid.dims)} does not fit an input of {show_shape(x.dims)}"
        raise invalid(ValueError, f"a grid of shape {shapes}")
    grid, axes, nearest = ops.cast(grid, x.dtype), [], rounding if mode == "nearest" else None
    for axis, length in enumerate(size):
        position = _pixel_position(grid[..., -1 - axis], length, padding_mode, align_corners)
        axes.append(_neighbours(position, length, math.prod(size[axis + 1 :]), nearest))
    # With the channels last, each point reads one whole row.
    pixels = ops.reshape(ops.move_axis(x, 1, -1), (batch * math.prod(size), channels))
    first = along(ops.iota(batch) * math.prod(size), 0, len(size) + 1)
    terms = []
    for corner in itertools.product(*axes):
        offsets, weights = zip(*corner, strict=True)
        weight = ops.expand_dims(functools.reduce(ops.multiply, weights), -1)
        terms.append(ops.gather(pixels, [sum(offsets, first)]) * weight)
    return ops.copy(ops.move_axis(functools.reduce(ops.add, terms), -1, 1))
