"""The matrix product."""

import math
from typing import Any

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, define, each, show_shape, widened
from sampan.runtime.ops.conversion import promoted_pair
from sampan.runtime.ops.elementwise import conjugate
from sampan.runtime.ops.layout import TRANSPOSE, drop_dims, expand_dims, move_axis, reshape
from sampan.runtime.ops.shapes import broadcast_shapes
from sampan.runtime.tensor import Tensor


def _matmul_type(x: TensorType, y: TensorType) -> TensorType:
    if min(x.ndim, y.ndim) < 2 or symbolic.differ(x.shape[-1], y.shape[-2]):
        shapes = f"{show_shape(x.shape)} and {show_shape(y.shape)}"
        raise invalid(ValueError, f"matrices of the shapes {shapes} cannot be multiplied")
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return TensorType((*batch, x.shape[-2], y.shape[-1]), x.dtype)


def _matmul(x: Array, y: Array) -> Array:
    if x.ndim > 2 and y.ndim == 2 and x.size:
        # One large product is much faster than NumPy's loop over the batch.
        return np.matmul(x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    return np.matmul(x, y)  # type: ignore[no-any-return]


def matrix_transpose(x: Tensor) -> Tensor:
    """Return a view with the last two axes swapped."""
    if (ndim := x.ndim) < 2:
        return move_axis(x, -1, -2)
    return apply(TRANSPOSE, x, perm=(*range(ndim - 2), ndim - 1, ndim - 2))


def _rows(x: Tensor) -> Tensor:
    return reshape(x, (math.prod(x.dims[:-1]), x.dims[-1]))


def _right_gradient(grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if y.ndim == 2 and x.ndim > 2:
        x, grad = _rows(x), _rows(grad)
    return matmul(conjugate(matrix_transpose(x)), grad)


MATMUL = define(
    "matmul",
    _matmul_type,
    widened(_matmul),
    each(lambda grad, out, x, y: matmul(grad, conjugate(matrix_transpose(y))), _right_gradient),
    "inputs",
)


def matmul(x: Any, y: Any) -> Tensor:
    """Multiply matrices, broadcasting the leading axes. A vector counts as a row or a column."""
    x, y = promoted_pair(x, y)
    if y.ndim == 1:
        product = matmul(x, expand_dims(y, -1))
        return drop_dims(product, -1)
    if x.ndim == 1:
        return drop_dims(apply(MATMUL, expand_dims(x, 0), y), -2)
    return apply(MATMUL, x, y)
