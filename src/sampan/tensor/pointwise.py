"""Functions of one element at a time."""

import math
from typing import Any

import ml_dtypes

from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.tensor import Tensor
from sampan.tensor.arithmetic import toward_zero
from sampan.tensor.spellings import api, unary


@fusible(3)
def _rsqrt(x: Tensor) -> Tensor:
    return ops.divide(1, ops.sqrt(x))


def _scaled(factor: float) -> Any:
    return lambda x: ops.as_float(x) * factor


def _logarithm(base: int) -> Any:
    # In float64, so that exact powers of the base give whole numbers in narrower dtypes.
    def logarithm(x: Tensor) -> Tensor:
        x = ops.as_float(x)
        wide = ops.cast(x, dtypes.promote(x.dtype, dtypes.float64))
        return ops.cast(ops.log(wide) / math.log(base), x.dtype)

    return logarithm


def _sinc(x: Tensor) -> Tensor:
    angle = ops.where(x == 0, 1, x) * math.pi
    return ops.where(x == 0, 1, ops.sin(angle) / angle)


def _fraction(x: Tensor) -> Tensor:
    return x - (toward_zero(x) if x.dtype.is_inexact else x)


def _direction(x: Tensor) -> Tensor:
    return x / ops.where(x == 0, 1, ops.absolute(x)) if x.dtype.is_complex else ops.sign(x)


abs = unary("abs", ops.absolute, "Return the magnitude.")
neg = unary("neg", ops.negative, "Return `-x`.", out=False)
negative = unary("negative", ops.negative, "Return `-x`.", out=False)
positive = unary("positive", lambda x: x, "Return `x` itself.", out=False)
sign = unary("sign", ops.sign, "Return -1, 0 or 1; for a complex number, its direction.")
sgn = unary("sgn", _direction, "`sign`, with a gradient for complex numbers.", out=False)
floor = unary("floor", ops.floor, "Round down.")
ceil = unary("ceil", ops.ceil, "Round up.")
frac = unary("frac", _fraction, "Return what `trunc` drops.")
exp = unary("exp", ops.exp, "Return e to the power of `x`.")
log = unary("log", ops.log, "Return the natural logarithm.")
log2 = unary("log2", _logarithm(2), "Return the logarithm to base 2.")
log10 = unary("log10", _logarithm(10), "Return the logarithm to base 10.")
sqrt = unary("sqrt", ops.sqrt, "Return the square root.")
rsqrt = unary("rsqrt", _rsqrt, "Return `1 / sqrt(x)`.")
square = unary("square", lambda x: ops.multiply(x, x), "Return `x * x`.", out=False)
reciprocal = unary("reciprocal", lambda x: ops.divide(1, x), "Return `1 / x`.", out=False)
sin = unary("sin", ops.sin, "Return the sine.")
cos = unary("cos", ops.cos, "Return the cosine.")
tanh = unary("tanh", ops.tanh, "Return the hyperbolic tangent.")
sigmoid = unary("sigmoid", ops.sigmoid, "Return `1 / (1 + exp(-x))`.")
erf = unary("erf", ops.erf, "Return the error function.", out=False)
sinc = unary("sinc", _sinc, "Return `sin(pi * x) / (pi * x)`, and 1 at 0.", out=False)
deg2rad = unary("deg2rad", _scaled(math.pi / 180), "Convert degrees to radians.", out=False)
rad2deg = unary("rad2deg", _scaled(180 / math.pi), "Convert radians to degrees.", out=False)


@api
def trunc(input: Tensor, name: str | None = None) -> Tensor:
    """Round toward zero."""
    return toward_zero(input) if input.dtype.is_inexact else ops.copy(input)


@api
def round(
    x: Tensor, decimals: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Round to `decimals` places; a half goes to the even neighbour."""
    if not x.dtype.is_inexact:
        return ops.copy(x)
    if decimals < 0:
        return ops.round_even(x / 10**-decimals) * 10**-decimals
    return ops.round_even(x * 10**decimals) / 10**decimals if decimals else ops.round_even(x)


def stanh(
    x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Tensor:
    """Return `scale_b * tanh(scale_a * x)`."""
    return ops.tanh(x * scale_a) * scale_b


@api
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """Return `log(x / (1 - x))`, after limiting `x` to [eps, 1 - eps] if `eps` is given."""
    x = ops.clip(x, eps, 1 - eps) if eps else x
    return ops.log(x / (1 - x))


@api
def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Tensor:
    """Replace NaN and the infinities; the latter by default with the largest finite numbers."""
    if not x.dtype.is_inexact:
        return ops.copy(x)
    largest = float(ml_dtypes.finfo(x.dtype.numpy).max)
    result = ops.where(x == math.inf, largest if posinf is None else posinf, x)
    result = ops.where(x == -math.inf, -largest if neginf is None else neginf, result)
    return ops.where(x != x, nan, result)
