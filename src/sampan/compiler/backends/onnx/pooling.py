"""Lowerings of pooling and its gradients."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.compiler.backends.onnx.convolution import UNPADDED, flat_pads, window_places
from sampan.compiler.backends.onnx.emitter import Emitter, Unsupported, Wire, is_static
from sampan.compiler.backends.onnx.layout import pad, transpose
from sampan.compiler.backends.onnx.table import FLOATS, SINGLE, lowers
from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.pooling import covering_pads, pooled_size
from sampan.runtime.ops.windows import Pads, padded_size


def _native(g: Emitter, size: Shape, window: dict[str, Any], cover: bool = True) -> Any:
    """Return the attributes with which ONNX's pooling has the same windows, or None.

    With `cover`, longer pads may stand for the windows that reach past the given ones.
    """
    kernel, strides, pads = window["kernel"], window["strides"], window["pads"]
    covering, ceil_mode = covering_pads(size, **window), window["ceil_mode"]
    if is_static(covering) and (cover or (is_static(pads) and covering == pads)):
        pads, ceil_mode = covering, False
    if len(size) > 3 or not is_static(kernel, pads):
        return None
    if any(max(pair) >= width for pair, width in zip(pads, kernel)):
        return None
    # ONNX has no window that is larger than the padded input, or that starts past the input.
    agree = [n + sum(pair) >= width for n, pair, width in zip(size, pads, kernel)]
    if ceil_mode:
        axes = zip(pooled_size(size, **window), strides, size, pads)
        agree += [(count - 1) * stride < n + before for count, stride, n, (before, _) in axes]
    if any(condition is False for condition in agree) or (ceil_mode and not cover):
        return None
    if g.model.portable and not is_static(agree):
        return None
    for condition in agree:
        g.require(condition)
    return {
        "kernel_shape": kernel,
        "strides": strides,
        "pads": flat_pads(pads),
        "ceil_mode": ceil_mode,
    }


def _require_a_window(
    g: Emitter, size: Shape, kernel: Shape, strides: Shape, pads: Pads, ceil_mode: bool
) -> None:
    for length, width, stride, pair in zip(size, kernel, strides, pads):
        g.require((length > 0) & (length + sum(pair) + stride > width))


def _covered(g: Emitter, x: Wire, window: dict[str, Any], value: Any) -> Wire:
    """Pad an image so that it holds all of each window."""
    _require_a_window(g, x.shape[2:], **window)
    return pad(g, x, (*UNPADDED, *covering_pads(x.shape[2:], **window)), value)


def _lowest(g: Emitter) -> float:
    return float(np.finfo(g.node.inputs[0].dtype.numpy).min)


@lowers("max_pool", only=FLOATS)
def _max_pool(g: Emitter, x: Wire, **window: Any) -> Wire:
    # The engine's kernels pass over NaN, and some raise -inf to the lowest number.
    g.leave_non_finite_to_numpy(x)
    if not g.model.portable and (attrs := _native(g, x.shape[2:], window)):
        return g("MaxPool", x, **attrs)
    if len(x.shape) > 5:
        raise Unsupported("ONNX Runtime pools over at most three axes")
    attrs = {"kernel_shape": window["kernel"], "strides": window["strides"]}
    covered = _covered(g, x, window, _lowest(g))
    result = g("MaxPool", covered, **attrs)
    if marks := g.nan_marks(covered):
        ranks = g("Sub", marks, g.cast(g("Equal", covered, -math.inf), x.dtype))
        highest = g("MaxPool", ranks, **attrs)
        return g.nan_where(highest, g("Where", g("Less", highest, 0), -math.inf, result))
    return result


def _places_of_maxima(g: Emitter, x: Wire, window: dict[str, Any]) -> Wire:
    """Do as the kernel of `max_pool_indices` does, for any windows."""
    size, counts, kernel = x.shape[2:], pooled_size(x.shape[2:], **window), window["kernel"]
    whole, total = padded_size(size, covering_pads(size, **window)), math.prod(size)
    places = window_places(g, whole, counts, kernel, window["strides"], (1,) * len(size))
    places = g.reshape(places, (*counts, math.prod(kernel)))

    def windows(image: Wire, value: Any) -> Wire:
        rows = g.reshape(_covered(g, image, window, value), (*image.shape[:2], math.prod(whole)))
        return g("Gather", rows, places, axis=2)

    peaks = g("Unsqueeze", _max_pool(g, x, **window), [-1])
    # Counted from the end, so that the largest number marks the first maximum and 0 marks none.
    ranks = windows(g.reshape(g("Range", total, 0, -1), (1, 1, *size)), 0)
    hits = g.cast(g("Equal", windows(x, _lowest(g)), peaks), dtypes.int64)
    best = g("ReduceMax", g("Mul", hits, ranks), [-1], keepdims=0)
    return g("Where", g("Equal", best, 0), -1, g("Sub", total, best))


def _maxima(g: Emitter, x: Wire, window: dict[str, Any]) -> Wire | None:
    """Return the place of each window's maximum in all of `x`, flattened, if MaxPool can."""
    attrs = None if g.model.portable else _native(g, x.shape[2:], window)
    if attrs is None:
        return None
    g.leave_non_finite_to_numpy(x)
    return g.emit("MaxPool", [x], [x.dtype, dtypes.int64], **attrs)[1]


@lowers("max_pool_indices", only=FLOATS)
def _max_pool_indices(g: Emitter, x: Wire, **window: Any) -> Wire:
    if maxima := _maxima(g, x, window):
        return g("Mod", maxima, symbolic.maximum(math.prod(x.shape[2:]), 1))
    return _places_of_maxima(g, x, window)


@lowers("max_pool_grad", only=FLOATS)
def _max_pool_grad(g: Emitter, grad: Wire, x: Wire, **window: Any) -> Wire:
    if maxima := _maxima(g, x, window):
        zeros = g("Expand", g.wire(0, x.dtype), [math.prod(x.shape)])
        places, values = g.reshape(maxima, [-1]), g.reshape(grad, [-1])
        return g.reshape(g("ScatterElements", zeros, places, values, reduction="add"), x.shape)
    # A spare last column takes the gradient of the windows that have no maximum.
    rows, total = (*x.shape[:2], math.prod(grad.shape[2:])), math.prod(x.shape[2:])
    zeros = g("Expand", g.wire(0, x.dtype), (*x.shape[:2], total + 1))
    places, values = g.reshape(_places_of_maxima(g, x, window), rows), g.reshape(grad, rows)
    sums = g("ScatterElements", zeros, places, values, axis=2, reduction="add")
    return g.reshape(g("Slice", sums, [0], [-1], [2]), x.shape)


def map_axis(g: Emitter, x: Wire, ndim: int, axis: int, matrix: Wire) -> Wire:
    """Apply a matrix of [new size, old size] along one axis."""
    if axis == ndim - 1:
        return g("MatMul", x, g("Transpose", matrix))
    swap = list(range(ndim))
    swap[axis], swap[-2] = swap[-2], swap[axis]
    return transpose(g, g("MatMul", matrix, transpose(g, x, swap)), swap)


def _divisors(
    g: Emitter, size: Shape, exclusive: bool, dtype: dtypes.DType, window: dict[str, Any]
) -> Iterator[tuple[Wire, Wire]]:
    """For each spatial axis, yield where each window starts and what its sum is divided by."""
    _require_a_window(g, size, **window)
    axes = zip(
        size, pooled_size(size, **window), window["kernel"], window["strides"], window["pads"]
    )
    for length, count, width, stride, (before, after) in axes:
        starts = g("Sub", g("Mul", g.range(count), stride), before)
        low, high = (0, length) if exclusive else (-before, length + after)
        counted = g("Sub", g("Min", g("Add", starts, width), high), g("Max", starts, low))
        yield starts, g.cast(counted, dtype)


@lowers("avg_pool", only=FLOATS)
def _avg_pool(g: Emitter, x: Wire, exclusive: bool, **window: Any) -> Wire:
    padded = not all(symbolic.same(n, 0) for n in flat_pads(window["pads"]))
    counts_pads, size, kernel = padded and not exclusive, x.shape[2:], window["kernel"]
    if x.dtype in SINGLE and (attrs := _native(g, size, window, cover=not counts_pads)):
        return g("AveragePool", x, count_include_pad=counts_pads, **attrs)
    result = _covered(g, x, window, 0)
    for axis, (starts, divisors) in enumerate(_divisors(g, size, exclusive, x.dtype, window)):
        first = g("Unsqueeze", g("Add", starts, window["pads"][axis][0]), [1])
        taps = g("Gather", result, g("Add", first, g.range(kernel[axis])), axis=axis + 2)
        column = g.reshape(divisors, (-1, *[1] * (len(size) - axis - 1)))
        result = g("Div", g("ReduceSum", taps, [axis + 3], keepdims=0), column)
    return result


@lowers("avg_pool_grad", only=FLOATS)
def _avg_pool_grad(g: Emitter, grad: Wire, size: Shape, exclusive: bool, **window: Any) -> Wire:
    result = grad
    for axis, (starts, divisors) in enumerate(_divisors(g, size, exclusive, grad.dtype, window)):
        offsets = g("Sub", g("Unsqueeze", g.range(size[axis]), [1]), starts)
        inside = g(
            "And", g("GreaterOrEqual", offsets, 0), g("Less", offsets, window["kernel"][axis])
        )
        shares = g("Where", inside, g("Reciprocal", divisors), 0)
        result = map_axis(g, result, len(grad.shape), axis + 2, shares)
    # The matrices would spread an infinity or a NaN beyond its windows.
    g.leave_nan_to_numpy(result)
    return result
