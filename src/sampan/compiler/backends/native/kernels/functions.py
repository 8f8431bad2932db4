"""Transcendental functions of float32 vectors, as minimax polynomials.

`ULPS` states each one's largest error. As in eager code, a `sigmoid` that would be subnormal may be
0. Other dtypes and functions go to the C library.
"""

import math
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.native.code.loops import F32, F64, I32, I64, Expr, Kernel

ULPS = {"exp": 2, "expm1": 4, "log": 2, "log1p": 4, "tanh": 3, "sigmoid": 4, "erf": 3}
SINE_ULPS, POWER_ULPS = 2, 1

# Highest power first. In turn: (e**r - 1 - r) / r**2 for |r| <= log(2) / 2; (2**r - 1) / r for
# |r| <= 1/2; (log(1 + f) - f + f**2 / 2) / f**3 for 1 + f within a factor sqrt(2) of 1.
_EXP = (0.00138144667, 0.00836878058, 0.0416683942, 0.166665201, 0.499999934)
_EXP2 = (0.00132647269, 0.00967151291, 0.0555073375, 0.240222421, 0.693146978)
_LOG = (-0.0763449312, 0.127615815, -0.131601858, 0.142017577, -0.16623357, 0.200012269)
_LOG_REST = (-0.25000821, 0.333333317)
# In powers of x**2: erf(x) / x - 1 up to 1.
_ERF = (7.88903814e-05, -0.000802081495, 0.00518953206, -0.0268544426, 0.112836001)
_ERF_REST = (-0.376126271, 0.128379166)
# log2(erfc(x)) from 1 to 4, and log2(erfc(x / sqrt(2))) / x up to 5.8. Past those, erf is 1.
_ERFC = (0.000267727134, -0.00424096115, 0.0314584419, -0.148651538, -0.920764977, -1.6259751)
_ERFC_REST = (-0.000510302766,)
_TAIL = (8.85839895e-06, -5.76969755e-05, -0.000406980356, 0.00736312524, -0.0526666069)
_TAIL_REST = (-0.459164323, -1.15110884)

# The first part has few digits, so that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds a float to a whole number, which then stands in its lowest bits.
_ROUNDER = 1.5 * 2**23
_SIGN = -(2**31)

# Taylor's series. In powers of r**2: (sin(r) / r - 1) / r**2, (cos(r) - 1) / r**2, and
# 2 * atanh(r) / r. In powers of r: e**r.
_SIN = tuple((-1) ** (n // 2) / math.factorial(n) for n in (9, 7, 5, 3))
_COS = tuple((-1) ** (n // 2) / math.factorial(n) for n in (10, 8, 6, 4, 2))
_WIDE_LOG = tuple(2 / n for n in range(13, 0, -2))
_WIDE_EXP = tuple(1 / math.factorial(n) for n in range(8, -1, -1))
_WIDE_ROUNDER = 1.5 * 2**52
# A right angle in two parts. The first has 33 digits, so its multiples up to _MAX_ANGLE are exact.
_RIGHT_HIGH = math.floor(math.pi * 2**31) / 2**32
_RIGHT_LOW = (math.pi / 2 - _RIGHT_HIGH) + math.cos(math.pi / 2)
_MAX_ANGLE = 2.0**20


def _polynomial(k: Kernel, x: Expr, coefficients: Sequence[float]) -> Expr:
    total: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        total = k.fma(total, x, coefficient)
    return total  # type: ignore[no-any-return]


def _power_of_two(exponent: Expr) -> Expr:
    """Return 2 to a biased exponent, which is in the lowest nine bits of an integer."""
    return (exponent << 23).bits_as(F32)  # type: ignore[no-any-return]


def _with_sign_of(positive: Expr, x: Expr) -> Expr:
    return (positive.bits_as(I32) | x.bits_as(I32) & _SIGN).bits_as(F32)  # type: ignore[no-any-return]


def _reduced(k: Kernel, x: Expr, bias: int) -> tuple[Expr, Expr]:
    """Return e**r - 1, and bits that end in n + bias, for x = n * log(2) + r."""
    rounded = k.fma(x, 1 / math.log(2), _ROUNDER + bias)
    whole = rounded - (_ROUNDER + bias)
    r = k.fma(whole, -_LN2_LOW, k.fma(whole, -_LN2_HIGH, x))
    return k.fma(_polynomial(k, r, _EXP), r * r, r), rounded.bits_as(I32)


def exp(k: Kernel, x: Expr) -> Expr:
    # What comes out as 0 is not computed, since underflow is slow on some processors.
    vanishes = x < -104.0
    rest, bits = _reduced(k, vanishes.where(0, x.at_most(89.0)), 254)
    # In two halves, the scale is in range also where the result is subnormal or infinite.
    half = bits >> 1
    return vanishes.where(0, (rest + 1) * _power_of_two(half) * _power_of_two(bits - half))


def _one_plus_exp(k: Kernel, x: Expr) -> Expr:
    rest, bits = _reduced(k, x.at_least(-30.0).at_most(89.0), 126)
    return k.fma(k.fma(rest, 2, 2), _power_of_two(bits), 1)


def _one_minus_exp2(k: Kernel, x: Expr) -> Expr:
    """Return 1 - 2**x for an x from -126 to 0."""
    rounded = x + (_ROUNDER + 127)
    r = x - (rounded - (_ROUNDER + 127))
    return k.fma(-_polynomial(k, r, (*_EXP2, 1.0)), _power_of_two(rounded.bits_as(I32)), 1)


def expm1(k: Kernel, x: Expr) -> Expr:
    rest, bits = _reduced(k, x.at_least(-30.0).at_most(89.0), 126)
    half = _power_of_two(bits)
    return (k.function("fabs", x) < 2.0**-25).where(x, k.fma(rest, half, half - 0.5) * 2)


def sigmoid(k: Kernel, x: Expr) -> Expr:
    return 1 / _one_plus_exp(k, -x)  # type: ignore[no-any-return]


def log(k: Kernel, x: Expr) -> Expr:
    subnormal = x < 2.0**-126
    # The offset is the bits of sqrt(1/2), so the exponent steps up where the mantissa is sqrt(2).
    shifted = subnormal.where(x * 2.0**23, x).bits_as(I32) - 0x3F3504F3
    exponent = (shifted >> 23).to(F32) - subnormal.where(k.literal(23, F32), 0)
    f = ((shifted & 0x7FFFFF) + 0x3F3504F3).bits_as(F32) - 1
    rest = k.fma(_polynomial(k, f, (*_LOG, *_LOG_REST, -0.5)), f * f, exponent * _LN2_LOW)
    special = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(k.fma(exponent, _LN2_HIGH, f + rest), special)


def log1p(k: Kernel, x: Expr) -> Expr:
    # The quotient makes up for the rounding of the sum.
    total = x + 1
    return (total.equals(1) | x.equals(math.inf)).where(x, log(k, total) * (x / (total - 1)))


def tanh(k: Kernel, x: Expr) -> Expr:
    """It is e / (e + 2) for e = expm1(2x). The larger x is, the less an error in e counts."""
    size = k.function("fabs", x).at_most(10.0)
    rounded = k.fma(size, 2 / math.log(2), _ROUNDER + 127)
    half = k.fma(rounded - (_ROUNDER + 127), -math.log(2) / 2, size)
    doubled = [factor * 2 ** (len(_EXP) - n) for n, factor in enumerate(_EXP)]
    rest, scale = (
        k.fma(_polynomial(k, half, doubled), half * half, half),
        _power_of_two(rounded.bits_as(I32)),
    )
    e = k.fma(rest, scale, k.fma(scale, 0.5, -0.5))
    return _with_sign_of(e / (e + 1), x)


def erf(k: Kernel, x: Expr) -> Expr:
    size = k.function("fabs", x).at_most(4.0)
    near = k.fma(_polynomial(k, size * size, (*_ERF, *_ERF_REST)), size, size)
    far = _one_minus_exp2(k, _polynomial(k, size, (*_ERFC, *_ERFC_REST)))
    return _with_sign_of((size < 1).where(near, far), x)


def gelu(k: Kernel, x: Expr) -> Expr:
    """Only erf's absolute error counts here, so one polynomial does."""
    size = k.function("fabs", x).at_most(5.8)
    step = _with_sign_of(_one_minus_exp2(k, _polynomial(k, size, (*_TAIL, *_TAIL_REST)) * size), x)
    return k.fma(step, 0.5, 0.5) * x  # type: ignore[no-any-return]


def _or_library(k: Kernel, is_plain: Expr, result: Expr, name: str, *operands: Expr) -> Expr:
    """Have the C library compute the lanes that are not plain, if there are any."""
    chosen = k.variable(result)
    with k.when(k.any(~is_plain)):
        chosen.value = is_plain.where(result, k.function(name, *operands))
    return chosen.value


def _turned_sine(k: Kernel, x: Expr, right_angles: int, name: str) -> Expr:
    rounded = k.fma(x.to(F64), 2 / math.pi, _WIDE_ROUNDER)
    whole, quadrant = rounded - _WIDE_ROUNDER, rounded.bits_as(I64).to(I32) + right_angles
    r = k.fma(whole, -_RIGHT_LOW, k.fma(whole, -_RIGHT_HIGH, x.to(F64))).to(F32)
    square = r * r
    sine = x.equals(0).where(x, k.fma(_polynomial(k, square, _SIN) * square, r, r))
    value = (quadrant & 1).equals(0).where(sine, _polynomial(k, square, (*_COS, 1.0)))
    result = (value.bits_as(I32) ^ quadrant << 30 & _SIGN).bits_as(F32)
    return _or_library(k, k.function("fabs", x) < _MAX_ANGLE, result, name, x)


def sin(k: Kernel, x: Expr) -> Expr:
    return _turned_sine(k, x, 0, "sin")


def cos(k: Kernel, x: Expr) -> Expr:
    return _turned_sine(k, x, 1, "cos")


def power(k: Kernel, x: Expr, y: Expr) -> Expr:
    """It is e**(y * log(x)) in float64, since the exponent magnifies the logarithm's error."""
    x, y = k.alike(x, y)
    size = k.function("fabs", x)
    subnormal = size < 2.0**-126
    shifted = subnormal.where(size * 2.0**23, size).bits_as(I32) - 0x3F3504F3
    exponent = (shifted >> 23) - subnormal.where(k.literal(23, I32), 0)
    mantissa = ((shifted & 0x7FFFFF) + 0x3F3504F3).bits_as(F32).to(F64)
    s = (mantissa - 1) / (mantissa + 1)
    logarithm = k.fma(exponent.to(F64), math.log(2), _polynomial(k, s * s, _WIDE_LOG) * s)
    t = (size.equals(0).where(-1e100, logarithm) * y.to(F64)).at_least(-110.0).at_most(110.0)
    rounded = k.fma(t, 1 / math.log(2), _WIDE_ROUNDER + 1023)
    r = k.fma(rounded - (_WIDE_ROUNDER + 1023), -math.log(2), t)
    positive = (_polynomial(k, r, _WIDE_EXP) * (rounded.bits_as(I64) << 52).bits_as(F64)).to(F32)
    is_whole, is_even = (k.function("floor", z).equals(z) for z in (y, y * 0.5))
    result = (is_whole & ~is_even).where(_with_sign_of(positive, x), positive)
    result = ((x < 0) & ~is_whole).where(math.nan, result)
    is_finite = (size < math.inf) & (k.function("fabs", y) < math.inf)
    return _or_library(k, is_finite, result, "pow", x, y)
