"""Making sparse tensors from their parts and from dense tensors."""

from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, show_shape
from sampan.runtime.place import check_device
from sampan.runtime.tensor import Tensor
from sampan.sparse.tensor import SparseTensor, sparse


def _integers(given: Any, what: str, rank: int) -> Array:
    eager_only("a sparse tensor")
    array = ops.as_tensor(given).numpy()
    array = array if array.size or array.dtype.kind == "i" else array.astype(np.int64)
    if array.dtype not in (np.int32, np.int64):
        raise invalid(TypeError, f"{what} must be int32 or int64, but got {array.dtype}")
    if array.ndim != rank:
        raise invalid(ValueError, f"{what} must have {rank} axes, but got {array.ndim}")
    return array


def _entries(values: Any, dtype: DTypeLike | None, place: Any, stop_gradient: bool) -> Tensor:
    check_device(place)
    values = ops.as_tensor(values, None if dtype is None else dtypes.as_dtype(dtype))
    if stop_gradient:
        return values.detach()
    values.stop_gradient = False
    return values


def _checked_shape(places: Array, values: Tensor, shape: Any) -> Shape:
    if values.dims[:1] != places.shape[1:]:
        found = f"values of shape {show_shape(values.dims)}"
        raise invalid(ValueError, f"{places.shape[1]} positions do not fit {found}")
    if (places < 0).any():
        raise invalid(ValueError, "positions must not be negative")
    least, rank = (*(places.max(1, initial=-1) + 1).tolist(), *values.dims[1:]), len(places)
    shape = least if shape is None else ops.as_ints(shape)
    fits = len(shape) == len(least) and shape[rank:] == least[rank:]
    if not fits or any(size < needed for size, needed in zip(shape, least)):
        raise invalid(ValueError, f"entries that span {show_shape(least)} do not fit {list(shape)}")
    return shape


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: Any = None,
    dtype: DTypeLike | None = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """Put `values[k]` at `indices[:, k]`. The shape defaults to the smallest that has them all."""
    places, values = _integers(indices, "indices", 2), _entries(values, dtype, place, stop_gradient)
    return SparseTensor(places, values, _checked_shape(places, values, shape), False, False)


def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: Any = None,
    dtype: DTypeLike | None = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> SparseTensor:
    """Give row r the entries `crows[r]` to `crows[r + 1]`. A batch has its `crows` end to end."""
    starts, columns = _integers(crows, "crows", 1), _integers(cols, "cols", 1)
    values = _entries(values, dtype, place, stop_gradient)
    if shape is None:
        # Each matrix of a batch counts from 0 again.
        batch = int((np.diff(starts) < 0).sum()) + 1
        matrix = (len(starts) // batch - 1, int(columns.max(initial=-1)) + 1)
        shape = matrix if batch == 1 else (batch, *matrix)
    shape = ops.as_ints(shape)
    if len(shape) not in (2, 3) or values.ndim != 1:
        found = f"the shape {show_shape(shape)} and values of {show_shape(values.dims)}"
        raise invalid(ValueError, f"expected 2 or 3 axes and a vector of values, but got {found}")
    batch, rows = (1, *shape)[-3:-1]
    if len(starts) != batch * (rows + 1):
        raise invalid(ValueError, f"crows needs {batch * (rows + 1)} elements, not {len(starts)}")
    starts = starts.reshape(batch, rows + 1)
    counts = np.diff(starts).ravel()
    if starts[:, 0].any() or (counts < 0).any() or counts.sum() != len(columns):
        raise invalid(ValueError, f"crows must rise from 0, and count the {len(columns)} cols")
    owners = np.unravel_index(np.repeat(np.arange(len(counts)), counts), shape[:-1])
    places = np.stack([*owners, columns]).astype(columns.dtype)
    return SparseTensor(places, values, _checked_shape(places, values, shape), True, False)


def from_dense(x: Tensor, sparse_dim: int) -> SparseTensor:
    """Keep the slices of the first `sparse_dim` axes that are not all zero, in COO format."""
    eager_only("a sparse tensor")
    if not 0 < sparse_dim <= x.ndim:
        raise invalid(ValueError, f"sparse_dim must be from 1 to {x.ndim}, but got {sparse_dim}")
    kept = (ops.elements(x, "to_sparse_coo()") != 0).any(tuple(range(sparse_dim, x.ndim)))
    places = np.stack(kept.nonzero()).astype(np.int64)
    values = ops.gather(x, [ops.as_tensor(row) for row in places])
    return SparseTensor(places, values, x.dims, False, True)


def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> SparseTensor:
    """Return the elements of a dense tensor at the positions of a sparse one."""
    mask = sparse(mask)
    if x.dims != mask.dims:
        raise invalid(ValueError, f"a mask of {mask.shape} does not fit a tensor of {x.shape}")
    return mask._with(mask._picked(x))
