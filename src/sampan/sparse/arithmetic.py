"""Elementwise functions of sparse tensors."""

from collections.abc import Callable

import numpy as np

from sampan import tensor
from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.sparse.tensor import SparseTensor, distinct, group_sums, sparse
from sampan.tensor.spellings import named


def _of_entries(label: str) -> Callable[..., SparseTensor]:
    dense = getattr(tensor, label)

    def function(x: Tensor, name: str | None = None) -> SparseTensor:
        return sparse(x)._with(dense(x.values()))

    return named(function, label, __name__, f"Apply `paddle.{label}` to the entries.")


abs = _of_entries("abs")
asin = _of_entries("asin")
asinh = _of_entries("asinh")
atan = _of_entries("atan")
atanh = _of_entries("atanh")
deg2rad = _of_entries("deg2rad")
expm1 = _of_entries("expm1")
isnan = _of_entries("isnan")
log1p = _of_entries("log1p")
neg = _of_entries("neg")
rad2deg = _of_entries("rad2deg")
sin = _of_entries("sin")
sinh = _of_entries("sinh")
sqrt = _of_entries("sqrt")
square = _of_entries("square")
tan = _of_entries("tan")
tanh = _of_entries("tanh")


def pow(x: Tensor, factor: float, name: str | None = None) -> SparseTensor:
    """Raise the entries to a power."""
    return sparse(x)._with(x.values() ** factor)


def cast(
    x: Tensor,
    index_dtype: DTypeLike | None = None,
    value_dtype: DTypeLike | None = None,
    name: str | None = None,
) -> SparseTensor:
    """Convert the positions, the entries or both."""
    result = sparse(x)._with(x.values().astype(value_dtype or x.dtype))
    if index_dtype is not None:
        dtype = dtypes.as_dtype(index_dtype)
        if not dtype.is_integer or result._places.max(initial=0) > np.iinfo(dtype.numpy).max:
            raise invalid(ValueError, f"{dtype.label} cannot hold the positions")
        result = SparseTensor(result._places.astype(dtype.numpy), *result._parts[1:])
    return result


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, sparse or dense, have one shape."""
    return x.is_same_shape(y)


def _aligned(x: Tensor, y: Tensor, everywhere: bool = False) -> tuple[SparseTensor, Tensor]:
    """Give two tensors the same positions."""
    x, y = sparse(x), sparse(y)
    if (x.dims, x.dense_dim(), x._csr) != (y.dims, y.dense_dim(), y._csr):
        shapes = f"{list(x.dims)} and {list(y.dims)}"
        raise invalid(ValueError, f"expected one format, sparse_dim and shape, but got {shapes}")
    rank, parts = len(x._places), [x._places, y._places]
    if everywhere:
        parts.append(np.indices(x.dims[:rank], x._places.dtype).reshape(rank, -1))
    places, groups = distinct(np.concatenate(parts, 1))
    own, theirs, _ = np.split(groups, [x.nnz(), x.nnz() + y.nnz()])
    count = places.shape[1]
    left = SparseTensor(places, group_sums(x.values(), own, count), x.dims, x._csr, True)
    return left, group_sums(y.values(), theirs, count)


def add(x: Tensor, y: Tensor, name: str | None = None) -> SparseTensor:
    """Add two tensors of one format and shape."""
    left, right = _aligned(x, y)
    return left._with(left.values() + right)


def subtract(x: Tensor, y: Tensor, name: str | None = None) -> SparseTensor:
    """Subtract two tensors of one format and shape."""
    left, right = _aligned(x, y)
    return left._with(left.values() - right)


def multiply(x: Tensor, y: Tensor | float, name: str | None = None) -> SparseTensor:
    """Multiply by a number, or by a tensor of the same format and shape."""
    if not isinstance(y, Tensor):
        return sparse(x)._with(x.values() * ops.as_number(y))
    left, right = _aligned(x, y)
    return left._with(left.values() * right)


def divide(x: Tensor, y: Tensor | float, name: str | None = None) -> SparseTensor:
    """Divide by a number, or by a tensor, which gives an entry everywhere: 0 / 0 is NaN."""
    if not isinstance(y, Tensor):
        return sparse(x)._with(x.values() / ops.as_number(y))
    left, right = _aligned(x, y, everywhere=True)
    return left._with(left.values() / right)
