"""Distinct elements, membership and histograms."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import show_shape
from sampan.runtime.ops import ordering
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.creation import linspace
from sampan.tensor.cumulative import diff
from sampan.tensor.shaping import along, flat
from sampan.tensor.spellings import api


def _keys(x: Tensor, axis: int) -> Tensor:
    """One number per slice along `axis`, which compares as the slices do."""
    if x.ndim == 1:
        return x
    rows = ops.move_axis(x, axis, 0)
    return ordering.row_ranks(ops.reshape(rows, (rows.dims[0], math.prod(rows.dims[1:]))))


def _runs(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where each run of equal keys starts, the run of each key, and the length of each run."""
    size = keys.dims[0]
    positions = ops.iota(size)
    opens = (keys != ops.gather(keys, [positions - 1])) | (positions == 0)
    starts = ops.drop_dims(ops.nonzero(opens), 1)
    lengths = diff(starts, append=ops.full((1,), size, dtypes.int64))
    return (
        starts,
        ops.cumsum(ops.cast(opens, dtypes.int64), 0) - 1,
        ops.with_shape(lengths, starts.dims),
    )


def _with_extras(values: Tensor, dtype: DTypeLike, *extras: tuple[bool, Tensor]) -> Any:
    wanted = [ops.cast(extra, dtypes.as_dtype(dtype)) for asked, extra in extras if asked]
    return (values, *wanted) if wanted else values


@api
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """Return the distinct elements, or slices along `axis`, always in order.

    On request also where each first stands, which of them each input is, and how often each occurs.
    """
    with no_grad():
        x, axis = along(x, axis)
        keys = _keys(x, axis)
        order = ops.argsort(keys, 0)
        starts, run, counts = _runs(ops.gather(keys, [order]))
        first, inverse = ops.gather(order, [starts]), ops.scatter(run, [order], run)
        extras = (return_index, first), (return_inverse, inverse), (return_counts, counts)
        return _with_extras(ops.gather(x, [first], axis), dtype, *extras)


@api
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """Keep the first of each run of equal elements, or of equal slices along `axis`."""
    with no_grad():
        x, axis = along(x, axis)
        starts, run, counts = _runs(_keys(x, axis))
        extras = (return_inverse, run), (return_counts, counts)
        return _with_extras(ops.gather(x, [starts], axis), dtype, *extras)


def isin(
    x: Tensor,
    test_x: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether each element of `x` occurs in `test_x`."""
    x, known = ops.promoted(x, flat(test_x))
    known = ops.gather(known, [ops.argsort(known, 0)])
    found = (ordering.search_sorted(known, x, True) > ordering.search_sorted(known, x)) & (x == x)
    return ~found if invert else found


def _tally(bins: Tensor, weights: Tensor, count: int) -> Tensor:
    return ops.scatter(ops.full((count,), 0, weights.dtype), [bins], weights, 0, "add")


@api
def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: Any = 0, name: str | None = None
) -> Tensor:
    """Count how often each integer from 0 on occurs in a vector, or add up its weights."""
    if x.ndim != 1 or not x.dtype.is_integer:
        given = x.dtype.label + show_shape(x.dims)
        raise invalid(ValueError, f"expected a vector of integers, but got {given}")
    check(ops.item(ops.reduce_all(x >= 0)), "an element is negative")
    needed = ops.item(ops.reduce_max(ops.pad(ops.cast(x, dtypes.int64), [(1, 0)], -1))) + 1
    if weights is None:
        weights = ops.scalar(1, dtypes.int64)
    elif weights.dtype is not dtypes.float32:
        weights = ops.cast(weights, dtypes.float64)
    return _tally(x, weights, symbolic.maximum(needed, ops.as_int(minlength)))


def _span(x: Tensor, low: float, high: float, margin: float) -> tuple[Any, Any]:
    """The range of a histogram: that of the data if the ends are equal, widened if it is empty."""
    if low > high:
        raise invalid(ValueError, f"the range from {low} to {high} is empty")
    if low < high:
        return float(low), float(high)
    low, high = (ops.item(find(x)) * 1.0 for find in (ops.reduce_min, ops.reduce_max))
    check(high - low < math.inf, "the data's range is not finite")
    margin = symbolic.select(low == high, margin, 0.0)
    return low - margin, high + margin


def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: str | None = None,
) -> Tensor:
    """Count the elements in equal bins from `min` to `max`, by default over the data's range."""
    x = ops.as_float(flat(input)).detach()
    low, high = _span(x, min, max, 1.0)
    inside = (x >= low) & (x <= high)
    places = ops.cast(ops.where(inside, (x - low) * bins / (high - low), 0), dtypes.int64)
    weights = ops.cast(inside, dtypes.int64)
    if weight is not None:
        weights = ops.where(inside, ops.cast(flat(weight), dtypes.float32), 0)
    counts = _tally(ops.minimum(places, bins - 1), weights, bins)
    return counts / ops.reduce_sum(counts) * (bins / (high - low)) if density else counts


def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """Return the `bins + 1` edges of equal bins from `min` to `max`, or over the data's range."""
    if min == max != 0:
        min, max = min - 0.5, max + 0.5
    return linspace(*_span(input, min, max, 0.5), bins + 1)


def histogramdd(
    x: Tensor,
    bins: Any = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """Count points, whose coordinates are the last axis, on a grid; return it with its edges."""
    points = ops.reshape(x.detach(), (-1, x.dims[-1]))
    specs = [bins] * x.dims[-1] if isinstance(bins, int) else list(bins)
    if len(specs) != x.dims[-1] or (ranges is not None and len(ranges) != 2 * len(specs)):
        raise invalid(ValueError, f"expected bins and a range for each of {x.dims[-1]} coordinates")
    mass = ops.full(points.dims[:1], 1, x.dtype) if weights is None else flat(weights)
    edges, places, volumes = [], [], ops.scalar(1, x.dtype)
    for axis, spec in enumerate(specs):
        column = points[:, axis]
        if not isinstance(spec, Tensor):
            low, high = (0, 0) if ranges is None else ranges[2 * axis : 2 * axis + 2]
            spec = linspace(*_span(column, low, high, 0.5), spec + 1, x.dtype)
        edges.append(spec)
        places.append(ordering.search_sorted(ops.cast(spec[1:-1], x.dtype), column, True))
        mass = ops.where((column >= spec[0]) & (column <= spec[-1]), mass, 0)
        volumes = ops.expand_dims(volumes, -1) * diff(spec)
    counts = ops.scatter(ops.zeros_like(volumes), places, mass, 0, "add")
    return counts / ops.reduce_sum(counts) / volumes if density else counts, edges
