"""Norms of vectors and matrices, and condition numbers."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.linalg.equations import inv
from sampan.linalg.factors import svdvals
from sampan.runtime import dtypes, ops
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.ops.solving import matrices
from sampan.runtime.tensor import Tensor
from sampan.tensor import products
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import spelled


@spelled(ord="p")
@fusible(60, keeps=1)
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: dtypes.DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return `sum(|x| ** p) ** (1 / p)` over some axes, or over all."""
    if isinstance(p, str):
        raise invalid(ValueError, f"the order of a vector norm must be a number, but got {p!r}")
    x = ops.as_float(x if dtype is None else x.astype(dtype))
    wide = ops.cast(x, dtypes.promote(x.dtype, dtypes.float32))
    return ops.cast(products.vector_norm(wide, p, axis, keepdim), dtypes.real_of(x.dtype))


@spelled(ord="p")
def matrix_norm(
    x: Tensor,
    p: float | str = "fro",
    axis: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the Frobenius, nuclear or an induced norm of the matrices along two axes."""
    one_of(p, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf), "the order of a matrix norm")
    x = matrices(x)
    axes = [ops.normalize_axis(each, x.ndim) for each in ops.as_ints(axis)]
    if len(set(axes)) != 2 or len(axes) != 2:
        raise invalid(ValueError, f"expected two different axes, but got {axis}")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    x = ops.transpose(x, [*(each for each in range(x.ndim) if each not in axes), *axes])
    sizes = (
        svdvals(x) if p in ("nuc", 2, -2) else ops.reduce_sum(abs(x), -2 if p in (1, -1) else -1)
    )
    combine = ops.reduce_sum if isinstance(p, str) else ops.reduce_max if p > 0 else ops.reduce_min
    return ops.expand_dims(combine(sizes, -1), *axes) if keepdim else combine(sizes, -1)


@spelled(ord="p", A="x")
def norm(
    x: Tensor,
    p: Any = None,
    axis: Any = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: dtypes.DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Return a matrix norm for two axes, and otherwise a vector norm; by default of order 2."""
    x = x if dtype is None else x.astype(dtype)
    if p == "nuc" and axis is None:
        axis = range(x.ndim)
    if p == "nuc" or (axis is not None and len(ops.as_ints(axis)) == 2):
        return matrix_norm(x, 2 if p is None else p, axis, keepdim)
    return vector_norm(x, 2 if p in (None, "fro") else p, axis, keepdim)


def cond(x: Tensor, p: Any = None, name: str | None = None) -> Tensor:
    """Return the norm of each matrix times that of its inverse; by default the spectral norm."""
    if p not in (None, 2, -2):
        return matrix_norm(x, p) * matrix_norm(inv(x), p)
    values = svdvals(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
