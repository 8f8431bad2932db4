"""Reading elements at positions given by tensors or masks."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.joining import unbind
from sampan.tensor.shaping import flat
from sampan.tensor.spellings import api, either, spelled


def position_list(index: Tensor) -> Tensor:
    """Return positions given as a scalar, a vector or a column as one of the first two."""
    if index.ndim == 2 and not symbolic.differ(index.dims[1], 1):
        return ops.drop_dims(index, 1)
    if index.ndim > 1:
        raise invalid(
            ValueError, f"expected a vector of positions, but got {show_shape(index.dims)}"
        )
    return index


@api
def _gather_slices(
    x: Tensor, index: Tensor, axis: Any = None, name: str | None = None, out: Tensor | None = None
) -> Tensor:
    """Take whole slices at the positions `index` along `axis`.

    PyTorch's form `gather(input, dim, index)` is `take_along_axis`.
    """
    return ops.gather(x, [position_list(index)], 0 if axis is None else ops.as_int(axis))


@api
def _gather_elements(input: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Tensor:
    return ops.take_along_axis(input, index, dim)


gather = either("gather", _gather_slices, _gather_elements)


@fusible(8)
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """Take what the last axis of `index` addresses on the leading axes of `x`."""
    if symbolic.same(index.dims[-1], 0):
        return ops.broadcast_to(x, (*index.dims[:-1], *x.dims))
    return ops.gather(x, unbind(index, -1))


@api
def index_select(
    x: Tensor, index: Tensor, axis: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Take whole slices at a vector of positions along `axis`."""
    return ops.gather(x, [flat(position_list(index))], axis)


def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """Take from each row of a matrix the columns that the same row of `index` names."""
    return ops.take_along_axis(x, index, 1)


def spread_indices(arr: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Broadcast indices along one axis to the sizes that `arr` has on the others."""
    if arr.ndim != indices.ndim:
        shapes = f"{show_shape(indices.dims)} do not fit a tensor of {show_shape(arr.dims)}"
        raise invalid(ValueError, f"indices of shape {shapes}")
    shape = ops.broadcast_shapes(replaced(arr.dims, axis, 1), indices.dims)
    return indices if symbolic.same_shape(shape, indices.dims) else ops.broadcast_to(indices, shape)


@spelled(input="arr")
def take_along_axis(
    arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True, *, out: Tensor | None = None
) -> Tensor:
    """Take single elements: `indices` gives the position along `axis` of each."""
    axis = ops.normalize_axis(axis, arr.ndim)
    if broadcast:
        indices = spread_indices(arr, indices, axis)
        shape = replaced(indices.dims, axis, arr.dims[axis])
        arr = arr if symbolic.same_shape(shape, arr.dims) else ops.broadcast_to(arr, shape)
    return ops.take_along_axis(arr, indices, axis)


take_along_dim = take_along_axis


@api
def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """Take from all elements in a row; `mode` says what a position out of range does."""
    one_of(mode, ("raise", "wrap", "clip"), "mode")
    count = math.prod(x.dims)
    if mode != "raise":
        index = index % count if mode == "wrap" else ops.clip(index, 0, count - 1)
    return ops.gather(flat(x), [index])


@api
def masked_select(
    x: Tensor, mask: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Return the elements where `mask` holds, as a vector."""
    if mask.dtype is not dtypes.bool_:
        raise invalid(TypeError, f"expected a bool mask, but got {mask.dtype.label}")
    shape = ops.broadcast_shapes(x.dims, mask.dims)
    return flat(ops.broadcast_to(x, shape))[flat(ops.broadcast_to(mask, shape))]


@api
def nonzero(x: Tensor, as_tuple: bool = False, *, out: Tensor | None = None) -> Any:
    """Return the positions of what is not zero: one per row, or a vector for each axis."""
    positions = ops.nonzero(x)
    return tuple(map(ops.copy, unbind(positions, 1))) if as_tuple else positions


def argwhere(input: Tensor) -> Tensor:
    """Return the positions of what is not zero, one per row."""
    return ops.nonzero(input)


@api
def where(
    condition: Tensor,
    x: Any = None,
    y: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """Take `x` where `condition` holds and `y` elsewhere. Without them, return the positions."""
    if x is None and y is None:
        return nonzero(condition, True)
    if x is None or y is None:
        raise invalid(ValueError, "expected both x and y, or neither")
    return ops.where(condition, x, y)


def multiplex(inputs: Sequence[Tensor], index: Tensor, name: str | None = None) -> Tensor:
    """Take row i from `inputs[index[i]]`."""
    choices = flat(index)
    return ops.gather(ops.stack(inputs), [choices, ops.iota(choices.dims[0])])


def shard_index(
    input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Tensor:
    """Renumber the indices that fall in one of `nshards` ranges; others become `ignore_value`."""
    if not 0 <= shard_id < nshards:
        raise invalid(ValueError, f"shard_id must be from 0 to {nshards - 1}, but got {shard_id}")
    size = -(-index_num // nshards)
    return ops.where(input // size == shard_id, input % size, ignore_value)
