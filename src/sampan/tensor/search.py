"""Sorting, and finding elements by their rank."""

from typing import Any, NamedTuple

from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import ordering
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check, one_of
from sampan.tensor.shaping import along
from sampan.tensor.spellings import Function, api, spelled


def _position(find: Function, x: Tensor, axis: Any, keepdim: bool, dtype: DTypeLike) -> Tensor:
    if type(axis) is int and dtype == "int64" and x.ndim:
        return find(x, axis, keepdim)
    rows, which = along(x, axis)
    found = ops.cast(find(rows, which, keepdim), dtypes.as_dtype(dtype))
    return ops.reshape(found, [1] * x.ndim) if keepdim and rows is not x else found


@api
def argmax(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """Return the position of the first largest element, along an axis or among all."""
    return _position(ops.argmax, x, axis, keepdim, dtype)


@api
def argmin(
    x: Tensor,
    axis: Any = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Tensor:
    """Return the position of the first smallest element, along an axis or among all."""
    return _position(ops.argmin, x, axis, keepdim, dtype)


@api
def argsort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the order that sorts an axis. The sort is always stable."""
    return ops.with_shape(ops.argsort(*along(x, axis), descending), x.dims)


@fusible(10)
def sort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """Sort along an axis; NaN counts as the largest. The sort is always stable."""
    rows, axis = along(x, axis)
    return ops.with_shape(
        ops.take_along_axis(rows, ops.argsort(rows, axis, descending), axis), x.dims
    )


@api
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Sort along the first axis."""
    return sort(input, 0)


class ValuesAndIndices(NamedTuple):
    """Elements picked along an axis, and where they stood."""

    values: Tensor
    indices: Tensor


def _picked(x: Tensor, places: Tensor, axis: int, keepdim: bool) -> ValuesAndIndices:
    pair = ops.take_along_axis(x, places, axis), places
    return ValuesAndIndices(*(pair if keepdim else [ops.drop_dims(part, axis) for part in pair]))


@api
def topk(
    x: Tensor,
    k: Any,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
    *,
    out: Any = None,
) -> ValuesAndIndices:
    """Return the `k` largest or smallest elements along an axis, always in order."""
    return ValuesAndIndices(*_top(x, k, axis, largest))


@fusible(20)
def _top(x: Tensor, k: Any, axis: int | None, largest: bool) -> list[Tensor]:
    rows, axis = along(x, -1 if axis is None else axis)
    places = ordering.top_positions(rows, ops.as_int(k), axis, largest)
    return list(_picked(rows, places, axis, x.ndim > 0))


@api
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> ValuesAndIndices:
    """Return the k-th smallest element along an axis, counting from 1."""
    rows, axis = along(x, -1 if axis is None else axis)
    check(k >= 1, "k counts from 1")
    places = ops.slice_axis(ordering.top_positions(rows, k, axis, False), axis, -1, None)
    return _picked(rows, places, axis, keepdim and x.ndim > 0)


@api
def mode(
    x: Tensor, axis: int = -1, keepdim: bool = False, name: str | None = None
) -> ValuesAndIndices:
    """Return the smallest of the most frequent elements along an axis, and its last position."""
    rows, axis = along(x, axis)
    order = ops.move_axis(ops.argsort(rows, axis), axis, -1)
    ranked = ops.take_along_axis(ops.move_axis(rows, axis, -1), order, -1)
    seen = ops.iota(rows.dims[axis]) - ordering.search_sorted(ranked, ranked)
    places = ops.take_along_axis(order, ops.argmax(seen, -1, True), -1)
    return _picked(rows, ops.move_axis(places, -1, axis), axis, keepdim and x.ndim > 0)


@spelled(input="values")
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    out: Tensor | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each value would go in a sorted row: before its equals, or after them."""
    one_of(side, (None, "left", "right"), "side")
    if sorter is not None:
        sorted_sequence = ops.take_along_axis(sorted_sequence, sorter, -1)
    rows, values = ops.promoted(sorted_sequence, values)
    places = ordering.search_sorted(rows, values, right or side == "right")
    return ops.cast(places, dtypes.int32) if out_int32 else places


@spelled(boundaries="sorted_sequence")
def bucketize(
    x: Tensor,
    sorted_sequence: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return the bucket of each element, given a sorted vector of boundaries."""
    if sorted_sequence.ndim != 1:
        shape = show_shape(sorted_sequence.dims)
        raise invalid(ValueError, f"expected a vector of boundaries, but got the shape {shape}")
    return searchsorted(sorted_sequence, x, out_int32, right)
