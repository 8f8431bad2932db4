"""Lowerings of pooling and its gradients."""

import math
from typing import Any

import numpy as np

from sampan.compiler.backends.onnx.convolution import UNPADDED, flat_pads
from sampan.compiler.backends.onnx.emitter import Emitter, Unsupported, Wire, is_static
from sampan.compiler.backends.onnx.layout import pad, transpose
from sampan.compiler.backends.onnx.table import FLOATS, SINGLE, lowers
from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.pooling import covering_pads, pooled_size
from sampan.runtime.ops.windows import Pads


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


@lowers("max_pool", only=FLOATS)
def _max_pool(g: Emitter, x: Wire, **window: Any) -> Wire:
    if attrs := _native(g, x.shape[2:], window):
        return g("MaxPool", x, **attrs)
    if len(x.shape) > 5:
        raise Unsupported("ONNX Runtime pools over at most three axes")
    _require_a_window(g, x.shape[2:], **window)
    lowest = float(np.finfo(g.node.outputs[0].dtype.numpy).min)
    covered = pad(g, x, (*UNPADDED, *covering_pads(x.shape[2:], **window)), lowest)
    return g("MaxPool", covered, kernel_shape=window["kernel"], strides=window["strides"])


def _maxima(g: Emitter, x: Wire, window: dict[str, Any]) -> Wire:
    """Return the place of each window's maximum in all of `x`, flattened."""
    attrs = _native(g, x.shape[2:], window)
    if attrs is None:
        raise Unsupported("ONNX's MaxPool cannot make these windows")
    g.leave_nan_to_numpy(x)
    return g.emit("MaxPool", [x], [x.dtype, dtypes.int64], **attrs)[1]


@lowers("max_pool_indices", only=FLOATS)
def _max_pool_indices(g: Emitter, x: Wire, **window: Any) -> Wire:
    return g("Mod", _maxima(g, x, window), symbolic.maximum(math.prod(x.shape[2:]), 1))


@lowers("max_pool_grad", only=FLOATS)
def _max_pool_grad(g: Emitter, grad: Wire, x: Wire, **window: Any) -> Wire:
    zeros = g("Expand", g.wire(0, x.dtype), [math.prod(x.shape)])
    places, values = g.reshape(_maxima(g, x, window), [-1]), g.reshape(grad, [-1])
    return g.reshape(g("ScatterElements", zeros, places, values, reduction="add"), x.shape)


def map_axis(g: Emitter, x: Wire, ndim: int, axis: int, matrix: Wire) -> Wire:
    """Apply a matrix of [new size, old size] along one axis."""
    if axis == ndim - 1:
        return g("MatMul", x, g("Transpose", matrix))
    swap = list(range(ndim))
    swap[axis], swap[-2] = swap[-2], swap[axis]
    return transpose(g, g("MatMul", matrix, transpose(g, x, swap)), swap)


def _averages(
    g: Emitter, size: Shape, exclusive: bool, dtype: dtypes.DType, window: dict[str, Any]
) -> list[Wire]:
    """Return, for each spatial axis, the share of each element in each window's mean."""
    _require_a_window(g, size, **window)
    matrices = []
    axes = zip(
        size, pooled_size(size, **window), window["kernel"], window["strides"], window["pads"]
    )
    for length, count, width, stride, (before, after) in axes:
        starts = g("Unsqueeze", g("Sub", g("Mul", g.range(count), stride), before), [1])
        stops, places = g("Add", starts, width), g.range(length)
        inside = g("And", g("LessOrEqual", starts, places), g("Less", places, stops))
        low, high = (0, length) if exclusive else (-before, length + after)
        divisors = g("Max", g("Sub", g("Min", stops, high), g("Max", starts, low)), 0)
        matrices.append(g("Div", g.cast(inside, dtype), g.cast(divisors, dtype)))
    return matrices


@lowers("avg_pool", only=FLOATS)
def _avg_pool(g: Emitter, x: Wire, exclusive: bool, **window: Any) -> Wire:
    padded = not all(symbolic.same(n, 0) for n in flat_pads(window["pads"]))
    counts_pads = padded and not exclusive
    if x.dtype in SINGLE and (attrs := _native(g, x.shape[2:], window, cover=not counts_pads)):
        return g("AveragePool", x, count_include_pad=counts_pads, **attrs)
    result = x
    for axis, matrix in enumerate(_averages(g, x.shape[2:], exclusive, x.dtype, window), 2):
        result = map_axis(g, result, len(x.shape), axis, matrix)
    # The matrices would spread an infinity or a NaN beyond its windows.
    g.leave_nan_to_numpy(result)
    return result


@lowers("avg_pool_grad", only=FLOATS)
def _avg_pool_grad(g: Emitter, grad: Wire, size: Shape, exclusive: bool, **window: Any) -> Wire:
    result = grad
    for axis, matrix in enumerate(_averages(g, size, exclusive, grad.dtype, window), 2):
        # A window that meets no element has no mean, and passes no gradient.
        shares = g("Transpose", g("Where", g("IsNaN", matrix), 0, matrix))
        result = map_axis(g, result, len(grad.shape), axis, shares)
    g.leave_nan_to_numpy(result)
    return result
