"""Comparisons, tests of elements, and logical and bitwise operations."""

import math
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import Function, api, binary, named, unary

equal = binary("equal", ops.equal, "Return `x == y`.")
not_equal = binary("not_equal", ops.not_equal, "Return `x != y`.")
less_than = binary("less_than", ops.less, "Return `x < y`.")
less_equal = binary("less_equal", ops.less_equal, "Return `x <= y`.")
greater_than = binary("greater_than", ops.greater, "Return `x > y`.")
greater_equal = binary("greater_equal", ops.greater_equal, "Return `x >= y`.")
eq, ne, le, ge = equal, not_equal, less_equal, greater_equal
lt = less = less_than
gt = greater = greater_than


def _truth(x: Any) -> Tensor:
    return ops.as_tensor(x, dtypes.bool_)


logical_and = binary("logical_and", lambda x, y: _truth(x) & _truth(y), "Whether both are true.")
logical_or = binary("logical_or", lambda x, y: _truth(x) | _truth(y), "Whether either is true.")
logical_xor = binary("logical_xor", lambda x, y: _truth(x) ^ _truth(y), "Whether just one is true.")
logical_not = unary("logical_not", lambda x: ~_truth(x), "Whether `x` is zero.")


def _bitwise(name: str, compute: Function, sign: str) -> Function:
    def function(x: Any, y: Any, out: Tensor | None = None, name: str | None = None) -> Tensor:
        return compute(x, y)

    return api(named(function, name, __name__, f"Return `x {sign} y`."))


bitwise_and = _bitwise("bitwise_and", ops.bitwise_and, "&")
bitwise_or = _bitwise("bitwise_or", ops.bitwise_or, "|")
bitwise_xor = _bitwise("bitwise_xor", ops.bitwise_xor, "^")


@api
def bitwise_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """Return `~x`."""
    return ops.bitwise_not(x)


bitwise_invert = bitwise_not


@api
def bitwise_left_shift(
    x: Tensor,
    y: Any,
    is_arithmetic: bool = True,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `x << y`, which is the same as an arithmetic and as a logical shift."""
    return ops.left_shift(x, y)


@api
def bitwise_right_shift(
    x: Tensor,
    y: Any,
    is_arithmetic: bool = True,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `x >> y`, filling with the sign bit, or with zeros unless `is_arithmetic`."""
    x, y = ops.promoted(x, y)
    if is_arithmetic or x.dtype.numpy.kind == "u":
        return ops.right_shift(x, y)
    if x.dtype.itemsize < 4:
        # Paddle lacks kernels for narrow integers that a saved model would need below.
        unsigned = ops.cast(x, dtypes.int32) & (2 ** (8 * x.dtype.itemsize) - 1)
        return ops.cast(ops.right_shift(unsigned, ops.cast(y, dtypes.int32)), x.dtype)
    # One step clears the sign bit, after which both kinds of shift agree.
    halved = ops.right_shift(x, 1) & (2 ** (8 * x.dtype.itemsize - 1) - 1)
    return ops.where(y == 0, x, ops.right_shift(halved, y - 1))


def _infinite(x: Tensor) -> Tensor:
    return ops.equal(ops.absolute(ops.as_float(x)), math.inf)


def _finite(x: Tensor) -> Tensor:
    return ops.less(ops.absolute(ops.as_float(x)), math.inf)


isnan = unary("isnan", lambda x: ops.not_equal(x, x), "Whether `x` is NaN.", out=False)
isinf = unary("isinf", _infinite, "Whether `x` is infinite.", out=False)
isfinite = unary("isfinite", _finite, "Whether `x` is neither infinite nor NaN.", out=False)
isposinf = unary("isposinf", lambda x: x == math.inf, "Whether `x` is +infinity.", out=False)
isneginf = unary("isneginf", lambda x: x == -math.inf, "Whether `x` is -infinity.", out=False)


@api
def isclose(
    x: Tensor,
    y: Tensor,
    rtol: Any = 1e-05,
    atol: Any = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `abs(x - y) <= atol + rtol * abs(y)`, element by element."""
    wide = dtypes.promote(ops.result_dtype(x, y), dtypes.float64)
    x, y = ops.as_tensor(x, wide), ops.as_tensor(y, wide)
    close = (x == y) | ((abs(x - y) <= abs(y) * rtol + atol) & _finite(y))
    return close | ((x != x) & (y != y)) if equal_nan else close


@api
def allclose(
    x: Tensor,
    y: Tensor,
    rtol: Any = 1e-05,
    atol: Any = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return ops.reduce_all(isclose(x, y, rtol, atol, equal_nan))


@api
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether two tensors have the same shape and elements."""
    if x.ndim != y.ndim or any(map(symbolic.differ, x.dims, y.dims)):
        return ops.scalar(False, dtypes.bool_)
    common = tuple(slice(symbolic.minimum(*sizes)) for sizes in zip(x.dims, y.dims, strict=True))
    return ops.reduce_all(ops.index(x, common) == ops.index(y, common)) & (x.shape == y.shape)
