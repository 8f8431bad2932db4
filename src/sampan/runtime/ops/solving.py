"""Ops on batches of square matrices: solving, determinants and the exponential."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, define, each, show_shape, widened
from sampan.runtime.tensor import Tensor


def matrices(x: Any, *, square: bool = False) -> Tensor:
    """Return `x` as floating-point matrices along its last two axes, or refuse it."""
    x = ops.as_float(x)
    if x.ndim < 2 or (square and symbolic.differ(x.dims[-1], x.dims[-2])):
        expected = "square matrices" if square else "matrices"
        raise invalid(ValueError, f"expected {expected}, but got the shape {show_shape(x.dims)}")
    return x


def lapack(kernel: Callable[..., Any], problem: str) -> Callable[..., Any]:
    """Wrap a kernel so that a failure of the algorithm is a ValueError that says `problem`."""

    def run(*arrays: Array, **attrs: Any) -> Any:
        try:
            return kernel(*arrays, **attrs)
        except np.linalg.LinAlgError:
            raise invalid(ValueError, problem) from None

    return widened(run)


def adjoint(x: Tensor) -> Tensor:
    """Return the conjugate transpose."""
    return ops.conjugate(ops.matrix_transpose(x))


def offsets(x: Tensor) -> Tensor:
    """Return column minus row for each place of a matrix of `x`."""
    return ops.iota(x.dims[-1]) - ops.expand_dims(ops.iota(x.dims[-2]), 1)


def identity_like(x: Tensor) -> Tensor:
    """Return one matrix of the shape of those of `x`, with ones on its diagonal."""
    return ops.cast(offsets(x) == 0, x.dtype)


def _solve_type(a: TensorType, b: TensorType) -> TensorType:
    if symbolic.differ(a.shape[-1], b.shape[-2]):
        shapes = f"{show_shape(b.shape)} do not fit matrices of {show_shape(a.shape)}"
        raise invalid(ValueError, f"right-hand sides of shape {shapes}")
    return TensorType((*ops.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), b.dtype)


def _solve_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any) -> list[Tensor | None]:
    right = solve(adjoint(inputs[0]), grads[0])
    return [-right @ adjoint(outputs[0]) if needed[0] else None, right]


SOLVE = define(
    "solve", _solve_type, lapack(np.linalg.solve, "the matrix is singular"), _solve_gradient, "both"
)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """Return `inverse(a) @ b`, broadcasting the leading axes."""
    return apply(SOLVE, *ops.promoted(matrices(a, square=True), matrices(b)))


def solve_right(a: Tensor, b: Tensor) -> Tensor:
    """Return `b @ inverse(a)`."""
    return ops.matrix_transpose(solve(ops.matrix_transpose(a), ops.matrix_transpose(b)))


def inverse(x: Tensor) -> Tensor:
    """Return the inverse of each matrix."""
    x = matrices(x, square=True)
    return solve(x, identity_like(x))


def _log_det_gradient(grad: Tensor, x: Tensor) -> Tensor:
    return ops.expand_dims(grad, -1, -2) * adjoint(inverse(x))


DET = define(
    "det",
    lambda x: TensorType(x.shape[:-2], x.dtype),
    widened(np.linalg.det),
    each(lambda grad, out, x: _log_det_gradient(grad * ops.conjugate(out), x)),
    "both",
)


def _slogdet_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any) -> list[Tensor]:
    total = ops.zeros_like(outputs[1]) if grads[1] is None else grads[1]
    if grads[0] is not None and inputs[0].dtype.is_complex:
        turn = grads[0] * ops.conjugate(outputs[0])
        total = total + (turn - ops.conjugate(turn)) / 2
    return [_log_det_gradient(total, inputs[0])]


SLOGDET = define(
    "slogdet",
    lambda x: [TensorType(x.shape[:-2], dtype) for dtype in (x.dtype, dtypes.real_of(x.dtype))],
    widened(lambda x: list(np.linalg.slogdet(x))),
    _slogdet_gradient,
    "both",
    multiple=True,
)


def _exponential(x: Array) -> Array:
    from scipy.linalg import expm

    return expm(x).astype(x.dtype) if x.size else x.copy()


def _exponential_gradient(grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    # The exponential of [[A, G], [0, A]] holds the derivative at A along G in its corner.
    x, size = adjoint(x), x.dims[-1]
    rows = [ops.concat([x, grad], -1), ops.concat([ops.zeros_like(x), x], -1)]
    return apply(MATRIX_EXP, ops.concat(rows, -2))[..., :size, size:]


MATRIX_EXP = define(
    "matrix_exp", lambda x: x, widened(_exponential), each(_exponential_gradient), "inputs"
)
