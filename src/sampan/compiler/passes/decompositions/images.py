"""Resizing as gathers, and transposed convolution as plain ones."""

import functools
import itertools
import math
import operator
from typing import Any

from sampan.compiler.passes.decompositions.table import decomposes
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Shape
from sampan.runtime.ops.convolution import conv
from sampan.runtime.ops.layout import ALL
from sampan.runtime.ops.resize import Scales, cubic_weights, exact_factor
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.ops.windows import Pads
from sampan.runtime.tensor import Tensor


def _positions(old: Any, new: Any, scale: float | None, coordinates: str, real: DType) -> Tensor:
    """Compute where each pixel comes from, with the same roundings as the kernel."""
    steps = ops.cast(ops.iota(new), real)
    if coordinates == "align_corners":
        return steps * ops.scalar(
            symbolic.build("divide", old - 1, symbolic.maximum(new - 1, 1)), real
        )
    ratio = ops.scalar(symbolic.build("divide", old, new) if scale is None else 1 / scale, real)
    if coordinates == "asymmetric":
        return steps * ratio
    centres = (steps + 0.5) * ratio - 0.5
    return (
        _chosen(new == 1, steps - 0.5, centres) if coordinates == "pytorch_half_pixel" else centres
    )


def _chosen(test: Any, then: Tensor, otherwise: Tensor) -> Tensor:
    if isinstance(test, symbolic.Sym):
        return ops.where(ops.scalar(test, dtypes.bool_), then, otherwise)
    return then if test else otherwise


def _pixels(whole: Tensor, old: Any) -> Tensor:
    return ops.minimum(ops.maximum(ops.cast(whole, dtypes.int64), 0), old - 1)


def _nearest(old: Any, new: Any, scale: float | None, coordinates: str, stays: Any) -> Tensor:
    factor = exact_factor(old, new, scale)
    if factor and coordinates == "asymmetric" and symbolic.same(old * factor, new):
        return ops.right_shift(ops.iota(new), factor.bit_length() - 1)
    positions = _positions(old, new, scale, coordinates, dtypes.float32)
    whole = ops.floor(positions + 0.5 if coordinates == "align_corners" else positions)
    return _chosen(stays, ops.iota(new), _pixels(whole, old))


def _blended(x: Tensor, axis: int, positions: Tensor, mode: str, stays: Any) -> Tensor:
    shape = (positions.dims[0], *[1] * (x.ndim - axis - 1))
    whole = ops.floor(positions)
    t = positions - whole
    first, weights = (-1, cubic_weights(t)) if mode == "cubic" else (0, [1 - t, t])
    taps = []
    for step in range(first, first + len(weights)):
        pixels = _pixels(whole + step, x.dims[axis])
        taps.append(ops.gather(x, [_chosen(stays, ops.iota(shape[0]), pixels)], axis))
    terms = (tap * ops.with_shape(weight, shape) for tap, weight in zip(taps, weights))
    return _chosen(stays, taps[0], functools.reduce(operator.add, terms))


@decomposes("resize")
def _resize(x: Tensor, size: Shape, scales: Scales, mode: str, coordinates: str) -> Tensor:
    old, indices = x.dims[2:], list[Tensor]()
    for length in (*old, *size):
        symbolic.require(length > 0, ValueError("an empty image cannot be resized"))
    whole_stays = functools.reduce(operator.and_, map(operator.eq, old, size), True)
    for axis in reversed(range(len(size))):
        change = old[axis], size[axis], scales[axis] if scales else None
        stays = (old[axis] == size[axis]) if change[2] in (None, 1) else whole_stays
        if mode == "nearest":
            index = _nearest(*change, coordinates, stays)
            indices.insert(0, ops.with_shape(index, (size[axis], *[1] * len(indices))))
        elif stays is not True:
            x = _blended(x, axis + 2, _positions(*change, coordinates, x.dtype), mode, stays)
    return ops.gather(x, indices, 2) if indices else x


def _cropped(x: Tensor, starts: list[Any], size: Shape) -> Tensor:
    """Take a part of an image, with zeros past its end."""
    widths = [(0, symbolic.maximum(a + n - old, 0)) for a, n, old in zip(starts, size, x.dims[2:])]
    if not all(symbolic.same(after, 0) for _, after in widths):
        x = ops.pad(x, [(0, 0), (0, 0), *widths])
    part = ops.index(x, (ALL, ALL, *(slice(start, start + n) for start, n in zip(starts, size))))
    return ops.with_shape(part, (*x.dims[:2], *size))


def _mirrored(weight: Tensor, groups: int) -> Tensor:
    """Return the weight with which a convolution spreads what this one gathers."""
    inputs, outputs, *kernel = weight.dims
    weight = ops.reshape(weight, (groups, inputs // groups, outputs, *kernel))
    weight = ops.reshape(ops.move_axis(weight, 1, 2), (groups * outputs, inputs // groups, *kernel))
    return ops.index(weight, (ALL, ALL, *[slice(None, None, -1)] * len(kernel)))


def _spaced(y: Tensor, axis: int, stride: int) -> Tensor:
    """Put zeros after each pixel along an axis."""
    widths = replaced([(0, 0)] * (y.ndim + 1), axis + 1, (0, stride - 1))
    spaced = ops.pad(ops.expand_dims(y, axis + 1), widths)  # type: ignore[arg-type]
    return ops.reshape(spaced, replaced(y.dims, axis, y.dims[axis] * stride))


@decomposes("conv_transpose")
def _conv_transpose(
    y: Tensor,
    weight: Tensor,
    size: Shape,
    strides: Shape,
    pads: Pads,
    dilations: Shape,
    groups: int,
) -> Tensor | None:
    """The pixels at each place within the stride are a convolution with some of the taps."""
    kernel, ones = weight.dims[2:], (1,) * len(size)
    if any(type(n) is not int or n < 1 for n in (*weight.dims, *strides, *dilations)):
        return None
    for axis, (stride, dilation) in enumerate(zip(strides, dilations)):
        if stride > 1 and dilation > 1:
            y, strides = _spaced(y, axis + 2, stride), replaced(strides, axis, 1)
    befores = [before for before, _ in pads]
    if strides == ones:
        reaches = [(n - 1) * dilation for n, dilation in zip(kernel, dilations)]
        fronts = [symbolic.maximum(reach - before, 0) for reach, before in zip(reaches, befores)]
        ends = [
            symbolic.maximum(n + before - old, 0)
            for n, before, old in zip(size, befores, y.dims[2:])
        ]
        x = conv(y, _mirrored(weight, groups), ones, tuple(zip(fronts, ends)), dilations, groups)
        return _cropped(x, [a + b - c for a, b, c in zip(fronts, befores, reaches)], size)
    longest = [(-(-n // stride) - 1) * d for n, stride, d in zip(kernel, strides, dilations)]
    (batch, _, *old), channels, phases = y.dims, weight.dims[1] * groups, []
    lengths = [n + extra for n, extra in zip(old, longest)]
    for place in itertools.product(*map(range, strides)):
        taps = ops.index(weight, (ALL, ALL, *map(slice, place, [None] * len(size), strides)))
        if 0 in taps.dims:
            phases.append(ops.full((batch, channels, *lengths), 0, y.dtype))
        else:
            around = tuple(
                ((n - 1) * d, end) for n, d, end in zip(taps.dims[2:], dilations, longest)
            )
            phase = conv(y, _mirrored(taps, groups), ones, around, dilations, groups)
            phases.append(ops.with_shape(phase, (batch, channels, *lengths)))
    rank = len(size)
    x = ops.reshape(
        ops.move_axis(ops.concat(phases, 1), 1, -1), (batch, *lengths, *strides, channels)
    )
    pairs = (axis for first in range(1, rank + 1) for axis in (first, first + rank))
    x = ops.transpose(x, (0, *pairs, x.ndim - 1))
    x = ops.reshape(x, (batch, *map(math.prod, zip(lengths, strides)), channels))
    return _cropped(ops.move_axis(x, -1, 1), befores, size)
