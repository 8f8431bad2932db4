"""Substitutes for the ops that read the bits of a number, which no file format can do."""

import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.ops.transcendental import imaginary_part, make_complex, real_part
from sampan.runtime.tensor import Tensor

BITS_OF_NAN = "a saved model cannot view a NaN as another dtype, since it cannot read its bits"
_FLOATS = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)


def _is_negative(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return abs(x) * (1 - 2 * ops.cast(_is_negative(y), x.dtype))


def _binary_exponent(x: Tensor) -> Tensor:
    size = abs(ops.cast(x, dtypes.float64))
    # The logarithm may round across a whole number, so it only finds the nearest power.
    nearest = ops.floor(ops.log(size) / math.log(2) + 0.5)
    exponent = nearest + ops.cast(size >= 2**nearest, dtypes.float64)
    return ops.cast(ops.where((size > 0) & (size < math.inf), exponent, 0), x.dtype)


def _powers(dtype: DType) -> Tensor:
    """Return the power of two that each value of the exponent's field stands for."""
    info = ml_dtypes.finfo(dtype.numpy)
    exponents = np.array([info.minexp, *range(info.minexp, info.maxexp)])
    return ops.constant(np.append(np.ldexp(1.0, exponents), math.inf))


def _bits(x: Tensor) -> Tensor:
    """Return an int64 whose lowest bits are those of each element."""
    if not x.dtype.is_inexact:
        return ops.cast(x, dtypes.int64)
    info, wide = ml_dtypes.finfo(x.dtype.numpy), ops.cast(x, dtypes.float64)
    symbolic.require(ops.item(~ops.reduce_any(ops.not_equal(wide, wide))), ValueError(BITS_OF_NAN))
    size, top = abs(wide), 2**info.nexp - 1
    normal = ops.cast(_binary_exponent(size), dtypes.int64) - info.minexp
    field = ops.where(size < float(info.smallest_normal), 1, normal)
    field = ops.where(size < math.inf, field, top)
    # The leading 1 of a normal number makes up for what is taken from its field.
    digits = ops.where(size < math.inf, size / _powers(x.dtype)[field], 1) * 2.0**info.nmant
    sign = ops.cast(_is_negative(wide), dtypes.int64) * -(2 ** (info.bits - 1))
    return (field - 1) * 2**info.nmant + ops.cast(digits, dtypes.int64) + sign


def _field(bits: Tensor, start: int, width: int) -> Tensor:
    # Paddle 2 divides through a double, so the quotient has to be small.
    mask = np.array((2**width - 1) << start, np.uint64).astype(np.int64)
    return (bits & ops.constant(mask)) // 2**start


def _from_bits(bits: Tensor, dtype: DType) -> Tensor:
    if not dtype.is_inexact:
        return ops.cast(_field(bits, 0, 8) if dtype is dtypes.bool_ else bits, dtype)
    info = ml_dtypes.finfo(dtype.numpy)
    field, fraction = _field(bits, info.nmant, info.nexp), _field(bits, 0, info.nmant)
    digits = ops.cast(fraction + ops.minimum(field, 1) * 2**info.nmant, dtypes.float64)
    size = digits / 2.0**info.nmant * _powers(dtype)[field]
    size = ops.where((field == 2**info.nexp - 1) & (fraction > 0), math.nan, size)
    negative = ops.not_equal(_field(bits, info.bits - 2, 2) & 2, 0)
    return ops.cast(size * (1 - 2 * ops.cast(negative, dtypes.float64)), dtype)


def _bitcast(x: Tensor, dtype: DType) -> Tensor | None:
    if any(one.is_floating_point and one not in _FLOATS for one in (x.dtype, dtype)):
        return None
    old, new = x.dtype.itemsize, dtype.itemsize
    shape = x.dims if old == new else (*x.dims[:-1], x.dims[-1] * old // new)
    flat = ops.reshape(x, (math.prod(x.dims),))
    if x.dtype.is_complex:
        flat, old = ops.stack([real_part(flat), imaginary_part(flat)], 1).flatten(), old // 2
    part = dtypes.real_of(dtype) if dtype.is_complex else dtype
    bits, new = _bits(flat), part.itemsize
    if new < old:
        bits = ops.stack([_field(bits, at * 8, new * 8) for at in range(0, old, new)], 1).flatten()
    elif new > old:
        columns, bits = (
            ops.reshape(_field(bits, 0, old * 8), (-1, new // old)),
            ops.scalar(0, bits.dtype),
        )
        for place in range(new // old):
            bits = bits + columns[:, place] * 2 ** (place * old * 8)
    found = _from_bits(bits, part)
    return ops.reshape(make_complex(found[::2], found[1::2]) if dtype.is_complex else found, shape)


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "copysign": _copysign,
    "binary_exponent": _binary_exponent,
    "bitcast": _bitcast,
}
