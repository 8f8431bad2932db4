"""Matrix products with sparse operands or results. SciPy multiplies; memory follows the entries."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from sampan import linalg
from sampan.runtime import ops
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Op, Shape, each, widened
from sampan.runtime.tensor import Tensor
from sampan.sparse.arithmetic import add, multiply
from sampan.sparse.shaping import transpose
from sampan.sparse.tensor import SparseTensor, arranged, flat_places, rows_of, sparse
from sampan.tensor import randn

# How many elements of gathered rows a sampled product holds at a time.
_CHUNK = 1 << 20


def _multiply(values: Array, dense: Array, rows: Array, columns: Array, height: int) -> Array:
    return scipy.sparse.coo_array((values, (rows, columns)), (height, len(dense))) @ dense  # type: ignore[no-any-return]


def _sample(x: Array, y: Array, rows: Array, columns: Array) -> Array:
    result, step = np.empty(len(rows), x.dtype), max(_CHUNK // max(x.shape[1], 1), 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        result[part] = np.einsum("ij,ij->i", x[rows[part]], y[columns[part]])
    return result


def _product(values: Tensor, dense: Tensor, rows: Array, columns: Array, height: int) -> Tensor:
    """Return the sparse matrix of these entries times a dense one."""
    return apply(_PRODUCT, *ops.promoted(values, dense), rows=rows, columns=columns, height=height)


def _sampled(x: Tensor, y: Tensor, rows: Array, columns: Array) -> Tensor:
    """Return the elements of `x @ y.T` at these positions."""
    return apply(_SAMPLED, *ops.promoted(x, y), rows=rows, columns=columns)


def _no_graph(*types: Any, **attrs: Any) -> None:
    """Sparse tensors stay out of graphs, so their ops need no shape rule."""


# The gradient of each is made of the two.
_PRODUCT: Op = Op(
    "a sparse product",
    _no_graph,
    widened(_multiply),
    each(
        lambda grad, out, values, dense, rows, columns, height: _sampled(
            grad, ops.conjugate(dense), rows, columns
        ),
        lambda grad, out, values, dense, rows, columns, height: _product(
            ops.conjugate(values), grad, columns, rows, dense.dims[0]
        ),
    ),
    "inputs",
)
_SAMPLED: Op = Op(
    "a sampled product",
    _no_graph,
    widened(_sample),
    each(
        lambda grad, out, x, y, rows, columns: _product(
            grad, ops.conjugate(y), rows, columns, x.dims[0]
        ),
        lambda grad, out, x, y, rows, columns: _product(
            grad, ops.conjugate(x), columns, rows, y.dims[0]
        ),
    ),
    "inputs",
)


def _block_places(x: SparseTensor) -> tuple[Array, Array]:
    """Return rows and columns in one matrix that has those of the batch along its diagonal."""
    if x.dense_dim():
        raise invalid(ValueError, f"all axes must be sparse, but {x.dense_dim()} are dense")
    across = [*range(x.ndim - 2), -1]
    columns = flat_places(x._places[across], tuple(x.dims[axis] for axis in across))
    return flat_places(x._places[:-1], x.dims[:-1]), columns


def _stacked(x: Tensor) -> Tensor:
    return ops.reshape(x, (math.prod(x.dims[:-1]), x.dims[-1]))


def _result_shape(x: Tensor, y: Tensor) -> Shape:
    if min(x.ndim, y.ndim) < 2 or (*x.dims[:-2], x.dims[-1]) != y.dims[:-1]:
        shapes = f"{list(x.dims)} and {list(y.dims)}"
        raise invalid(ValueError, f"expected [..., M, K] and [..., K, N], but got {shapes}")
    return (*x.dims[:-1], y.dims[-1])


def _of_two_sparse(x: SparseTensor, y: SparseTensor, shape: Shape) -> SparseTensor:
    """Pair each entry of `x` with those in the row of `y` that its column names."""
    (_, wanted), (rows, _) = _block_places(x), _block_places(y)
    order = np.argsort(rows, kind="stable")
    first, last = (np.searchsorted(rows[order], wanted, side) for side in ("left", "right"))
    counts = last - first
    left = np.repeat(np.arange(x.nnz()), counts)
    right = order[np.arange(len(left)) + np.repeat(last - counts.cumsum(), counts)]
    places = np.concatenate([x._places[:-1, left], y._places[-1:, right]])
    values = rows_of(x.values(), left) * rows_of(y.values(), right)
    return arranged(x, places, values, shape).coalesce()


def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Multiply a sparse matrix, or a batch of them. The result is sparse if `y` is."""
    x = sparse(x)
    shape = _result_shape(x, y)
    if isinstance(y, SparseTensor):
        return _of_two_sparse(x, y, shape)
    rows = _product(x.values(), _stacked(y), *_block_places(x), math.prod(shape[:-1]))
    return ops.reshape(rows, shape)


def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """Multiply a sparse matrix by a dense vector."""
    return matmul(sparse(x), vec[..., None])[..., 0]


def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> SparseTensor:
    """Compute the product of two dense matrices only at the positions of `mask`."""
    mask = sparse(mask)
    if (shape := _result_shape(x, y)) != mask.dims:
        raise invalid(ValueError, f"a mask of {list(mask.dims)} does not fit {list(shape)}")
    return mask._with(_sampled(_stacked(x), _stacked(y.mT), *_block_places(mask)))


def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return `beta * input + alpha * matmul(x, y)`. `input` is sparse if `y` is."""
    product = matmul(x, y)
    if product.is_sparse():
        return add(multiply(input, beta), multiply(product, alpha))
    return input * beta + product * alpha


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Estimate U, S and V of the `q` principal directions of a sparse matrix of samples in rows."""
    x = sparse(x)
    if x.ndim != 2:
        raise invalid(ValueError, f"expected a matrix, but got the shape {list(x.dims)}")
    (height, width), flipped = x.dims, transpose(x, [1, 0])
    q = min(6, height, width) if q is None else q
    if not 0 <= q <= min(height, width) or niter < 0:
        raise invalid(ValueError, f"q must be from 0 to {min(x.dims)}, and niter at least 0")

    # Centering the products, and not the matrix, keeps it sparse.
    def centered(columns: Tensor) -> Tensor:
        return columns - columns.mean(0) if center else columns

    basis = linalg.qr(centered(matmul(x, randn((width, q), x.dtype))))[0]
    for _ in range(niter):
        directions = linalg.qr(matmul(flipped, centered(basis)))[0]
        basis = linalg.qr(centered(matmul(x, directions)))[0]
    u, s, vh = linalg.svd(matmul(flipped, centered(basis)).T)
    return basis @ u, s, vh.T
