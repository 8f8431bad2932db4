"""Trigonometric, gamma and Bessel functions, number theory, and the parts of a float."""

import math

from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.ops import activation, transcendental
from sampan.runtime.tensor import Tensor
from sampan.tensor.arithmetic import add_n
from sampan.tensor.shaping import along
from sampan.tensor.spellings import Function, api, binary, spelled, unary


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    x, y = ops.promoted(x, y)
    # Equal infinities have no difference.
    gap = ops.where(x == y, 0, x - y)
    return ops.maximum(x, y) + transcendental.log1p(ops.exp(-abs(gap)))


def _lcm(x: Tensor, y: Tensor) -> Tensor:
    return abs(x // ops.maximum(transcendental.gcd(x, y), 1) * y)


def _unscaled(scaled: Function) -> Function:
    return lambda x: scaled(x) * ops.exp(abs(x))


def _atan2(x: Tensor, y: Tensor) -> Tensor:
    x, y = ops.promoted(x, y)
    return transcendental.atan2(x if x.dtype.is_inexact else ops.cast(x, dtypes.float64), y)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return ops.cast(transcendental.copysign(x, y), x.dtype)


tan = unary("tan", transcendental.tan, "Return the tangent.", out=False)
asin = unary("asin", transcendental.asin, "Return the inverse sine.", out=False)
acos = unary("acos", transcendental.acos, "Return the inverse cosine.")
atan = unary("atan", transcendental.atan, "Return the inverse tangent.", out=False)
sinh = unary("sinh", transcendental.sinh, "Return the hyperbolic sine.")
cosh = unary("cosh", transcendental.cosh, "Return the hyperbolic cosine.")
asinh = unary("asinh", transcendental.asinh, "Return the inverse of `sinh`.", out=False)
acosh = unary("acosh", transcendental.acosh, "Return the inverse of `cosh`.")
atanh = unary("atanh", transcendental.atanh, "Return the inverse of `tanh`.")
expm1 = unary("expm1", transcendental.expm1, "Return `exp(x) - 1`, precise near 0.")
log1p = unary("log1p", transcendental.log1p, "Return `log(1 + x)`, precise near 0.")
erfinv = unary("erfinv", transcendental.erfinv, "Return the inverse of `erf`.", out=False)
lgamma = unary("lgamma", transcendental.lgamma, "Return `log(abs(gamma(x)))`.", out=False)
gammaln = unary("gammaln", transcendental.lgamma, "Another name for `lgamma`.", out=False)
digamma = unary("digamma", lambda x: polygamma(x, 0), "Return the slope of `lgamma`.", out=False)
i0 = unary("i0", _unscaled(transcendental.i0e), "The modified Bessel function I0.", out=False)
i1 = unary("i1", _unscaled(transcendental.i1e), "The modified Bessel function I1.", out=False)
i0e = unary("i0e", transcendental.i0e, "Return `i0(x) * exp(-abs(x))`.", out=False)
i1e = unary("i1e", transcendental.i1e, "Return `i1(x) * exp(-abs(x))`.", out=False)
signbit = unary(
    "signbit",
    lambda x: transcendental.copysign(1, x) < 0,
    "Whether the sign bit is set, as in -0.0.",
    out=False,
)

atan2 = binary("atan2", _atan2, "Return the angle whose tangent is `x / y`.", out=False)
logaddexp = binary("logaddexp", _logaddexp, "Return `log(exp(x) + exp(y))`.", out=False)
copysign = binary("copysign", _copysign, "Return `x` with the sign of `y`.", out=False)
nextafter = binary(
    "nextafter", transcendental.nextafter, "Return the float next to `x` toward `y`.", out=False
)
gcd = binary("gcd", transcendental.gcd, "Return the greatest common divisor.", out=False)
lcm = binary("lcm", _lcm, "Return the least common multiple.", out=False)
gammaincc = binary(
    "gammaincc",
    transcendental.gammaincc,
    "The regularised upper incomplete gamma function.",
    out=False,
)
gammainc = binary(
    "gammainc", lambda x, y: 1 - gammaincc(x, y), "Return `1 - gammaincc(x, y)`.", out=False
)


def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Return the n-th derivative of `digamma`."""
    if not isinstance(n, int) or n < 0:
        raise invalid(ValueError, f"n must be an integer of at least 0, but got {n!r}")
    return transcendental.polygamma(x, n)


def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """Return the logarithm of the gamma function of `p` dimensions."""
    return add_n([lgamma(x - j / 2) for j in range(int(p))]) + p * (p - 1) / 4 * math.log(math.pi)


@api
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Return a mantissa of magnitude in [0.5, 1) and an exponent of 2, both as floats."""
    exponent = transcendental.binary_exponent(x)
    # In two steps, since 2 ** exponent itself may overflow.
    half = ops.floor(exponent / 2)
    return x / 2**half / 2 ** (exponent - half), exponent


@spelled(x="input", axis="dim")
def softmax(
    input: Tensor,
    dim: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """PyTorch's `softmax`, whose default axis is 0 for 0, 1 or 3 axes and 1 otherwise."""
    x = input if dtype is None else ops.cast(input, dtypes.as_dtype(dtype))
    rows, axis = along(x, int(x.ndim not in (0, 1, 3)) if dim is None else dim)
    return ops.with_shape(activation.softmax(rows, axis), x.dims)
