"""Running sums, products and extremes; differences and integrals."""

from typing import Any

from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.ops import accumulation
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor.reduction import summable
from sampan.tensor.search import ValuesAndIndices
from sampan.tensor.shaping import along
from sampan.tensor.spellings import Function, api, spelled


def _scan(function: Function, x: Tensor, axis: Any) -> Tensor:
    result = function(*along(x, axis))
    return result if axis is None else ops.with_shape(result, x.dims)


@api
def cumsum(
    x: Tensor,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return the running sum along an axis, or along all elements in a row."""
    return _scan(ops.cumsum, summable(x, dtype), axis)


@spelled(axis="dim")
def cumprod(
    x: Tensor,
    dim: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the running product along an axis, or along all elements in a row."""
    return _scan(accumulation.cumprod, x if dtype is None else x.astype(dtype), dim)


@api
def logcumsumexp(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """Return `log(cumsum(exp(x)))` without overflow."""
    return _scan(accumulation.logcumsumexp, ops.as_float(summable(x, dtype)), axis)


def _record_places(keys: Tensor, axis: int) -> Tensor:
    """The last position so far at which the running maximum was reached."""
    positions = ops.expand_dims(ops.iota(keys.dims[axis]), *range(1, keys.ndim - axis))
    reached = (keys == accumulation.cummax(keys, axis)) | (keys != keys)
    return accumulation.cummax(ops.where(reached, positions, 0), axis)


def _running_extreme(
    x: Tensor, keys: Tensor, axis: int | None, dtype: DTypeLike
) -> ValuesAndIndices:
    places = _scan(_record_places, keys, axis)
    values = _scan(lambda rows, at: ops.take_along_axis(rows, along(places, at)[0], at), x, axis)
    return ValuesAndIndices(values, ops.cast(places, dtypes.as_dtype(dtype)))


@api
def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> ValuesAndIndices:
    """Return the running maximum, and the position where each was last seen."""
    return _running_extreme(x, x, axis, dtype)


@api
def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> ValuesAndIndices:
    """Return the running minimum, and the position where each was last seen."""
    return _running_extreme(x, -x if x.dtype.is_inexact else ~x, axis, dtype)


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    earlier = ops.slice_axis(x, axis, None, -1)
    return earlier, ops.with_shape(ops.slice_axis(x, axis, 1, None), earlier.dims)


@api
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Subtract each element from the next, `n` times over."""
    if n < 1:
        raise invalid(ValueError, f"n must be at least 1, but got {n}")
    x = ops.concat(ops.promoted(*(p for p in (prepend, x, append) if p is not None)), axis)
    for _ in range(n):
        earlier, later = _neighbours(x, axis)
        x = later ^ earlier if x.dtype is dtypes.bool_ else later - earlier
    return x


def _areas(y: Tensor, x: Tensor | None, dx: Any, axis: int) -> Tensor:
    if x is not None and dx is not None:
        raise invalid(ValueError, "expected x or dx, but got both")
    if x is not None:
        if x.ndim == 1:
            x = ops.reshape(x, replaced([1] * y.ndim, ops.normalize_axis(axis, y.ndim), -1))
        dx = diff(x, axis=axis)
    return ops.add(*_neighbours(y, axis)) * (1 if dx is None else dx) / 2


@api
def trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Any = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """Integrate samples taken at the points `x`, or `dx` apart, by the trapezoid rule."""
    return ops.reduce_sum(_areas(y, x, dx, axis), axis)


@api
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Any = None, axis: int = -1, name: str | None = None
) -> Tensor:
    """Return `trapezoid` up to each sample after the first."""
    return ops.cumsum(_areas(y, x, dx, axis), axis)
