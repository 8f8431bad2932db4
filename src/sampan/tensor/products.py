"""Products of vectors and matrices, and distances between them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.creation import meshgrid
from sampan.tensor.joining import unstack
from sampan.tensor.reduction import summable
from sampan.tensor.shaping import flat
from sampan.tensor.spellings import api, spelled


def _expect(fits: bool, expected: str, *operands: Tensor) -> None:
    if not fits:
        shapes = " and ".join(show_shape(x.dims) for x in operands)
        raise invalid(ValueError, f"expected {expected}, but got the shapes {shapes}")


@api
def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Multiply matrices, broadcasting the leading axes. A vector counts as a row or a column."""
    if transpose_x and x.ndim > 1:
        x = ops.matrix_transpose(x)
    return _matmul(x, y) if transpose_y and y.ndim > 1 else ops.matmul(x, y)


@fusible(3, keeps=2, is_product=True)
def _matmul(x: Tensor, turned: Tensor) -> Tensor:
    return ops.matmul(x, ops.matrix_transpose(turned))


def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """Another name for `matmul`."""
    return ops.matmul(input, mat2)


@spelled(mat2="y")
def bmm(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Multiply two batches of matrices."""
    _expect(
        x.ndim == y.ndim == 3 and not symbolic.differ(x.dims[0], y.dims[0]),
        "two equal batches of matrices",
        x,
        y,
    )
    return ops.matmul(x, y)


@api
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """Multiply a matrix by a vector."""
    _expect((x.ndim, vec.ndim) == (2, 1), "a matrix and a vector", x, vec)
    return ops.matmul(x, vec)


@spelled(tensor="y")
def dot(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Return the dot product of two vectors, or of each pair of rows."""
    alike = x.ndim == y.ndim and not any(map(symbolic.differ, x.dims, y.dims))
    _expect(alike and x.ndim in (1, 2), "two vectors or matrices of one shape", x, y)
    return ops.reduce_sum(x * y, -1)


@api
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Return the dot products along an axis, conjugating `x`."""
    return ops.reduce_sum(summable(ops.conjugate(x) * y, None), axis)


@spelled(mat1="x", mat2="y")
def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return `beta * input + alpha * (x @ y)` for matrices."""
    _expect(x.ndim == y.ndim == 2, "two matrices", x, y)
    return ops.matmul(x, y) * alpha + input * beta


@spelled(batch1="x", batch2="y")
def baddbmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Return `beta * input + alpha * bmm(x, y)`."""
    return bmm(x, y) * alpha + input * beta


@api
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Sum the products along the last axis of each, for every pair of the other positions."""
    return tensordot(x, y, [[-1], [-1]]) if x.ndim and y.ndim else x * y


@spelled(vec2="y")
def outer(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """Multiply each element of `x` by each element of `y`, giving a matrix."""
    return ops.expand_dims(flat(x), 1) * flat(y)


ger = outer


@api
def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Return the Kronecker product: a block `x[i] * y` for each element of `x`."""
    ndim = max(x.ndim, y.ndim)
    x, y = (ops.expand_dims(z, *range(ndim - z.ndim)) for z in (x, y))
    blocks = ops.expand_dims(x, *range(1, 2 * ndim, 2)) * ops.expand_dims(y, *range(0, 2 * ndim, 2))
    return ops.reshape(blocks, [a * b for a, b in zip(x.dims, y.dims, strict=True)])


@api
def cross(x: Tensor, y: Tensor, axis: int | None = 9, name: str | None = None) -> Tensor:
    """Return the cross product along `axis`; by default, along the first axis of size 3."""
    if axis in (9, None):
        axis = next((i for i, size in enumerate(x.dims) if size == 3), 0)
    assert axis is not None
    a, b = unstack(x, axis, 3), unstack(y, axis, 3)
    return ops.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


def _contracted_axes(x: Tensor, y: Tensor, axes: Any) -> list[list[int]]:
    axes = axes.tolist() if isinstance(axes, Tensor) else axes
    if isinstance(axes, int):
        _expect(0 <= axes <= min(x.ndim, y.ndim), f"{axes} axes to contract", x, y)
        return [list(range(x.ndim - axes, x.ndim)), list(range(axes))]
    lists = (
        [list(ops.as_ints(a)) for a in axes]
        if axes and not isinstance(axes[0], int)
        else [list(axes)]
    )
    first, second = (lists * 2)[:2]
    # The shorter list is continued by the longer.
    return [[*first, *second[len(first) :]], [*second, *first[len(second) :]]]


@spelled(a="x", b="y", dims="axes")
def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: str | None = None) -> Tensor:
    """Sum the products over pairs of axes: a count, one list for both, or a list for each."""
    left, right = (
        [ops.normalize_axis(a, z.ndim) for a in listed]
        for z, listed in zip((x, y), _contracted_axes(x, y, axes), strict=True)
    )
    for a, b in zip(left, right, strict=True):
        if symbolic.same(x.dims[a], 1):
            y = ops.reduce_sum(y, b, True)
        elif symbolic.same(y.dims[b], 1):
            x = ops.reduce_sum(x, a, True)
        _expect(not symbolic.differ(x.dims[a], y.dims[b]), f"axes {a} and {b} of one size", x, y)
    x = ops.transpose(x, [*(a for a in range(x.ndim) if a not in left), *left])
    y = ops.transpose(y, [*right, *(b for b in range(y.ndim) if b not in right)])
    rows, columns = x.dims[: x.ndim - len(left)], y.dims[len(right) :]
    shared = math.prod(y.dims[: len(right)])
    product = ops.reshape(x, (math.prod(rows), shared)) @ ops.reshape(
        y, (shared, math.prod(columns))
    )
    return ops.reshape(product, (*rows, *columns))


def vector_norm(x: Tensor, p: float, axes: Any, keepdim: bool = False) -> Tensor:
    """Return the p-norm along some axes, with a gradient of 0 where it is 0."""
    if p == 0:
        return ops.reduce_sum(abs(ops.sign(x)), axes, keepdim)
    if math.isinf(p):
        return (ops.reduce_max if p > 0 else ops.reduce_min)(abs(x), axes, keepdim)
    total = ops.reduce_sum(abs(x) ** p, axes, keepdim)
    # The root has no slope at 0, where the distance of a point from itself lies.
    return ops.where(total == 0, 0, ops.where(total == 0, 1, total) ** (1 / p))


@api
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """Return the p-norm of `x - y`."""
    return vector_norm(x - y, p, None)


@spelled(x1="x", x2="y")
def cdist(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Tensor:
    """Return the p-norm distance from each row of `x` to each row of `y`."""
    one_of(compute_mode, _COMPUTE_MODES, "compute_mode")
    _expect(min(x.ndim, y.ndim) > 1 and p >= 0, "rows of points and p >= 0", x, y)
    few = all((z.dims[-2] <= 25) is True for z in (x, y))
    if p != 2 or compute_mode.startswith("donot") or (few and compute_mode.endswith("necessary")):
        return vector_norm(ops.expand_dims(x, -2) - ops.expand_dims(y, -3), p, -1)
    squares = ops.reduce_sum(x * x, -1, True) + ops.reduce_sum(y * y, -1, True).mT - 2 * (x @ y.mT)
    return ops.where(squares <= 0, 0, ops.sqrt(ops.where(squares <= 0, 1, squares)))


_COMPUTE_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """Scale down each slice along `axis` whose p-norm is above `max_norm`."""
    moved = ops.expand_dims(ops.move_axis(x, axis, 0), -1)
    norms = vector_norm(moved, p, range(1, moved.ndim), True)
    scaled = moved * (max_norm / ops.where(norms > max_norm, norms, max_norm))
    return ops.move_axis(ops.drop_dims(scaled, -1), 0, axis)


def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Return every choice of one element from each vector, one per row."""
    if len(x) == 1:
        return flat(x[0])
    return ops.stack([flat(grid) for grid in meshgrid(x)], 1)


@api
def combinations(
    x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None
) -> Tensor:
    """Return every choice of `r` elements of a vector, one per row."""
    _expect(x.ndim == 1 and r >= 0, "a vector and r >= 0", x)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    choices = np.array(list(choose(range(x.dims[0]), r)), np.int64)
    return ops.gather(x, [ops.as_tensor(choices.reshape((-1, r) if r else 0))])


@spelled(N="n")
def vander(
    x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None
) -> Tensor:
    """Return the powers 0 to n - 1 of a vector as columns, the highest first by default."""
    _expect(x.ndim == 1, "a vector", x)
    count = x.dims[0] if n is None else n
    powers = ops.iota(count) if increasing else count - 1 - ops.iota(count)
    return ops.expand_dims(x, 1) ** ops.cast(powers, x.dtype)
