"""Reading a tensor's memory in another way: as another dtype, by strides, or in windows."""

from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops.reinterpretation import bitcast
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.shaping import flat, reshape
from sampan.tensor.spellings import api, spelled


@spelled(spread="shape_or_dtype", size="shape_or_dtype", dtype="shape_or_dtype")
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """Reshape, or return a copy of the same bytes as another dtype."""
    if isinstance(shape_or_dtype, (list, tuple, int, Tensor)):
        return reshape(x, shape_or_dtype)
    dtype = dtypes.as_dtype(shape_or_dtype)
    return x if dtype is x.dtype else bitcast(x, dtype)


@api
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """Give `x` the shape of `other`."""
    return ops.reshape(x, other.dims)


@api
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """Copy the elements that strides reach in `x`, read in C order. `offset` counts bytes."""
    if len(shape) != len(stride) or offset % x.dtype.itemsize:
        raise invalid(
            ValueError, "expected a stride for each size, and an offset of whole elements"
        )
    places = ops.scalar(offset // x.dtype.itemsize, dtypes.int64)
    for size, step in zip(ops.as_ints(shape), ops.as_ints(stride), strict=True):
        places = ops.expand_dims(places, -1) + ops.iota(size) * step
    return ops.gather(flat(x), [places])


@spelled(dimension="axis")
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """Copy windows of `size` that start `step` apart along `axis` onto a new last axis."""
    axis = ops.normalize_axis(axis, x.ndim)
    total = x.dims[axis]
    check(
        (size <= total) & (step > 0), f"the windows do not fit axis {axis} of {show_shape(x.dims)}"
    )
    starts = ops.expand_dims(ops.iota((total - size) // step + 1) * step, 1)
    return ops.move_axis(ops.gather(x, [starts + ops.iota(size)], axis), axis + 1, -1)
