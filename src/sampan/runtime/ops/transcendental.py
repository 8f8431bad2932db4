"""Elementwise functions that cannot be composed from the core ops without losing precision."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import Kind
from sampan.runtime.op import Array
from sampan.runtime.ops.conversion import as_float, promoted
from sampan.runtime.ops.creation import cast
from sampan.runtime.ops.elementwise import (
    REAL,
    Rule,
    binary,
    conjugate,
    elementwise,
    exp,
    log,
    sign,
    sqrt,
    unary,
    where,
)
from sampan.runtime.tensor import Tensor


def _smooth(name: str, kernel: Callable[..., Any], slope: Rule, **options: Any) -> Rule:
    return unary(name, kernel, lambda grad, out, x: grad * conjugate(slope(x)), **options)


expm1 = _smooth("expm1", np.expm1, exp)
log1p = _smooth("log1p", np.log1p, lambda x: 1 / (1 + x))
tan: Rule = _smooth("tan", np.tan, lambda x: 1 + tan(x) ** 2)
asin = _smooth("asin", np.arcsin, lambda x: 1 / sqrt(1 - x * x))
acos = _smooth("acos", np.arccos, lambda x: -1 / sqrt(1 - x * x))
atan = _smooth("atan", np.arctan, lambda x: 1 / (1 + x * x))
sinh: Rule = _smooth("sinh", np.sinh, lambda x: cosh(x))
cosh: Rule = _smooth("cosh", np.cosh, sinh)
asinh = _smooth("asinh", np.arcsinh, lambda x: 1 / sqrt(x * x + 1))
acosh = _smooth("acosh", np.arccosh, lambda x: 1 / (sqrt(x - 1) * sqrt(x + 1)))
atanh = _smooth("atanh", np.arctanh, lambda x: 1 / (1 - x * x))


def _from_scipy(name: str) -> Callable[..., Array]:
    def kernel(*arrays: Array) -> Array:
        function = getattr(importlib.import_module("scipy.special"), name)
        return np.asarray(
            function(*(a.astype("f8", casting="same_kind") for a in arrays)), arrays[0].dtype
        )

    return kernel


def _special(name: str, scipy_name: str, slope: Rule) -> Rule:
    return _smooth(name, _from_scipy(scipy_name), slope, kinds=REAL)


def _i1e_slope(x: Tensor) -> Tensor:
    safe = where(x == 0, 1, x)
    return where(x == 0, 0.5, i0e(x) - i1e(x) * (sign(x) + 1 / safe))


lgamma = _special("lgamma", "gammaln", lambda x: polygamma(x, 0))
erfinv: Rule = _special("erfinv", "erfinv", lambda x: exp(erfinv(x) ** 2) * (math.pi**0.5 / 2))
i0e: Rule = _special("i0e", "i0e", lambda x: i1e(x) - sign(x) * i0e(x))
i1e: Rule = _special("i1e", "i1e", _i1e_slope)

_POLYGAMMA = elementwise(
    "polygamma",
    lambda x, order: _from_scipy("polygamma")(np.asarray(order, x.dtype), x),
    lambda grad, out, x, order: grad * polygamma(x, order + 1),
    kinds=REAL,
)


def polygamma(x: Tensor, order: int) -> Tensor:
    """Return derivative number `order + 1` of `lgamma`."""
    return apply(_POLYGAMMA, as_float(x), order=order)


def _of_floats(name: str, kernel: Callable[..., Any], *rules: Rule | None, **options: Any) -> Rule:
    op = elementwise(name, kernel, *rules, kinds=REAL, **options)
    return lambda x, y: apply(op, *map(as_float, promoted(x, y)))


atan2 = _of_floats(
    "atan2",
    np.arctan2,
    lambda grad, out, y, x: grad * x / (x * x + y * y),
    lambda grad, out, y, x: -grad * y / (x * x + y * y),
)
gammaincc = _of_floats(
    "gammaincc",
    _from_scipy("gammaincc"),
    None,
    lambda grad, out, a, x: -grad * exp((a - 1) * log(x) - x - lgamma(a)),
)
copysign: Rule = _of_floats(
    "copysign", np.copysign, lambda grad, out, x, y: grad * sign(x) * copysign(1, y)
)
nextafter = _of_floats("nextafter", np.nextafter)
gcd = binary("gcd", np.gcd, kinds=(Kind.INTEGER,))
binary_exponent = unary("binary_exponent", lambda x: np.frexp(x)[1].astype(x.dtype), kinds=REAL)


def _complex(real: Array, imaginary: Array) -> Array:
    dtype = dtypes.complex_of(dtypes.DTYPES[real.dtype]).numpy
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), dtype)
    result.real, result.imag = real.astype("f8", casting="same_kind"), imaginary
    return result


def real_part(x: Tensor) -> Tensor:
    """Return the real part. A real tensor is returned itself."""
    return cast(x, dtypes.real_of(x.dtype))


make_complex = _of_floats(
    "complex",
    _complex,
    lambda grad, *_: real_part(grad),
    lambda grad, *_: imaginary_part(grad),
    saves="",
    result=dtypes.complex_of,
)
imaginary_part: Rule = unary(
    "imaginary_part",
    lambda x: x.imag.copy(),
    lambda grad, *_: make_complex(0, grad),
    saves="",
    floats=False,
    result=dtypes.real_of,
)
