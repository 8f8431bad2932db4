"""The geometry of a window that slides over spatial axes, shared by convolution and pooling."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, show_shape

# One (before, after) for each spatial axis. The numbers may be symbolic.
Pads = tuple[tuple[int, int], ...]


def window_counts(
    size: Shape, kernel: Shape, strides: Shape, pads: Pads, dilations: Shape
) -> Shape:
    """Return how many whole windows fit along each spatial axis."""
    counts = tuple(
        (length + before + after - dilation * (width - 1) - 1) // stride + 1
        for length, width, stride, (before, after), dilation in zip(
            size, kernel, strides, pads, dilations, strict=True
        )
    )
    if any((count < 1) is True for count in counts):
        raise too_small(size, kernel)
    return counts


def too_small(size: Shape, kernel: Shape) -> ValueError:
    """Return the error for an input in which no window fits."""
    sizes = f"{show_shape(kernel)} does not fit the spatial size {show_shape(size)}"
    return invalid(ValueError, f"a window of {sizes} with its padding")


def interior(size: Shape, pads: Pads) -> tuple[slice, ...]:
    """Return where the unpadded elements lie in a padded array of [outer, channel, *size, ...]."""
    parts = (slice(before, before + n) for n, (before, _) in zip(size, pads, strict=True))
    return (slice(None), slice(None), *parts)


def padded_size(size: Shape, pads: Pads) -> Shape:
    """Return the spatial size with its padding."""
    return tuple(n + before + after for n, (before, after) in zip(size, pads, strict=True))


def padded(x: Array, pads: Pads, value: Any = 0) -> Array:
    """Pad the axes from the third on. The result is contiguous, and may be `x` itself."""
    if not any(map(any, pads)):
        return np.ascontiguousarray(x)
    end = 2 + len(pads)
    size = x.shape[2:end]
    result = np.full((*x.shape[:2], *padded_size(size, pads), *x.shape[end:]), value, x.dtype)
    result[interior(size, pads)] = x
    return result


def taps(
    counts: Sequence[int], kernel: Shape, strides: Shape, dilations: Shape
) -> Iterator[tuple[slice, ...]]:
    """For each position in the window, in row-major order, yield what it meets in all windows."""
    per_axis = [
        [slice(k * dilation, k * dilation + (count - 1) * stride + 1, stride) for k in range(width)]
        for count, width, stride, dilation in zip(counts, kernel, strides, dilations, strict=True)
    ]
    return itertools.product(*per_axis)
