"""The activations that engines have kernels for, and softmax. All but relu take floats only.

relu, silu, hardswish, softplus        no attributes
leaky_relu(alpha), elu(alpha)          as in ONNX
hardsigmoid(alpha, beta)               clip(alpha * x + beta, 0, 1)
hardtanh(low, high)                    a clip whose gradient is 0 at the limits
gelu(approximate)                      with tanh if `approximate`, and erf otherwise
softmax(axis), log_softmax(axis)
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, define, each, widened
from sampan.runtime.ops.conversion import as_float, as_tensor
from sampan.runtime.ops.creation import cast, same_type
from sampan.runtime.ops.elementwise import (
    REAL,
    elementwise,
    erf,
    exp,
    minimum,
    sigmoid,
    tanh,
    where,
)
from sampan.runtime.ops.error_function import error_function
from sampan.runtime.ops.operands import HALF, INFINITY, ONE, ZERO
from sampan.runtime.ops.reduction import reduce_sum
from sampan.runtime.ops.shapes import normalize_axis
from sampan.runtime.tensor import Tensor

_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _activation(
    name: str, kernel: Callable[..., Any], rule: Callable[..., Tensor], saves: str = "inputs"
) -> Callable[..., Tensor]:
    """Define an op whose kernel may work in place on temporaries, and return its function."""

    wide = widened(kernel)

    def run(x: Array, **attrs: Any) -> Any:
        if not x.ndim:
            return wide(x.reshape(1), **attrs).reshape(())
        return kernel(x, **attrs) if x.itemsize >= 4 else wide(x, **attrs)

    op = elementwise(name, run, rule, saves=saves)
    return lambda x, **attrs: apply(op, as_float(x), **attrs)


def _only(grad: Tensor, condition: Tensor) -> Tensor:
    # Many times faster in NumPy than `where`, which branches on every element.
    return grad * cast(condition, grad.dtype)


def _relu(x: Array) -> Array:
    # NumPy clips several times faster than it takes a maximum with a number.
    if x.dtype is ZERO.dtype:
        return x.clip(ZERO, INFINITY)
    return x.clip(0, np.inf) if x.dtype.kind == "f" else np.maximum(x, np.zeros((), x.dtype))


RELU = elementwise(
    "relu",
    _relu,
    lambda grad, out, x: _only(grad, out > 0),
    saves="outputs",
    kinds=REAL,
)


def relu(x: Tensor) -> Tensor:
    """Return `max(x, 0)`."""
    return apply(RELU, as_tensor(x))


def _leaky_relu(x: Array, alpha: float) -> Array:
    if 0 < alpha <= 1:
        return np.maximum(x, x * alpha)
    return np.maximum(x, 0) + np.minimum(x, 0) * alpha


leaky_relu = _activation(
    "leaky_relu",
    _leaky_relu,
    lambda grad, out, x, alpha: grad * (cast(x >= 0, x.dtype) * (1 - alpha) + alpha),
)
elu = _activation(
    "elu",
    lambda x, alpha: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)) * alpha,
    lambda grad, out, x, alpha: where(x > 0, grad, grad * exp(minimum(x, 0)) * alpha),
)
softplus = _activation(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda grad, out, x: grad * sigmoid(x),
)
hardtanh = _activation(
    "hardtanh",
    lambda x, low, high: x.clip(low, high),
    lambda grad, out, x, low, high: _only(grad, (x > low) & (x < high)),
)


def _hardsigmoid(x: Array, alpha: float, beta: float | Array) -> Array:
    result = x * alpha
    result += beta
    return result.clip(ZERO, ONE, result)


hardsigmoid = _activation(
    "hardsigmoid",
    _hardsigmoid,
    lambda grad, out, x, alpha, beta: _only(grad, (out > 0) & (out < 1)) * alpha,
    "outputs",
)


def _hardswish(x: Array) -> Array:
    result = _hardsigmoid(x, 1 / 6, HALF)
    result *= x
    return result


def _hardswish_gradient(grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return grad * (_only(x * (1 / 3) + 0.5, (x > -3) & (x < 3)) + cast(x >= 3, x.dtype))


hardswish = _activation("hardswish", _hardswish, _hardswish_gradient)


def _silu(x: Array) -> Array:
    result = np.negative(x)
    np.exp(result, out=result)
    result += ONE
    return np.divide(x, result, out=result)


def _silu_gradient(grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    gate = sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


silu = _activation("silu", _silu, _silu_gradient)


def _gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        result = x * x
        result *= _TANH_SCALE * _TANH_CUBIC
        result += _TANH_SCALE
        result *= x
        np.tanh(result, out=result)
    else:
        result = error_function(x * math.sqrt(0.5))
    result += ONE
    result *= x
    result *= HALF
    return result


def _gelu_gradient(grad: Tensor, out: Tensor, x: Tensor, approximate: bool) -> Tensor:
    square = x * x
    if approximate:
        step = tanh(x * (square * (_TANH_SCALE * _TANH_CUBIC) + _TANH_SCALE))
        density = (1 - step * step) * (square * (3 * _TANH_SCALE * _TANH_CUBIC) + _TANH_SCALE)
    else:
        step, density = erf(x * math.sqrt(0.5)), exp(square * -0.5) * _TANH_SCALE
    return grad * ((step + x * density) * 0.5 + 0.5)


gelu = _activation("gelu", _gelu, _gelu_gradient)


def _shifted(x: Array, axis: int) -> Array:
    peaks: Array = np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
    return x - peaks


def _softmax(x: Array, axis: int) -> Array:
    result = np.asarray(_shifted(x, axis))
    np.exp(result, out=result)
    result /= np.add.reduce(result, axis, keepdims=True)
    return result


def _log_softmax(x: Array, axis: int) -> Array:
    result = _shifted(x, axis)
    result -= np.log(np.add.reduce(np.exp(result), axis, keepdims=True))
    return result


SOFTMAX = define(
    "softmax",
    same_type,
    widened(_softmax),
    each(lambda grad, out, x, axis: (grad - reduce_sum(grad * out, axis, True)) * out),
    "outputs",
)
LOG_SOFTMAX = define(
    "log_softmax",
    same_type,
    widened(_log_softmax),
    each(lambda grad, out, x, axis: grad - exp(out) * reduce_sum(grad, axis, True)),
    "outputs",
)


def softmax(x: Tensor, axis: int) -> Tensor:
    """Return `exp(x)`, scaled to sum to 1 along an axis."""
    return apply(SOFTMAX, as_float(x), axis=normalize_axis(axis, x.ndim))


def log_softmax(x: Tensor, axis: int) -> Tensor:
    """Return the logarithm of the softmax, without overflow."""
    return apply(LOG_SOFTMAX, as_float(x), axis=normalize_axis(axis, x.ndim))
