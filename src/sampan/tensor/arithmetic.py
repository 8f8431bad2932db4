"""Arithmetic on two or more operands, with broadcasting and promotion."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.dtypes import DType
from sampan.runtime.mutation import held_constant
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check, one_of
from sampan.tensor.spellings import api, binary, spelled, store


def _times(y: Any, alpha: Any) -> Any:
    return y if type(alpha) is int and alpha == 1 else ops.multiply(y, alpha)


@api
def add(
    x: Any, y: Any, name: str | None = None, *, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """Return `x + alpha * y`."""
    return ops.add(x, _times(y, alpha))


@api
def subtract(
    x: Any, y: Any, name: str | None = None, *, alpha: Any = 1, out: Tensor | None = None
) -> Tensor:
    """Return `x - alpha * y`."""
    return ops.subtract(x, _times(y, alpha))


def toward_zero(x: Tensor) -> Tensor:
    """Drop the fractions of floats."""
    return ops.where(x < 0, ops.ceil(x), ops.floor(x))


@api
def divide(
    x: Any,
    y: Any,
    name: str | None = None,
    *,
    rounding_mode: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return `x / y`, rounded to a whole number if `rounding_mode` is "floor" or "trunc"."""
    if rounding_mode is None:
        return ops.divide(x, y)
    one_of(rounding_mode, ("floor", "trunc"), "rounding_mode")
    x, y = ops.promoted(x, y)
    if rounding_mode == "floor":
        return ops.floor_divide(x, y)
    if x.dtype.is_inexact:
        return toward_zero(x / y)
    return x // y + ops.cast(((x < 0) != (y < 0)) & (x % y != 0), x.dtype)


@api
def true_divide(input: Any, other: Any, *, out: Tensor | None = None) -> Tensor:
    """Return `input / other`."""
    return ops.divide(input, other)


@spelled(exponent="y")
def pow(x: Any, y: Any, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return `x ** y`. Unlike the operator, it keeps integers when `y` is a Python float."""
    result = ops.power(x, y)
    return ops.cast(result, x.dtype) if isinstance(y, float) and isinstance(x, Tensor) else result


def _ignoring_nan(keeps_first: Any) -> Any:
    return lambda x, y: ops.where(keeps_first(x, y) | ops.not_equal(y, y), x, y)


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    x, y = ops.promoted(x, y)
    return ops.sqrt(x * x + y * y)


def _heaviside(x: Tensor, y: Tensor) -> Tensor:
    x, y = ops.promoted(x, y)
    # Through `sign`, x gets a gradient of zeros rather than none.
    return ops.where(x == 0, y, ops.where(x > 0, ops.sign(x), 0))


def _ldexp(x: Tensor, y: Tensor) -> Tensor:
    dtype = ops.result_dtype(x, y, 1.0)
    return ops.as_tensor(x, dtype) * 2 ** ops.as_tensor(y, dtype)


multiply = binary("multiply", ops.multiply, "Return `x * y`.")
floor_divide = binary("floor_divide", ops.floor_divide, "Return `x // y`, rounding down.")
remainder = binary("remainder", ops.remainder, "Return `x % y`, which has the sign of `y`.")
maximum = binary("maximum", ops.maximum, "Return the larger of each pair; NaN wins.")
minimum = binary("minimum", ops.minimum, "Return the smaller of each pair; NaN wins.")
fmax = binary("fmax", _ignoring_nan(ops.greater_equal), "`maximum` in which NaN loses.", out=False)
fmin = binary("fmin", _ignoring_nan(ops.less_equal), "`minimum` in which NaN loses.", out=False)
hypot = binary("hypot", _hypot, "Return `sqrt(x * x + y * y)`.", out=False)
heaviside = binary("heaviside", _heaviside, "Return 0, `y` or 1 by the sign of `x`.", out=False)
ldexp = binary("ldexp", _ldexp, "Return `x * 2 ** y`.", out=False)
sub, mul, div = subtract, multiply, divide
mod = floor_mod = remainder


def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """Add up a list of tensors."""
    first, *rest = [inputs] if isinstance(inputs, Tensor) else inputs
    return functools.reduce(ops.add, rest, first) if rest else ops.copy(first)


_ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: ops.where(x > 0, x, 0),
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
}


@fusible(3)
def _affine(x: Tensor, scale: float, bias: float) -> Tensor:
    return ops.add(ops.multiply(x, scale), bias)


@api
def scale(
    x: Tensor,
    scale: Any = 1.0,
    bias: Any = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `scale * x + bias`, or `scale * (x + bias)`, in the dtype of `x`."""
    one_of(act, _ACTIVATIONS, "act")
    if type(scale) is type(bias) is float and bias_after_scale and x.dtype.is_floating_point:
        return _ACTIVATIONS[act](_affine(x, scale, bias) if bias else ops.multiply(x, scale))
    factor = ops.as_tensor(held_constant(scale), x.dtype)
    factor = ops.reshape(factor, ()) if factor.ndim else factor
    if symbolic.same(bias, 0):
        return _ACTIVATIONS[act](x * factor)
    shift = ops.as_tensor(bias, x.dtype)
    return _ACTIVATIONS[act](x * factor + shift if bias_after_scale else (x + shift) * factor)


def increment(x: Tensor, value: Any = 1.0, name: str | None = None) -> Tensor:
    """Add a number to a one-element tensor, in place."""
    message = f"expected a tensor of one element, but got the shape {show_shape(x.dims)}"
    check(math.prod(x.dims) == 1, message)
    return store(x, x + ops.as_tensor(value, x.dtype))


@api
def clip(
    x: Tensor,
    min: Any = None,
    max: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Limit `x` to a range, whose ends are numbers, tensors or None."""
    low, high = _limit(x, min), _limit(x, max)
    if low is None:
        return ops.copy(x) if high is None else ops.clip(x, extreme_of(x.dtype, -1), high)
    if isinstance(low, (int, float)) and isinstance(high, (int, float)):
        check(low <= high, "min cannot be greater than max")
    return ops.clip(x, low, extreme_of(x.dtype, 1) if high is None else high)


def _limit(x: Tensor, bound: Any) -> Any:
    if type(bound) in (int, float):
        return bound
    if isinstance(bound, Tensor):
        # Paddle reads a bound of one element as a number, and takes no other.
        if symbolic.same_shape(bound.dims, (1,)) or not bound.ndim:
            bound = ops.reshape(held_constant(bound), ())
        return ops.cast(bound, x.dtype)
    return ops.as_number(bound)


def extreme_of(dtype: DType, side: int) -> Any:
    """Return the largest number of a dtype, or with a negative `side` the smallest."""
    if not dtype.is_integer:
        return side * float("inf")
    limits = np.iinfo(dtype.numpy)
    return limits.max if side > 0 else limits.min


clamp = clip


@spelled(end="y")
def lerp(x: Tensor, y: Tensor, weight: Any, name: str | None = None) -> Tensor:
    """Return `x + weight * (y - x)`."""
    return x + (y - x) * weight
