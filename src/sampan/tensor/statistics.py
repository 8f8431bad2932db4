"""Variances, medians and quantiles."""

import math
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check, one_of
from sampan.tensor.spellings import api


@api
def var(
    x: Tensor,
    axis: Any = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """Return the squared deviations from the mean, summed and divided by `n - correction`."""
    if unbiased is not None:
        if correction != 1:
            raise invalid(ValueError, "expected unbiased or correction, but got both")
        correction = int(unbiased)
    x = ops.as_float(x)
    count = math.prod(x.dims[a] for a in ops.normalize_axes(axis, x.ndim))
    wide = ops.cast(x, dtypes.promote(x.dtype, dtypes.float32))
    deviations = wide - ops.reduce_mean(wide, axis, True)
    total = ops.reduce_sum(deviations * ops.conjugate(deviations), axis, keepdim)
    return ops.cast(total / symbolic.maximum(count - correction, 0), dtypes.real_of(x.dtype))


@api
def std(
    x: Tensor,
    axis: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the square root of `var`."""
    return ops.sqrt(var(x, axis, unbiased, keepdim))


class _Ranked:
    """The elements along some axes, sorted on one last axis with the NaNs at its end."""

    def __init__(self, x: Tensor, axis: Any, keepdim: bool, skip_nan: bool) -> None:
        axes = ops.normalize_axes(axis, x.ndim)
        others = [a for a in range(x.ndim) if a not in axes]
        sizes = [x.dims[a] for a in others]
        length = math.prod(x.dims[a] for a in axes)
        check(length > 0, "there are no elements to rank")
        self.rows = ops.reshape(ops.transpose(x, [*others, *axes]), [*sizes, length])
        self.order = ops.argsort(self.rows, -1)
        self.shape = [1 if a in axes else n for a, n in enumerate(x.dims)] if keepdim else sizes
        self.numbers = ops.reduce_sum(ops.cast(self.rows == self.rows, dtypes.int64), -1, True)
        self.spoiled = self.numbers == 0 if skip_nan else self.numbers < length

    def place(self, rank: Tensor) -> Tensor:
        """Where the element of this rank stands; in a spoiled row, where the first NaN does."""
        rank = ops.where(self.spoiled, self.numbers, ops.cast(rank, dtypes.int64))
        return ops.take_along_axis(self.order, rank, -1)

    def value(self, rank: Tensor) -> Tensor:
        return ops.take_along_axis(self.rows, self.place(rank), -1)


def _median(x: Tensor, axis: Any, keepdim: bool, mode: str, skip_nan: bool) -> Any:
    one_of(mode, ("avg", "min"), "mode")
    ranked = _Ranked(x, axis, keepdim, skip_nan)
    lower = (ranked.numbers - 1) // 2
    if mode == "avg":
        low, high = (ops.as_float(ranked.value(rank)) for rank in (lower, ranked.numbers // 2))
        return ops.reshape(low / 2 + high / 2, ranked.shape)
    value = ops.reshape(ranked.value(lower), ranked.shape)
    if isinstance(axis, int):
        return value, ops.reshape(ranked.place(lower), ranked.shape)
    return value


@api
def median(
    x: Tensor,
    axis: int | None = None,
    keepdim: bool = False,
    mode: str = "avg",
    name: str | None = None,
    *,
    out: Any = None,
) -> Any:
    """Return the middle element, or of two their mean. `mode="min"` takes the lower of two and,
    given an axis, returns its position as well."""
    return _median(x, axis, keepdim, mode, skip_nan=False)


@api
def nanmedian(
    x: Tensor, axis: Any = None, keepdim: bool = False, mode: str = "avg", name: str | None = None
) -> Any:
    """`median` of the elements that are not NaN."""
    return _median(x, axis, keepdim, mode, skip_nan=True)


_ROUNDINGS = {
    "linear": (ops.floor, ops.ceil),
    "midpoint": (ops.floor, ops.ceil),
    "lower": (ops.floor, ops.floor),
    "higher": (ops.ceil, ops.ceil),
    "nearest": (ops.round_even, ops.round_even),
}


def _quantile(ranked: _Ranked, q: Any, interpolation: str) -> Tensor:
    one_of(interpolation, _ROUNDINGS, "interpolation")
    shares = ops.as_tensor(q, dtypes.float64)
    inside = ops.reduce_all((shares >= 0) & (shares <= 1))
    check(ops.item(inside), "q must lie between 0 and 1")
    rank = ops.cast(ranked.numbers - 1, dtypes.float64) * shares
    down, up = _ROUNDINGS[interpolation]
    result = low = ops.as_float(ranked.value(down(rank)))
    if down is not up:
        weight = ops.cast(rank - down(rank), low.dtype) if interpolation == "linear" else 0.5
        result = low + (ranked.value(up(rank)) - low) * weight
    several = shares.dims if not symbolic.same_shape(shares.dims, (1,)) else ()
    return ops.reshape(ops.move_axis(result, -1, 0), [*several, *ranked.shape])


@api
def quantile(
    x: Tensor,
    q: Any,
    axis: Any = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return the value below which the share `q` lies. Several shares give a first axis."""
    return _quantile(_Ranked(x, axis, keepdim, skip_nan=False), q, interpolation)


@api
def nanquantile(
    x: Tensor, q: Any, axis: Any = None, keepdim: bool = False, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile(_Ranked(x, axis, keepdim, skip_nan=True), q, interpolation)
