"""Lowerings of convolution, pooling and resizing, and of their gradients."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from sampan.compiler.backends.xla.table import Trace, Wire, lowers
from sampan.runtime.op import Shape
from sampan.runtime.ops import pooling, resize, windows
from sampan.runtime.ops.windows import Pads


def _transposed(function: Callable[[Wire], Wire], shape: Shape, grad: Wire) -> Wire:
    """Return the gradient of a linear function, whose input has this shape."""
    return jax.linear_transpose(function, jax.ShapeDtypeStruct(shape, grad.dtype))(grad)[0]


def _padded(x: Wire, pads: Pads, value: Any = 0) -> Wire:
    return lax.pad(x, np.array(value, x.dtype), [(0, 0, 0)] * 2 + [(*pair, 0) for pair in pads])


def _taps(x: Wire, kernel: Shape, strides: Shape, dilations: Shape) -> Iterator[Wire]:
    """For each position in the window, yield what it meets in all the windows of a padded image."""
    unpadded = ((0, 0),) * len(kernel)
    counts = windows.window_counts(x.shape[2:], kernel, strides, unpadded, dilations)
    for tap in windows.taps(counts, kernel, strides, dilations):
        starts, stops = [part.start for part in tap], [part.stop for part in tap]
        yield lax.slice(x, (0, 0, *starts), (*x.shape[:2], *stops), (1, 1, *strides))


def _unfolded(x: Wire, kernel: Shape, strides: Shape, pads: Pads, dilations: Shape) -> Wire:
    """Return what `_taps` yields as one array of [batch, channel, tap, *windows]."""
    counts = windows.window_counts(x.shape[2:], kernel, strides, pads, dilations)
    x = _padded(x, pads)
    pixels = np.arange(math.prod(x.shape[2:]), dtype=np.int32).reshape(x.shape[2:])
    places = np.stack([pixels[tap] for tap in windows.taps(counts, kernel, strides, dilations)])
    return jnp.take(x.reshape(*x.shape[:2], pixels.size), places, 2, mode="clip")


# XLA's convolution is very slow on images of this many pixels or fewer.
_TINY = 16
# XLA expands a grouped convolution into a dense one. With one channel in each group, a sum of
# shifted images is far less work, and it fuses into one loop. Compiling it takes time for each tap.
_MAX_TAPS = 64


def _is_depthwise(weight: Shape, groups: int) -> bool:
    return weight[:2] == (groups, 1) and groups > 1 and math.prod(weight[2:]) <= _MAX_TAPS


@lowers("conv")
def _conv(
    t: Trace, x: Wire, weight: Wire, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> Wire:
    if groups == 1 and math.prod(x.shape[2:]) <= _TINY:
        columns = _unfolded(x, weight.shape[2:], strides, pads, dilations)
        kernels = weight.reshape(*weight.shape[:2], columns.shape[2])
        return jnp.einsum("ock,nck...->no...", kernels, columns)
    if not _is_depthwise(weight.shape, groups):
        return lax.conv_general_dilated(x, weight, strides, pads, None, dilations, None, groups)
    # Without the barrier, each tap would work out the padding again.
    x = lax.optimization_barrier(_padded(x, pads))
    factors = weight.reshape(groups, -1, *[1] * len(strides))
    taps = enumerate(_taps(x, weight.shape[2:], strides, dilations))
    return functools.reduce(operator.add, (tap * factors[:, k] for k, tap in taps))


@lowers("conv_transpose")
def _conv_transpose(t: Trace, y: Wire, weight: Wire, size: Shape, **geometry: Any) -> Wire:
    groups, strides, dilations = (geometry[name] for name in ("groups", "strides", "dilations"))
    if not _is_depthwise(weight.shape, groups):
        shape = (y.shape[0], weight.shape[1] * groups, *size)
        return _transposed(lambda x: _conv(t, x, weight, **geometry), shape, y)
    # Spread out by the strides, it is a convolution with the mirrored weight.
    spread = [(0, 0, 0)] * 2
    axes = zip(size, y.shape[2:], weight.shape[2:], strides, dilations, geometry["pads"])
    for length, count, width, stride, dilation, (before, _) in axes:
        last = length + before - (count - 1) * stride - 1
        spread.append((dilation * (width - 1) - before, last, stride - 1))
    y, mirrored = lax.pad(y, np.zeros((), y.dtype), spread), lax.rev(weight, range(2, y.ndim))
    return _conv(t, y, mirrored, (1,) * len(size), ((0, 0),) * len(size), dilations, groups)


@lowers("conv_weight")
def _conv_weight(t: Trace, x: Wire, y: Wire, kernel: Shape, **geometry: Any) -> Wire:
    shape = (y.shape[1], x.shape[1] // geometry["groups"], *kernel)
    if not _is_depthwise(shape, geometry["groups"]):
        return _transposed(lambda weight: _conv(t, x, weight, **geometry), shape, y)
    columns = _unfolded(x, kernel, *(geometry[name] for name in ("strides", "pads", "dilations")))
    return (columns * y[:, :, None]).sum((0, *range(3, columns.ndim))).reshape(shape)


def _pooled(x: Wire, start: Any, function: Any, window: dict[str, Any]) -> Wire:
    pads = ((0, 0), (0, 0), *pooling.covering_pads(x.shape[2:], **window))
    kernel, strides = (1, 1, *window["kernel"]), (1, 1, *window["strides"])
    return lax.reduce_window(x, np.array(start, x.dtype), function, kernel, strides, pads)


@lowers("max_pool", widens=False)
def _max_pool(t: Trace, x: Wire, **window: Any) -> Wire:
    start = pooling.lowest(x) if x.dtype.kind in "iu" else -np.inf
    x = _padded(x, pooling.covering_pads(x.shape[2:], **window), pooling.lowest(x))
    unpadded = {**window, "pads": ((0, 0),) * (x.ndim - 2), "ceil_mode": False}
    return _pooled(x, start, lax.max, unpadded)


@lowers("max_pool_indices", widens=False)
def _max_pool_indices(t: Trace, x: Wire, **window: Any) -> Wire:
    size, peaks = x.shape[2:], _max_pool(t, x, **window)
    pads, total = pooling.covering_pads(size, **window), math.prod(size)
    geometry = window["kernel"], window["strides"], (1,) * len(size)
    places = _padded(jnp.arange(total, dtype=np.int32).reshape(1, 1, *size), pads, total)
    pairs = zip(_taps(_padded(x, pads), *geometry), _taps(places, *geometry))
    first = functools.reduce(jnp.minimum, (jnp.where(a == peaks, at, total) for a, at in pairs))
    return jnp.where(first == total, -1, first)


@lowers("max_pool_grad")
def _max_pool_grad(t: Trace, grad: Wire, x: Wire, **window: Any) -> Wire:
    images, total = math.prod(x.shape[:2]), math.prod(x.shape[2:])
    rows = (images, math.prod(grad.shape[2:]))
    places = _max_pool_indices(t, x, **window).reshape(rows)
    flat = jnp.where(places < 0, x.size, places + jnp.arange(images)[:, None] * total)
    return (
        jnp.zeros(x.size, grad.dtype).at[flat].add(grad.reshape(rows), mode="drop").reshape(x.shape)
    )


@lowers("avg_pool")
def _avg_pool(t: Trace, x: Wire, exclusive: bool, **window: Any) -> Wire:
    divisors = pooling.divisors(x.shape[2:], exclusive, x.dtype, window)
    return _pooled(x, 0, lax.add, window) / divisors


@lowers("avg_pool_grad")
def _avg_pool_grad(t: Trace, grad: Wire, size: Shape, **attrs: Any) -> Wire:
    return _transposed(lambda x: _avg_pool(t, x, **attrs), (*grad.shape[:2], *size), grad)


@lowers("resize")
def _resize(t: Trace, x: Wire, size: Shape, scales: Any, mode: str, coordinates: str) -> Wire:
    real = np.float64 if x.dtype == np.float64 else np.float32
    for axis, change in resize.changing_axes(x.shape[2:], size, scales):
        pixels, weights = resize.source_taps(*change, mode, coordinates, real)
        parts = [jnp.take(x, row, axis, mode="clip") for row in pixels]
        if mode != "nearest":
            columns = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
            parts = [part * column for part, column in zip(parts, columns)]
        x = functools.reduce(operator.add, parts)
    return x


@lowers("resize_grad")
def _resize_grad(t: Trace, grad: Wire, size: Shape, **attrs: Any) -> Wire:
    shape = (*grad.shape[:2], *size)
    return _transposed(lambda x: _resize(t, x, grad.shape[2:], **attrs), shape, grad)
