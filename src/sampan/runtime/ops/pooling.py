"""Max and average pooling over any number of spatial axes, channels first.

    max_pool(x, kernel, strides, pads, ceil_mode)
    max_pool_indices(x, ...)                 int64 place of each maximum in its flattened image
    max_pool_grad(grad, x, ...)              the first of equal maxima takes the gradient
    avg_pool(x, kernel, strides, pads, ceil_mode, exclusive)
    avg_pool_grad(grad, size=..., ...)

An average divides by the elements that the window meets in the input, or without `exclusive` in
the padded input. Two rules are Paddle's and not ONNX's: an input that is smaller than the window
by less than the stride still gives one result, and `ceil_mode` keeps a last window that starts
past the input. `covering_pads` gives the pads with which plain pooling has the same windows.
"""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Op, Shape, TensorType, define, each, show_shape, widened
from sampan.runtime.ops.elementwise import where
from sampan.runtime.ops.gathering import take_along_axis
from sampan.runtime.ops.layout import reshape
from sampan.runtime.ops.windows import Pads, interior, padded, padded_size, taps, too_small
from sampan.runtime.tensor import Tensor


def pooled_size(size: Shape, kernel: Shape, strides: Shape, pads: Pads, ceil_mode: bool) -> Shape:
    """Return the spatial size of the result."""
    counts = []
    for length, width, stride, pad in zip(size, kernel, strides, pads, strict=True):
        excess = width - sum(pad)
        if (length - excess <= -stride) is True or symbolic.same(length, 0):
            raise too_small(size, kernel)
        count = (length - excess + (stride - 1 if ceil_mode else 0)) // stride + 1
        counts.append(
            count if ceil_mode or (excess > 1) is not True else symbolic.maximum(count, 1)
        )
    return tuple(counts)


def covering_pads(size: Shape, kernel: Shape, strides: Shape, pads: Pads, ceil_mode: bool) -> Pads:
    """Return `pads`, lengthened at the end wherever the last window reaches past them."""
    counts = pooled_size(size, kernel, strides, pads, ceil_mode)
    return tuple(
        (before, symbolic.maximum(after, (count - 1) * stride + width - length - before))
        for length, count, width, stride, (before, after) in zip(
            size, counts, kernel, strides, pads, strict=True
        )
    )


def _pool_type(x: TensorType, kernel: Shape, exclusive: bool = True, **window: Any) -> TensorType:
    if x.ndim != len(kernel) + 2:
        given = f"the shape {show_shape(x.shape)}"
        raise invalid(ValueError, f"expected an input of {len(kernel) + 2} axes, but got {given}")
    return TensorType((*x.shape[:2], *pooled_size(x.shape[2:], kernel, **window)), x.dtype)


def _places(size: Shape, window: dict[str, Any]) -> list[tuple[Any, ...]]:
    counts = pooled_size(size, **window)
    every = taps(counts, window["kernel"], window["strides"], (1,) * len(size))
    return [(..., *place) for place in every]


@functools.lru_cache(maxsize=64)
def _needed_pads(size: Shape, **window: Any) -> Pads | None:
    pads = covering_pads(size, **window)
    return pads if any(map(any, pads)) else None


@functools.lru_cache(maxsize=64)
def _taps_by_axis(size: Shape, **window: Any) -> list[list[Any]]:
    axes = zip(pooled_size(size, **window), window["kernel"], window["strides"], strict=True)
    return [
        [(*[slice(None)] * axis, *place) for place in taps([count], (width,), (stride,), (1,))]
        for axis, (count, width, stride) in enumerate(axes, 2)
    ]


def _combine(function: np.ufunc, x: Array, size: Shape, window: dict[str, Any]) -> Array:
    """Reduce every window of an input that had `size` before padding, one axis after the other.

    Padding comes first, since it fails at once for a window that is too large to be listed.
    """
    x = np.ascontiguousarray(x)
    for places in _taps_by_axis(size, **window):
        source, first = x, x[places[0]]
        x = function(first, source[places[1]]) if len(places) > 1 else first.copy()
        for place in places[2:]:
            function(x, source[place], out=x)
    return x


def lowest(x: Array) -> Any:
    """Return what max pooling pads with."""
    return np.iinfo(x.dtype).min if x.dtype.kind in "iu" else ml_dtypes.finfo(x.dtype).min


def _max_pool(x: Array, **window: Any) -> Array:
    pads = _needed_pads(size := x.shape[2:], **window)
    return _combine(np.maximum, padded(x, pads, lowest(x)) if pads else x, size, window)


def _max_pool_indices(x: Array, **window: Any) -> Array:
    size = x.shape[2:]
    pads, peaks = covering_pads(size, **window), _max_pool(x, **window)
    source = padded(x, pads, lowest(x))
    # Counted from the end, so that the largest number marks the first maximum and 0 marks none.
    total = math.prod(size)
    ranks = padded(np.arange(total, 0, -1, dtype=np.int32).reshape(1, 1, *size), pads)
    best = np.zeros(peaks.shape, np.int32)
    for place in _places(size, window):
        np.maximum(best, (source[place] == peaks) * ranks[place], out=best)
    return (total - best + 1).astype(np.int64) % (total + 1) - 1


def _max_pool_grad(grad: Array, x: Array, **window: Any) -> Array:
    images, total = x.shape[0] * x.shape[1], math.prod(x.shape[2:])
    indices = _max_pool_indices(x, **window).reshape(images, math.prod(grad.shape[2:]))
    # A spare first column takes the gradient of the windows that have no maximum.
    result = np.zeros((images, total + 1), grad.dtype)
    indices += np.arange(1, result.size, total + 1)[:, None]
    np.add.at(result.reshape(-1), indices.reshape(-1), grad.reshape(-1))
    return result[:, 1:].reshape(x.shape)


def _at_maxima(values: Tensor, x: Tensor, **window: Any) -> Tensor:
    indices = max_pool_indices(x, **window)
    rows = [reshape(t, (*t.dims[:2], math.prod(t.dims[2:]))) for t in (values, indices)]
    return where(indices < 0, 0, reshape(take_along_axis(rows[0], rows[1], 2), indices.dims))


MAX_POOL = define(
    "max_pool",
    _pool_type,
    _max_pool,
    each(lambda grad, out, x, **window: apply(MAX_POOL_GRAD, grad, x, **window)),
    "inputs",
)
MAX_POOL_INDICES = define(
    "max_pool_indices",
    lambda x, **window: TensorType(_pool_type(x, **window).shape, dtypes.int64),
    _max_pool_indices,
)
MAX_POOL_GRAD: Op = define(
    "max_pool_grad",
    lambda grad, x, **window: x,
    widened(_max_pool_grad),
    each(lambda grad, out, _, x, **window: _at_maxima(grad, x, **window)),
    "inputs",
)


def max_pool(x: Tensor, **window: Any) -> Tensor:
    """Return the largest element of each window."""
    return apply(MAX_POOL, x, **window)


def max_pool_indices(x: Tensor, **window: Any) -> Tensor:
    """Return where `max_pool` finds its elements, and -1 for a window that has none."""
    return apply(MAX_POOL_INDICES, x, **window)


def divisors(size: Shape, exclusive: bool, dtype: Any, window: dict[str, Any]) -> Array:
    """Return what each window's sum is divided by."""
    counts, per_axis = pooled_size(size, **window), []
    for length, count, width, stride, (before, after) in zip(
        size, counts, window["kernel"], window["strides"], window["pads"], strict=True
    ):
        starts = np.arange(count) * stride - before
        low, high = (0, length) if exclusive else (-before, length + after)
        per_axis.append(np.minimum(starts + width, high) - np.maximum(starts, low))
    return functools.reduce(np.multiply.outer, per_axis).astype(dtype)


def _avg_pool(x: Array, exclusive: bool, **window: Any) -> Array:
    pads = _needed_pads(size := x.shape[2:], **window)
    result = _combine(np.add, padded(x, pads) if pads else x, size, window)
    if pads:
        result /= divisors(size, exclusive, x.dtype, window)
    else:
        result /= math.prod(window["kernel"])
    return result


def _avg_pool_grad(grad: Array, size: Shape, exclusive: bool, **window: Any) -> Array:
    shares, pads = (
        grad / divisors(size, exclusive, grad.dtype, window),
        covering_pads(size, **window),
    )
    result = np.zeros((*grad.shape[:2], *padded_size(size, pads)), grad.dtype)
    for place in _places(size, window):
        target = result[place]
        target += shares
    return result[interior(size, pads)]


AVG_POOL = define(
    "avg_pool",
    _pool_type,
    widened(_avg_pool),
    each(lambda grad, out, x, **attrs: apply(AVG_POOL_GRAD, grad, size=x.dims[2:], **attrs)),
)
AVG_POOL_GRAD: Op = define(
    "avg_pool_grad",
    lambda grad, size, **attrs: TensorType((*grad.shape[:2], *size), grad.dtype),
    widened(_avg_pool_grad),
    each(lambda grad, out, _, size, **attrs: avg_pool(grad, **attrs)),
)


def avg_pool(x: Tensor, **attrs: Any) -> Tensor:
    """Return the mean of each window of a float tensor."""
    return apply(AVG_POOL, x, **attrs)
