"""Functions that move, drop or merge the entries of a sparse tensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.sparse.tensor import SparseTensor, arranged, flat_places, rows_of, sparse


def coalesce(x: Tensor, name: str | None = None) -> SparseTensor:
    """Put the entries in order, and add those of one position."""
    return sparse(x).coalesce()


def transpose(x: Tensor, perm: Sequence[int], name: str | None = None) -> SparseTensor:
    """Permute the axes, the sparse ones among themselves."""
    x = sparse(x)
    order, rank = [ops.normalize_axis(axis, x.ndim) for axis in perm], len(x._places)
    if sorted(order[:rank]) + sorted(order[rank:]) != list(range(x.ndim)):
        expected = f"an order of the {rank} sparse axes, and then of the {x.dense_dim()} dense ones"
        raise invalid(ValueError, f"perm must be {expected}, but got {list(perm)}")
    values = ops.transpose(x.values(), [0, *(axis - rank + 1 for axis in order[rank:])])
    return arranged(x, x._places[order[:rank]], values, tuple(x.dims[axis] for axis in order))


def reshape(x: Tensor, shape: Any, name: str | None = None) -> SparseTensor:
    """Give the sparse axes another shape. A size of 0 is kept, and one of -1 is worked out."""
    x, given = sparse(x), ops.as_ints(shape)
    sizes = [x.dims[axis] if n == 0 and axis < x.ndim else n for axis, n in enumerate(given)]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = math.prod(x.dims) // max(-math.prod(sizes), 1)
    old, new = len(x._places), len(sizes) - x.dense_dim()
    fits = new > 0 and min(sizes) >= 0 and tuple(sizes[new:]) == x.dims[old:]
    if not fits or math.prod(sizes) != math.prod(x.dims):
        shapes = f"{list(x.dims)} with {old} sparse axes cannot become {list(given)}"
        raise invalid(ValueError, f"the shape {shapes}")
    places = np.stack(np.unravel_index(flat_places(x._places, x.dims[:old]), sizes[:new]))
    return arranged(x, places, x.values(), tuple(sizes))


def slice(x: Tensor, axes: Any, starts: Any, ends: Any, name: str | None = None) -> SparseTensor:
    """Keep `starts[k]` up to `ends[k]` of each axis `axes[k]`."""
    x, bounds = sparse(x), [ops.as_ints(each) for each in (axes, starts, ends)]
    if len({len(each) for each in bounds}) != 1:
        raise invalid(ValueError, "axes, starts and ends must have one length")
    places, values, shape = x._places.copy(), x.values(), list(x.dims)
    kept = np.ones(x.nnz(), bool)
    for axis, start, end in zip(*bounds):
        axis = ops.normalize_axis(axis, x.ndim)
        span = range(shape[axis])[start:end]
        shape[axis] = len(span)
        if axis < len(places):
            kept &= (places[axis] >= span.start) & (places[axis] < span.stop)
            places[axis] -= span.start
        else:
            values = ops.slice_axis(values, axis - len(places) + 1, start, end)
    return arranged(x, places[:, kept], rows_of(values, np.flatnonzero(kept)), tuple(shape))


def sum(
    x: Tensor,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """Sum over axes. A sparse axis is always left, and a CSR tensor keeps all of its axes."""
    x = sparse(x)
    whole = axis is None or ops.as_ints(axis) == ()
    axes = range(x.ndim) if whole else ops.normalize_axes(ops.as_ints(axis), x.ndim)
    rank, values = len(x._places), x.values()
    if dtype is not None:
        values = values.astype(dtype)
    elif not values.dtype.is_inexact:
        values = ops.cast(values, dtypes.int64)
    if inner := [each - rank + 1 for each in axes if each >= rank]:
        values = values.sum(inner, keepdim=keepdim)
    places = x._places * np.array([[each not in axes] for each in range(rank)])
    left = [each for each in range(rank) if keepdim or x._csr or each not in axes] or [0]
    left = left[-2:] if x._csr and whole else left
    shape = (*(1 if each in axes else x.dims[each] for each in left), *values.dims[1:])
    return arranged(x, places[left], values, shape).coalesce()
