"""NumPy kernels for convolution: windows are copied into columns, and one product does the rest.

They work on arrays of [outer, channel, *size, inner], with the batch as either `outer` or `inner`.
Small images put it last, which gives long runs to copy and one wide product.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.runtime.op import Array, Shape
from sampan.runtime.ops.windows import Pads, interior, padded, padded_size, taps, window_counts

# Elements of columns to make at a time, so that the product finds them in the cache.
_BLOCK = 1 << 17
# With fewer columns than this, a product spends its time on packing the weight.
_POSITIONS = 512


def _batch_goes_last(batch: int, counts: Shape, kernel: Shape) -> bool:
    if math.prod(kernel) == 1:
        return math.prod(counts) < 64
    return math.prod(counts) < 64 or (batch >= 4 and counts[-1] <= min(2 * batch, 16))


def _arranged(x: Array, last: bool) -> Array:
    return x.transpose(*range(1, x.ndim), 0)[None] if last else x[..., None]


def _restored(x: Array, last: bool) -> Array:
    return np.ascontiguousarray(x[0].transpose(-1, *range(x.ndim - 2)) if last else x[..., 0])


def _windows(x: Array, kernel: Shape, counts: Shape, strides: Shape, dilations: Shape) -> Array:
    """View a contiguous array as [outer, channel, *kernel, *counts, inner]."""
    steps = x.strides[2:-1]
    return np.ndarray(
        (*x.shape[:2], *kernel, *counts, x.shape[-1]),
        x.dtype,
        x,
        0,
        (
            *x.strides[:2],
            *(step * dilation for step, dilation in zip(steps, dilations, strict=True)),
            *(step * stride for step, stride in zip(steps, strides, strict=True)),
            x.strides[-1],
        ),
    )


def _blocks(outer: int, groups: int, elements: int) -> Iterator[tuple[int, slice]]:
    """Cut the work into runs of groups, each group having so many elements of columns."""
    step = max(_BLOCK // elements, 1)
    for sample in range(outer):
        for start in range(0, groups, step):
            yield sample, slice(start, start + step)


def _columns(windows: Array, groups: int, depth: int) -> Iterator[tuple[int, slice, slice, Array]]:
    """Yield blocks of [group, depth, position], each after its sample, groups and positions."""
    grouped = windows.reshape(len(windows), groups, -1, *windows.shape[2:])
    # A large image is also cut into bands along its first axis.
    axis, elements = windows.ndim // 2 + 2, grouped[0, 0].size
    height = grouped.shape[axis]
    row = elements // depth // height
    band = -(-max(_BLOCK // depth, _POSITIONS) // row)
    for sample, part in _blocks(len(windows), groups, elements):
        for top in range(0, height, band):
            rows = (*[slice(None)] * (axis - 2), slice(top, top + band))
            key: Any = (sample, part, *rows)
            block = np.ascontiguousarray(grouped[key])
            span = slice(top * row, (top + band) * row)
            yield sample, part, span, block.reshape(len(block), depth, -1)


def convolve(
    x: Array, weight: Array, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> Array:
    """The kernel of `conv`."""
    kernel, filters = weight.shape[2:], len(weight)
    counts = window_counts(x.shape[2:], kernel, strides, pads, dilations)
    if x.shape[1] != weight.shape[1] * groups or filters % groups:
        raise ValueError("the channels do not agree")
    if not (x.size and weight.size):
        return np.zeros((len(x), filters, *counts), x.dtype)
    last = _batch_goes_last(len(x), counts, kernel)
    source = padded(_arranged(x, last), pads)
    matrices = weight.reshape(groups, filters // groups, -1)
    result = np.empty((len(source), filters, *counts, source.shape[-1]), x.dtype)
    rows = result.reshape(len(source), groups, filters // groups, -1)
    windows = _windows(source, kernel, counts, strides, dilations)
    for sample, part, span, columns in _columns(windows, groups, matrices.shape[2]):
        _product(matrices[part], columns, rows[sample, part, :, span])
    return _restored(result, last)


def _product(left: Array, right: Array, out: Array | None = None) -> Array:
    # NumPy's matmul does not use BLAS for an outer product.
    return (np.multiply if left.shape[-1] == 1 else np.matmul)(left, right, out=out)


def convolve_transposed(
    y: Array, weight: Array, size: Shape, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> Array:
    """The kernel of `conv_transpose`."""
    kernel, counts, width = weight.shape[2:], y.shape[2:], weight.shape[1]
    if y.shape[1] != len(weight) or len(weight) % groups or not len(counts) == len(kernel):
        raise ValueError("the channels do not agree")
    if not (y.size and weight.size):
        return np.zeros((len(y), width * groups, *size), y.dtype)
    spans = [dilation * (k - 1) for k, dilation in zip(kernel, dilations, strict=True)]
    margins = tuple((span - a, span - b) for span, (a, b) in zip(spans, pads, strict=True))
    # Without strides this is a plain convolution, which pays unless the weight dwarfs the images.
    cheap = len(weight) == groups or math.prod(kernel) == 1 or weight.size < y.size
    if cheap and set(strides) == {1} and min(map(min, margins)) >= 0:
        flipped = np.flip(weight, tuple(range(2, weight.ndim)))
        swapped = flipped.reshape(groups, -1, width, *kernel).swapaxes(1, 2)
        return convolve(
            y, swapped.reshape(groups * width, -1, *kernel), strides, margins, dilations, groups
        )
    last = _batch_goes_last(len(y), counts, kernel)
    source = np.ascontiguousarray(_arranged(y, last))
    outer, inner = len(source), source.shape[-1]
    rows = source.reshape(outer, groups, len(weight) // groups, -1)
    matrices = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2)
    result = np.zeros((outer, groups * width, *padded_size(size, pads), inner), y.dtype)
    grouped = result.reshape(outer, groups, width, *result.shape[2:])
    places = list(taps(counts, kernel, strides, dilations))
    for sample, part in _blocks(outer, groups, matrices.shape[1] * rows.shape[-1]):
        columns = _product(matrices[part], rows[sample, part])
        columns = columns.reshape(-1, width, len(places), *counts, inner)
        for tap, place in enumerate(places):
            key: Any = (sample, part, slice(None), *place)
            target = grouped[key]
            target += columns[:, :, tap]
    return _restored(result[interior(size, pads)], last)


def weight_gradient(
    x: Array, y: Array, kernel: Shape, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> Array:
    """The kernel of `conv_weight`."""
    counts, filters, width = y.shape[2:], y.shape[1], x.shape[1] // groups
    if not (x.size and y.size):
        return np.zeros((filters, width, *kernel), x.dtype)
    last = _batch_goes_last(len(x), counts, kernel)
    source = padded(_arranged(x, last), pads)
    rows = np.ascontiguousarray(_arranged(y, last))
    rows = rows.reshape(len(source), groups, filters // groups, -1)
    result = np.empty((groups, filters // groups, width * math.prod(kernel)), x.dtype)
    windows = _windows(source, kernel, counts, strides, dilations)
    for sample, part, span, columns in _columns(windows, groups, result.shape[2]):
        factors = rows[sample, part, :, span], columns.swapaxes(1, 2)
        if sample or span.start:
            result[part] += _product(*factors)
        else:
            _product(*factors, result[part])
    return result.reshape(filters, width, *kernel)
