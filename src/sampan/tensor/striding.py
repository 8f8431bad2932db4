"""Reading a tensor's memory in another way: as another dtype, by strides, or in windows."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, strides, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import views
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.shaping import reshape
from sampan.tensor.spellings import api, spelled


@spelled(spread="shape_or_dtype", size="shape_or_dtype", dtype="shape_or_dtype")
def view(x: Tensor, shape_or_dtype: Any, name: str | None = None) -> Tensor:
    """Reshape, or return a view of the same bytes as another dtype."""
    if isinstance(shape_or_dtype, (list, tuple, int, Tensor)):
        return reshape(x, shape_or_dtype)
    dtype = dtypes.as_dtype(shape_or_dtype)
    return x if dtype is x.dtype else views.retyped(views.AS_DTYPE, x, dtype=dtype)


@api
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """Give `x` the shape of `other`."""
    return strides.reshape(x, other.dims)


@api
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """Return a view by strides into the storage of `x`, from `offset` bytes after its start."""
    if len(shape) != len(stride) or offset % x.dtype.itemsize:
        raise invalid(
            ValueError, "expected a stride for each size, and an offset of whole elements"
        )
    sizes, steps = ops.as_ints(shape), ops.as_ints(stride)
    memory, start = strides.memory_of(x), offset // x.dtype.itemsize
    low, high = views.reach(sizes, steps)
    inside = (start + low >= 0) & (start + high < memory.dims[0]) | (math.prod(sizes) == 0)
    message = f"the strides lead outside the storage, which has the shape {show_shape(memory.dims)}"
    symbolic.require(inside, invalid(IndexError, message))
    return apply(views.STRIDED, memory, shape=tuple(sizes), steps=tuple(steps), start=start)


@spelled(dimension="axis")
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """Return a view of windows that start `step` apart along `axis`, each on a new last axis."""
    axis = ops.normalize_axis(axis, x.ndim)
    total = x.dims[axis]
    check(
        (size <= total) & (step > 0), f"the windows do not fit axis {axis} of {show_shape(x.dims)}"
    )
    return apply(views.WINDOWS, x, axis=axis, size=ops.as_int(size), step=ops.as_int(step))
