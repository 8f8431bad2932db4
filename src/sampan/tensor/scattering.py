"""Copies of a tensor with some elements replaced or added to."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.ops import accumulation
from sampan.runtime.ops.layout import ALL
from sampan.runtime.tensor import Tensor
from sampan.tensor.arithmetic import extreme_of
from sampan.tensor.checks import check, one_of
from sampan.tensor.gathering import position_list, spread_indices
from sampan.tensor.joining import slice_key, unbind
from sampan.tensor.shaping import flat
from sampan.tensor.spellings import api, either, spelled


def with_item(x: Tensor, key: Any, value: Any) -> Tensor:
    """Return a copy of `x` after `x[key] = value`."""
    result = ops.copy(x)
    result[key] = value
    return result


@api
def _scatter_rows(
    x: Tensor,
    index: Tensor,
    updates: Tensor,
    overwrite: bool = True,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Replace the rows at `index`. Of repeated rows the last wins, or without `overwrite` they add.

    PyTorch's form `scatter(input, dim, index, src)` is `put_along_axis`.
    """
    index = position_list(index)
    if index.ndim and updates.ndim == x.ndim and not symbolic.same(updates.dims[0], index.dims[0]):
        updates = ops.slice_axis(updates, 0, None, index.dims[0])
    if overwrite:
        return ops.scatter(x, [index], updates)
    return ops.scatter(ops.scatter(x, [index], ops.scalar(0, x.dtype)), [index], updates, 0, "add")


@spelled(value="src")
def _scatter_elements(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    return put_along_axis(input, index, src, dim, reduce or "assign", broadcast=False)


scatter = either("scatter", _scatter_rows, _scatter_elements)


def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """Add `updates` where `gather_nd` would read."""
    if symbolic.same(index.dims[-1], 0):
        return x + ops.sum_to(updates, x.dims)
    return ops.scatter(x, unbind(index, -1), updates, 0, "add")


def scatter_nd(index: Tensor, updates: Tensor, shape: Any, name: str | None = None) -> Tensor:
    """`scatter_nd_add` into zeros of `shape`."""
    return scatter_nd_add(ops.full(ops.as_ints(shape), 0, updates.dtype), index, updates)


# Each reduction with how `ops.scatter` combines for it.
_REDUCTIONS = {
    "assign": "assign",
    "add": "add",
    "mean": "add",
    "amax": "maximum",
    "amin": "minimum",
    "mul": None,
    "multiply": None,
}


@spelled(input="arr")
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """Combine `values` with the elements that `take_along_axis` would read."""
    one_of(reduce, _REDUCTIONS, "reduce")
    axis, values = ops.normalize_axis(axis, arr.ndim), ops.as_tensor(values, arr.dtype)
    if broadcast or arr.ndim != indices.ndim:
        indices = spread_indices(arr, indices, axis)
    elif values.ndim == indices.ndim:
        values = ops.index(values, tuple(map(slice, indices.dims)))
    places = ops.along_axis(ops.cast(indices, dtypes.int64), axis)
    values, combine = ops.broadcast_to(values, indices.dims), _REDUCTIONS[reduce]
    if not include_self and reduce != "assign":
        arr = ops.scatter(arr, places, _neutral(reduce, values))
    if combine is None:
        return accumulation.scatter_product(arr, places, values)
    result = ops.scatter(arr, places, values, 0, combine)
    if reduce != "mean":
        return result
    counts = ops.full(arr.dims, int(include_self), arr.dtype)
    counts = ops.maximum(ops.scatter(counts, places, ops.scalar(1, arr.dtype), 0, "add"), 1)
    return result / counts if arr.dtype.is_inexact else result // counts


def _neutral(reduce: str, values: Tensor) -> Tensor:
    if reduce in ("amax", "amin"):
        return ops.scalar(extreme_of(values.dtype, -1 if reduce == "amax" else 1), values.dtype)
    return ops.scalar(int(reduce.startswith("mul")), values.dtype)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """PyTorch's spelling of `put_along_axis` with a reduction."""
    one_of(reduce, ("sum", "prod", "mean", "amax", "amin"), "reduce")
    reduce = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """PyTorch's spelling of `put_along_axis` that adds."""
    return scatter_reduce(input, dim, index, src, "sum")


@api
def _index_add(
    x: Tensor,
    index: Tensor,
    axis: int,
    value: Tensor,
    alpha: Any = 1,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Add `alpha * value` to the slices at `index` along `axis`."""
    return ops.scatter(x, [flat(index)], value if alpha == 1 else value * alpha, axis, "add")


def _index_add_by_dim(
    input: Tensor, dim: int, index: Tensor, source: Tensor, **options: Any
) -> Tensor:
    return _index_add(input, index, dim, source, **options)


index_add = either("index_add", _index_add, _index_add_by_dim)


@api
def index_fill(x: Tensor, index: Tensor, axis: int, value: Any, name: str | None = None) -> Tensor:
    """Fill the slices at `index` along `axis` with one number."""
    return ops.scatter(x, [flat(index)], ops.as_tensor(value, x.dtype), axis)


@spelled(values="value")
def index_put(
    x: Tensor,
    indices: Sequence[Tensor],
    value: Tensor,
    accumulate: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `x` after `x[indices] = value`, or with `accumulate` after adding there."""
    places = [
        column
        for index in indices
        for column in (unbind(ops.nonzero(index), 1) if index.dtype is dtypes.bool_ else [index])
    ]
    return ops.scatter(
        x, places, ops.as_tensor(value, x.dtype), 0, "add" if accumulate else "assign"
    )


@api
def masked_fill(x: Tensor, mask: Tensor, value: Any, name: str | None = None) -> Tensor:
    """Put `value` where `mask` holds."""
    return ops.where(mask, ops.as_tensor(value, x.dtype), x)


@spelled(source="value")
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """Put the elements of `value`, one after the other, where `mask` holds."""
    mask = ops.broadcast_to(mask, x.dims)
    counts = ops.cast(flat(mask), dtypes.int64)
    enough = ops.item(ops.reduce_sum(counts)) <= math.prod(value.dims)
    check(enough, "the mask selects more elements than value has")
    taken = ops.gather(ops.pad(flat(value), [(1, 0)]), [ops.cumsum(counts, 0)])
    return masked_fill(x, mask, ops.reshape(taken, x.dims))


@spelled(src="values")
def select_scatter(
    x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None
) -> Tensor:
    """Replace the slice at one position along `axis`."""
    return with_item(x, (*[ALL] * ops.normalize_axis(axis, x.ndim), index), values)


def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Any,
    starts: Any,
    ends: Any,
    strides: Any,
    name: str | None = None,
) -> Tensor:
    """Replace what `strided_slice` would read."""
    return with_item(x, slice_key(x, axes, starts, ends, strides), value)
