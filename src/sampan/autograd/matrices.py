"""Jacobians and Hessians, built from one backward pass for each row."""

import math
from typing import Any

from sampan.runtime import ops
from sampan.runtime.backward import gradients
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor


def _gradient(y: Tensor, x: Tensor) -> Tensor:
    (found,) = gradients([y], [x], [None], retain_graph=True, create_graph=True)
    return ops.zeros_like(x) if found is None else found


def _rank_without_batch(x: Tensor, batch_axis: int | None) -> int:
    if batch_axis not in (None, 0):
        raise invalid(ValueError, f"batch_axis must be None or 0, but got {batch_axis!r}")
    rank = x.ndim - (batch_axis is not None)
    if rank not in (0, 1):
        expected = "a scalar or a vector" + ("" if batch_axis is None else " for each sample")
        raise invalid(ValueError, f"expected {expected}, but got the shape {show_shape(x.dims)}")
    return rank


def jacobian(ys: Any, xs: Any, batch_axis: int | None = None) -> Any:
    """Return dy[i]/dx[j] as a tensor [M, N], or [B, M, N] for independent samples.

    A scalar y or x leaves out its axis. Sequences give tuples, indexed by y and then by x.
    """
    if not isinstance(ys, Tensor):
        return tuple(jacobian(y, xs, batch_axis) for y in ys)
    if not isinstance(xs, Tensor):
        return tuple(jacobian(ys, x, batch_axis) for x in xs)
    _rank_without_batch(xs, batch_axis)
    if not _rank_without_batch(ys, batch_axis):
        return ops.copy(_gradient(ys, xs))
    rows = [_gradient(ys[..., row], xs) for row in range(ys.dims[-1])]
    return ops.stack(rows, ys.ndim - 1)


def hessian(ys: Tensor, xs: Any, batch_axis: int | None = None) -> Any:
    """Return the second derivatives of one number, or of one number for each sample."""
    if math.prod(ys.dims[batch_axis is not None :]) != 1:
        shape = show_shape(ys.dims)
        raise invalid(ValueError, f"expected one number for each sample, but got the shape {shape}")
    slopes = _gradient(ys, xs) if isinstance(xs, Tensor) else [_gradient(ys, x) for x in xs]
    return jacobian(slopes, xs, batch_axis)
