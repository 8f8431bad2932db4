"""Diagonals and triangles of matrices."""

from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import views
from sampan.runtime.tensor import Tensor
from sampan.tensor.shaping import atleast_1d, atleast_2d, flat, moveaxis
from sampan.tensor.spellings import api, spelled


def _offsets(rows: int, columns: int) -> Tensor:
    """The number of the diagonal on which each element of a matrix lies."""
    return ops.iota(columns) - ops.expand_dims(ops.iota(rows), 1)


def _matrix_offsets(x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise invalid(ValueError, f"expected at least 2 axes, but got {show_shape(x.dims)}")
    return _offsets(*x.dims[-2:])


@api
@fusible(35)
def tril(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Zero what lies above a diagonal."""
    return ops.where(_matrix_offsets(x) <= diagonal, x, False)


@api
@fusible(35)
def triu(
    x: Tensor, diagonal: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Zero what lies below a diagonal."""
    return ops.where(_matrix_offsets(x) >= diagonal, x, False)


def _positions(mask: Tensor, dtype: DTypeLike) -> Tensor:
    return ops.cast(ops.copy(ops.nonzero(mask).T), dtypes.as_dtype(dtype))


def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """Return the rows and the columns of what `tril` keeps."""
    return _positions(_offsets(row, row if col is None else col) <= offset, dtype)


def triu_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Tensor:
    """Return the rows and the columns of what `triu` keeps."""
    return _positions(_offsets(row, row if col is None else col) >= offset, dtype)


def _as_matrices(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.ndim < 2:
        raise invalid(ValueError, f"expected at least 2 axes, but got {show_shape(x.dims)}")
    return moveaxis(x, axes, (-2, -1))


def _diagonal_of(x: Tensor, offset: int, axes: Sequence[int]) -> tuple[Tensor, list[Tensor], int]:
    """The arguments with which `ops.gather` reads a diagonal of two axes."""
    x = _as_matrices(x, axes)
    return x, views.diagonal_indices(x, offset), x.ndim - 2


@spelled(dim1="axis1", dim2="axis2")
def diagonal(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """Return a view of a diagonal of two axes, on a new last axis."""
    return apply(views.DIAGONAL, _as_matrices(x, (axis1, axis2)), offset=ops.as_int(offset))


@spelled(src="y", dim1="axis1", dim2="axis2")
def diagonal_scatter(
    x: Tensor, y: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """Replace what `diagonal` would read."""
    moved, places, axis = _diagonal_of(x, offset, (axis1, axis2))
    filled = ops.scatter(moved, places, ops.as_tensor(y, x.dtype), axis)
    return ops.copy(moveaxis(filled, (-2, -1), (axis1, axis2)))


def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """Another name for `diagonal_scatter`."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


def fill_diagonal(
    x: Tensor, value: float, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Tensor:
    """Put a number on a diagonal. With `wrap` it starts again below the square of a tall matrix."""
    if x.ndim > 2:
        if any(symbolic.differ(size, x.dims[0]) for size in x.dims):
            raise invalid(ValueError, f"expected equal sizes, but got {show_shape(x.dims)}")
        steps = ops.iota(x.dims[0] - abs(offset)) + max(-offset, 0)
        return ops.scatter(x, [*[steps] * (x.ndim - 1), steps + offset], ops.as_tensor(value))
    _matrix_offsets(x)
    rows, columns = x.dims
    row = ops.expand_dims(ops.iota(rows), 1)
    row = row % (columns + 1) if wrap else row
    return ops.where(
        (ops.iota(columns) - row == offset) & (row < columns), ops.as_tensor(value, x.dtype), x
    )


@api
def trace(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """Add up a diagonal."""
    return ops.reduce_sum(diagonal(x, offset, axis1, axis2), -1)


def _embed(x: Tensor, offset: int, padding: Any) -> Tensor:
    size = x.dims[-1] + abs(offset)
    blank = ops.full((*x.dims[:-1], size, size), padding, x.dtype)
    return diagonal_scatter(blank, x, offset, -2, -1)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Lay the last axis on a diagonal of new square matrices, whose axes are `dim1` and `dim2`."""
    return moveaxis(_embed(atleast_1d(input), offset, 0), (-2, -1), (dim1, dim2))


@spelled(diagonal="offset")
def diag(x: Tensor, offset: int = 0, padding_value: Any = 0, name: str | None = None) -> Tensor:
    """Make a square matrix with a vector on a diagonal, or take a diagonal of a matrix."""
    if x.ndim > 2:
        raise invalid(ValueError, f"expected a vector or a matrix, but got {show_shape(x.dims)}")
    return ops.copy(diagonal(x, offset)) if x.ndim == 2 else _embed(flat(x), offset, padding_value)


@api
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """Make a square matrix with all elements of `x` on a diagonal."""
    return _embed(flat(x), offset, 0)


def block_diag(inputs: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Lay matrices corner to corner along the diagonal of one matrix."""
    blocks = [atleast_2d(block) for block in ops.promoted(*inputs)]
    if any(block.ndim > 2 for block in blocks):
        raise invalid(ValueError, "expected blocks of at most 2 axes")
    widths = [block.dims[1] for block in blocks]
    margins = [(sum(widths[:i]), sum(widths[i + 1 :])) for i in range(len(blocks))]
    return ops.concat([ops.pad(b, [(0, 0), m]) for b, m in zip(blocks, margins, strict=True)])
