"""Transcendental functions of float32 vectors, as minimax polynomials.

`ULPS` states each one's largest error. Other dtypes and functions go to the C library.
"""

import math
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.native.code.loops import F32, I32, Expr, Kernel

ULPS = {"exp": 2, "expm1": 4, "log": 2, "log1p": 4, "tanh": 3, "sigmoid": 4, "erf": 3}

# Highest power first. In turn: (e**r - 1 - r) / r**2 for |r| <= log(2) / 2; (2**r - 1) / r for
# |r| <= 1/2; (log(1 + f) - f + f**2 / 2) / f**3 for 1 + f within a factor sqrt(2) of 1.
_EXP = (0.00138144667, 0.00836878058, 0.0416683942, 0.166665201, 0.499999934)
_EXP2 = (0.00132647269, 0.00967151291, 0.0555073375, 0.240222421, 0.693146978)
_LOG = (-0.0763449312, 0.127615815, -0.131601858, 0.142017577, -0.16623357, 0.200012269)
_LOG_REST = (-0.25000821, 0.333333317)
# In powers of x**2: (tanh(x) / x - 1) / x**2 up to 5/8, and erf(x) / x - 1 up to 1.
_TANH = (-0.00571704138, 0.020650584, -0.0537434971, 0.133314913, -0.333332839)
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
    size, square = k.function("fabs", x), x * x
    near = k.fma(_polynomial(k, square, _TANH) * square, size, size)
    far = 1 - 2 / _one_plus_exp(k, size.at_most(10.0) * 2)
    return _with_sign_of((size < 0.625).where(near, far), x)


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
