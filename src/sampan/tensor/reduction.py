"""Sums, products, extremes and truth along axes."""

import math
from typing import Any

from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api


def summable(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    """Convert to `dtype` if it is given; otherwise widen integers and booleans to int64."""
    if dtype is not None:
        return ops.cast(x, dtypes.as_dtype(dtype))
    return x if x.dtype.is_inexact else ops.cast(x, dtypes.int64)


@api
def sum(
    x: Tensor,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Add the elements along some axes, or all of them. bool and int32 give int64."""
    if isinstance(dtype, bool):  # PyTorch's order: sum(x, dim, keepdim)
        dtype, keepdim = None, dtype
    if dtype is not None or x.dtype.label in ("bool", "int32"):
        x = summable(x, dtype)
    return ops.reduce_sum(x, axis, keepdim)


@api
def nansum(
    x: Tensor,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """`sum` in which NaN counts as 0."""
    return sum(ops.where(x != x, 0, x), axis, dtype, keepdim)


@api
def mean(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Average along some axes, or all of them. The mean of integers is truncated."""
    x = x if dtype is None else ops.cast(x, dtypes.as_dtype(dtype))
    if x.dtype.is_inexact:
        return ops.reduce_mean(x, axis, keepdim)
    return ops.cast(ops.reduce_mean(ops.cast(x, dtypes.float64), axis, keepdim), x.dtype)


@api
def nanmean(x: Tensor, axis: Any = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """`mean` of the elements that are not NaN."""
    return nansum(x, axis, None, keepdim) / count_nonzero(x == x, axis, keepdim)


@api
def prod(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Multiply the elements along some axes, or all of them."""
    return ops.reduce_product(x if dtype is None else x.astype(dtype), axis, keepdim)


def max(x: Tensor, axis: Any = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Return the largest elements."""
    return ops.reduce_max(x, axis, keepdim)


def min(x: Tensor, axis: Any = None, keepdim: bool = False, name: str | None = None) -> Tensor:
    """Return the smallest elements."""
    return ops.reduce_min(x, axis, keepdim)


@api
def amax(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return the largest elements. Those that tie share the gradient."""
    return ops.reduce_max(x, axis, keepdim)


@api
def amin(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return the smallest elements. Those that tie share the gradient."""
    return ops.reduce_min(x, axis, keepdim)


@api
@fusible(20)
def all(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether no element is zero."""
    return ops.reduce_all(x, axis, keepdim)


@api
@fusible(15)
def any(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether some element is not zero."""
    return ops.reduce_any(x, axis, keepdim)


@api
def count_nonzero(
    x: Tensor, axis: Any = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """Count the elements that are not zero."""
    return ops.reduce_sum(ops.cast(ops.cast(x, dtypes.bool_), dtypes.int64), axis, keepdim)


def finite_peak(x: Tensor, axis: Any) -> Tensor:
    """Return what to subtract before `exp` so that it cannot overflow, keeping the axes."""
    with no_grad():
        peak = ops.reduce_max(x, axis, True)
        return ops.where(abs(peak) < math.inf, peak, 0)


@api
@fusible(50)
def logsumexp(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return `log(sum(exp(x)))` without overflow."""
    x = ops.as_float(x)
    peak = finite_peak(x, axis)
    result = ops.log(ops.reduce_sum(ops.exp(x - peak), axis, True)) + peak
    return result if keepdim else ops.drop_dims(result, *ops.normalize_axes(axis, x.ndim))


def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """Sum over the axes along which `target` broadcasts to `x`."""
    return ops.copy(ops.sum_to(summable(x, None), target.dims))
