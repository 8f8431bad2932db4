"""Lowerings of reductions, orderings, the matrix product and the norms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.onnx.elementwise import exact_integers
from sampan.compiler.backends.onnx.emitter import Emitter, Wire, describe
from sampan.compiler.backends.onnx.schema import ENGINE_DOMAIN
from sampan.compiler.backends.onnx.table import FLOATS, SINGLE, lowers
from sampan.runtime import dtypes
from sampan.runtime.op import Shape
from sampan.runtime.ops.reduction import Axes
from sampan.runtime.ops.shapes import replaced

# The engine adds floats one after another, and beyond this many the rounding error shows.
_LONG_SUM = 16384


def _reduce(g: Emitter, op: str, x: Wire, axes: Sequence[int], keepdim: bool) -> Wire:
    return g(op, x, axes, keepdims=keepdim) if axes else x


def _count(shape: Shape, axes: Sequence[int]) -> Any:
    return math.prod(shape[axis] for axis in axes)


def _float_sum(g: Emitter, x: Wire, axes: Axes, keepdim: bool) -> Wire:
    """Sum the last axes first, which is the engine's fast case and keeps each sum short."""
    ndim = len(x.shape)
    last = [axis for i, axis in enumerate(axes) if ndim - axis == len(axes) - i]
    while len(last) > 1 and (_count(x.shape, last) <= _LONG_SUM) is not True:
        del last[0]
    long = _count(x.shape, last) > _LONG_SUM
    if long is True or (long is not False and ndim == 1):
        return g.cast(g("ReduceSum", g.cast(x, dtypes.float64), axes, keepdims=keepdim), x.dtype)
    return _reduce(
        g,
        "ReduceSum",
        _reduce(g, "ReduceSum", x, last, keepdim),
        axes[: len(axes) - len(last)],
        keepdim,
    )


@lowers("sum")
def _sum(g: Emitter, x: Wire, axes: Axes, keepdim: bool) -> Wire:
    if x.dtype in FLOATS:
        return _float_sum(g, x, axes, keepdim)
    source = g.node.inputs[0]
    while source.node and source.node.op.name == "cast" and source.dtype.is_integer:
        source = source.node.inputs[0]
    if source.dtype is dtypes.bool_:
        return _reduce(g, "ReduceSum", x, axes, keepdim)
    # ReduceSum adds integers as floats. The last of the running sums from 0 is exact.
    for axis in axes:
        running = g("CumSum", g("Pad", x, [1, 0], 0, [axis]), g.scalar(axis))
        x = g("Gather", running, [-1], axis=axis)
    return x if keepdim or not axes else g("Squeeze", x, axes)


@lowers("mean", only=FLOATS)
def _mean(g: Emitter, x: Wire, axes: Axes, keepdim: bool) -> Wire:
    count = _count(x.shape, axes)
    if x.dtype in SINGLE and len(x.shape) == 4 and axes == (2, 3) and (count == 0) is not True:
        # This keeps the blocked layout of the convolutions around it, and fails on no elements.
        pooled = g("GlobalAveragePool", x)
        return pooled if keepdim else g("Squeeze", pooled, axes)
    if (
        (count > 0) is True
        and (count <= _LONG_SUM) is True
        and axes
        and axes[0] == len(x.shape) - len(axes)
    ):
        return g("ReduceMean", x, axes, keepdims=keepdim)
    return g("Div", _float_sum(g, x, axes, keepdim), count)


def _wrapping_product(g: Emitter, x: Wire, axes: Axes, keepdim: bool) -> Wire:
    """Multiply integers one slice after another: ReduceProd takes them as floats."""
    shape = x.shape
    for axis in reversed(axes):
        body, shape = Emitter(g.model, g), replaced(shape, axis)
        body.node = g.node
        factors = [body.fresh(x.dtype) for _ in range(2)]
        for factor in factors:
            describe(body.proto.input, factor.name, x.dtype, shape)
        describe(body.proto.output, body("Mul", *factors).name, x.dtype, shape)
        slices = g("Pad", x, [1, 0], 1, [axis])
        ones = g("Gather", slices, g.scalar(0), axis=axis)
        x = g("Scan", ones, slices, body=body, num_scan_inputs=1, scan_input_axes=[axis])
    return g("Unsqueeze", x, axes) if keepdim and axes else x


@lowers("prod")
def _product(g: Emitter, x: Wire, axes: Axes, keepdim: bool) -> Wire:
    if x.dtype in FLOATS:
        return _reduce(g, "ReduceProd", x, axes, keepdim)
    if g.model.portable:
        return _wrapping_product(g, x, axes, keepdim)
    product = _reduce(g, "ReduceProd", g.cast(x, dtypes.float64), axes, keepdim)
    return exact_integers(g, product, x.dtype)


def _extreme(op: str, g: Emitter, x: Wire, axes: Axes, keepdim: bool) -> Wire:
    g.require(_count(x.shape, axes) > 0)
    g.leave_nan_to_numpy(x)
    result = _reduce(g, op, x, axes, keepdim)
    if marks := g.nan_marks(x):
        return g.nan_where(_reduce(g, "ReduceMax", marks, axes, keepdim), result)
    return result


def _position(op: str, g: Emitter, x: Wire, axis: int, keepdim: bool) -> Wire:
    g.require(x.shape[axis] > 0)
    g.leave_nan_to_numpy(x)
    if marks := g.nan_marks(x):
        # The first NaN wins.
        spoiled = g("Greater", g("ReduceMax", marks, [axis], keepdims=1), 0)
        x = g("Where", spoiled, marks if op == "ArgMax" else g("Neg", marks), x)
    return g(op, x, axis=axis, keepdims=keepdim)


lowers("max")(functools.partial(_extreme, "ReduceMax"))
lowers("min")(functools.partial(_extreme, "ReduceMin"))
lowers("argmax")(functools.partial(_position, "ArgMax"))
lowers("argmin")(functools.partial(_position, "ArgMin"))
lowers("cumsum")(lambda g, x, axis: g("CumSum", x, g.scalar(axis)))
lowers("softmax", only=FLOATS)(lambda g, x, axis: _along(g, "Softmax", x, axis))


@lowers("log_softmax", only=FLOATS)
def _log_softmax(g: Emitter, x: Wire, axis: int) -> Wire:
    if x.dtype in SINGLE or not x.shape:
        return _along(g, "LogSoftmax", x, axis)
    # The kernel for float64 passes over NaN.
    shifted = g("Sub", x, g("ReduceMax", x, [axis], keepdims=1))
    return g("Sub", shifted, g("Log", g("ReduceSum", g("Exp", shifted), [axis], keepdims=1)))


@lowers("matmul")
def _matmul(g: Emitter, x: Wire, y: Wire) -> Wire:
    # The engine may turn a MatMul into a Gemm only after it has merged transposes into those.
    transposed = any(z.node and z.node.op.name == "transpose" for z in g.node.inputs)
    filled = (math.prod(x.shape + y.shape) > 0) is True
    plain = x.dtype in SINGLE and len(x.shape) == len(y.shape) == 2
    return g("Gemm" if transposed and filled and plain else "MatMul", x, y)


@lowers("attention", only=SINGLE)
def _attention(g: Emitter, query: Wire, key: Wire, value: Wire, heads: int, scale: float) -> Wire:
    if not g.model.portable:
        g.require((math.prod(query.shape) > 0) & (key.shape[1] > 0))
        result = g("MultiHeadAttention", query, key, value, num_heads=heads, scale=float(scale))
        g.proto.node[-1].domain = ENGINE_DOMAIN
        return result
    q, k, v = (g("Reshape", x, [0, 0, heads, x.shape[2] // heads]) for x in (query, key, value))
    q, v = (g("Transpose", x, perm=(0, 2, 1, 3)) for x in (q, v))
    scores = g("Mul", g("MatMul", q, g("Transpose", k, perm=(0, 2, 3, 1))), scale)
    mixed = g("Transpose", g("MatMul", g("Softmax", scores, axis=-1), v), perm=(0, 2, 1, 3))
    return g("Reshape", mixed, [0, 0, query.shape[2]])


def _along(g: Emitter, op: str, x: Wire, axis: int) -> Wire:
    axis = -1 if axis == len(x.shape) - 1 else axis
    return g(op, x, axis=axis) if x.shape else g.reshape(g(op, g.reshape(x, [1]), axis=0), [])


@lowers("sum_to", only=FLOATS)
def _sum_to(g: Emitter, x: Wire, shape: Shape) -> Wire:
    axes = g("NonZero", g("Not", g("Equal", g("Shape", x), shape)))
    return g("ReduceSum", x, g("Squeeze", axes, [0]), noop_with_empty_axes=1)


@lowers("top_positions")
def _top_positions(g: Emitter, x: Wire, k: int, axis: int, largest: bool) -> Wire:
    g.leave_nan_to_numpy(x)
    results = [x.dtype, dtypes.int64]
    return g.emit("TopK", [x, g.vector([k])], results, axis=axis, largest=largest)[1]


@lowers("argsort")
def _argsort(g: Emitter, x: Wire, axis: int, descending: bool) -> Wire:
    return _top_positions(g, x, x.shape[axis], axis, descending)


@lowers("batch_norm", only=SINGLE)
def _batch_norm(
    g: Emitter, x: Wire, scale: Wire, bias: Wire, mean: Wire, variance: Wire, epsilon: float
) -> Wire:
    return g("BatchNormalization", x, scale, bias, mean, variance, epsilon=float(epsilon))


@lowers("layer_norm", only=SINGLE)
def _layer_norm(g: Emitter, x: Wire, scale: Wire, bias: Wire, axis: int, epsilon: float) -> Wire:
    for size, wanted in zip(x.shape[axis:], scale.shape):
        g.require(size == wanted)
    return g("LayerNormalization", x, scale, bias, axis=axis, epsilon=float(epsilon))
