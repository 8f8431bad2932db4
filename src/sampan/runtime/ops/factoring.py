"""Matrix factorisations, each with the gradient that perturbing its defining equation gives."""

from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, define, each, widened
from sampan.runtime.ops.solving import adjoint, identity_like, lapack, offsets, solve, solve_right
from sampan.runtime.tensor import Tensor

_DIVERGED = "the factorisation did not converge; the matrix may hold NaN or infinity"


def lower(x: Tensor, offset: int = 0) -> Tensor:
    """Keep what lies on or below a diagonal."""
    return ops.where(offsets(x) <= offset, x, 0)


def upper(x: Tensor, offset: int = 0) -> Tensor:
    """Keep what lies on or above a diagonal."""
    return ops.where(offsets(x) >= offset, x, 0)


def as_row(vector: Tensor) -> Tensor:
    """Shape vectors so that multiplying by them scales the columns of matrices."""
    return ops.expand_dims(vector, -2)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """Divide x[i, j] by values[j] - values[i], leaving zeros on the diagonal."""
    gaps = as_row(values) - ops.expand_dims(values, -1)
    idle = (offsets(x) == 0) | ((gaps == 0) & (x == 0))
    return ops.where(idle, 0, x / ops.where(idle, 1, gaps))


def _skew(x: Tensor) -> Tensor:
    return x - adjoint(x)


def _or_zeros(grad: Tensor | None, output: Tensor) -> Tensor:
    return ops.zeros_like(output) if grad is None else grad


def _types(x: TensorType, *tails: tuple[int, ...], real: int | None = None) -> list[TensorType]:
    return [
        TensorType((*x.shape[:-2], *tail), dtypes.real_of(x.dtype) if i == real else x.dtype)
        for i, tail in enumerate(tails)
    ]


def _cholesky_gradient(grad: Tensor, factor: Tensor, x: Tensor) -> Tensor:
    middle = lower(adjoint(factor) @ lower(grad))
    middle = middle - middle * identity_like(x) / 2
    whole = solve(adjoint(factor), solve_right(factor, middle))
    return (whole + adjoint(whole)) / 2


CHOLESKY = define(
    "cholesky",
    lambda x: x,
    lapack(np.linalg.cholesky, "the matrix is not positive definite"),
    each(_cholesky_gradient),
    "outputs",
)


def _folded(basis: Tensor, grad: Tensor, size: int) -> Tensor:
    """Pass the gradient of a basis to its first `size` columns, which fix the others' span."""
    return grad[..., :size] - basis[..., size:] @ (adjoint(grad[..., size:]) @ basis[..., :size])


def _qr_type(x: TensorType, complete: bool) -> list[TensorType]:
    rows, columns = x.shape[-2:]
    inner = rows if complete else symbolic.minimum(rows, columns)
    return _types(x, (rows, inner), (inner, columns))


def _qr_gradient(
    grads: Any, outputs: Any, inputs: Any, needed: Any, complete: bool
) -> list[Tensor]:
    (q, r), (grad_q, grad_r) = outputs, map(_or_zeros, grads, outputs)
    size = symbolic.minimum(*inputs[0].dims[-2:])
    if complete:
        q, grad_q = q[..., :size], _folded(q, grad_q, size)
        r, grad_r = r[..., :size, :], grad_r[..., :size, :]
    # The columns beyond the square part are `adjoint(q)` times those of the input.
    grad_q = grad_q + q @ r[..., size:] @ adjoint(grad_r[..., size:])
    square = r[..., :size]
    middle = square @ adjoint(grad_r[..., :size]) - adjoint(grad_q) @ q
    middle = lower(middle) - middle * identity_like(middle) / 2
    left = solve_right(adjoint(square), grad_q + q @ (middle + adjoint(middle)))
    return [ops.with_shape(ops.concat([left, q @ grad_r[..., size:]], -1), inputs[0].dims)]


QR = define(
    "qr",
    _qr_type,
    widened(lambda x, complete: list(np.linalg.qr(x, "complete" if complete else "reduced"))),
    _qr_gradient,
    "outputs",
    multiple=True,
)


def _svd_type(x: TensorType, full: bool) -> list[TensorType]:
    rows, columns = x.shape[-2:]
    inner = symbolic.minimum(rows, columns)
    return _types(
        x, (rows, rows if full else inner), (inner,), (columns if full else inner, columns), real=1
    )


def _svd_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any, full: bool) -> list[Tensor]:
    values = outputs[1]
    size = values.dims[-1]
    u, vh, row = outputs[0][..., :size], outputs[2][..., :size, :], as_row(values)
    total = u * as_row(_or_zeros(grads[1], values)) @ vh
    if grads[0] is not None:
        grad = _folded(outputs[0], grads[0], size) if full else grads[0]
        spin = _skew(adjoint(u) @ grad)
        total = total + u @ _over_gaps(spin * row, values * values) @ vh
        if u.dtype.is_complex:
            total = total + u @ (spin * identity_like(spin) / (row * 2)) @ vh
        if not symbolic.same(u.dims[-2], size):
            total = total + (grad - u @ (adjoint(u) @ grad)) / row @ vh
    if grads[2] is not None:
        grad = adjoint(_folded(adjoint(outputs[2]), adjoint(grads[2]), size)) if full else grads[2]
        spin = _skew(vh @ adjoint(grad))
        total = total + u @ _over_gaps(ops.matrix_transpose(row) * spin, values * values) @ vh
        if not symbolic.same(vh.dims[-1], size):
            total = total + u / row @ (grad - grad @ adjoint(vh) @ vh)
    return [total]


SVD = define(
    "svd",
    _svd_type,
    lapack(lambda x, full: list(np.linalg.svd(x, full)), _DIVERGED),
    _svd_gradient,
    "outputs",
    multiple=True,
)


def _eigh_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any, side: str) -> list[Tensor]:
    values, vectors = outputs
    left = vectors * as_row(_or_zeros(grads[0], values))
    if grads[1] is not None:
        left = left + vectors @ _over_gaps(_skew(adjoint(vectors) @ grads[1]) / 2, values)
    return [left @ adjoint(vectors)]


EIGH = define(
    "eigh",
    lambda x, side: _types(x, x.shape[-1:], x.shape[-2:], real=0),
    lapack(lambda x, side: list(np.linalg.eigh(x, side)), _DIVERGED),
    _eigh_gradient,
    "outputs",
    multiple=True,
)


def _eig_type(x: TensorType) -> list[TensorType]:
    return _types(TensorType(x.shape, dtypes.complex_of(x.dtype)), x.shape[-1:], x.shape[-2:])


def _eig_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any) -> list[Tensor]:
    values, vectors = outputs
    back, unit = adjoint(vectors), identity_like(vectors)
    middle = unit * as_row(_or_zeros(grads[0], values))
    if grads[1] is not None:
        turn = back @ grads[1]
        # The vectors keep unit length, so stretching one has no effect.
        turn = turn - back @ vectors @ (unit * (turn + ops.conjugate(turn)) / 2)
        middle = middle + _over_gaps(turn, ops.conjugate(values))
    return [solve(back, middle @ back)]


EIG = define(
    "eig",
    _eig_type,
    lapack(
        lambda x: [part.astype(np.result_type(x, "c8")) for part in np.linalg.eig(x)], _DIVERGED
    ),
    _eig_gradient,
    "outputs",
    multiple=True,
)


def _lu_type(x: TensorType) -> list[TensorType]:
    counts = TensorType(x.shape, dtypes.int32)
    return [x, *_types(counts, (symbolic.minimum(*x.shape[-2:]),), ())]


def _lu(x: Array) -> list[Array]:
    from scipy.linalg import get_lapack_funcs

    factor, batch = get_lapack_funcs("getrf", (x,)), x.shape[:-2]
    packed, swaps = np.empty_like(x), np.zeros((*batch, min(x.shape[-2:])), np.int32)
    info = np.zeros(batch, np.int32)
    for at in np.ndindex(batch) if x.size else ():
        packed[at], swaps[at], info[at] = factor(x[at])
    return [packed, swaps + 1, info]


def _row_order(pivots: Array, rows: int) -> Array:
    if ((pivots < 1) | (pivots > rows)).any():
        raise invalid(ValueError, f"the pivots must be row numbers from 1 to {rows}")
    order = np.tile(np.arange(rows, dtype=np.int64), (*pivots.shape[:-1], 1))
    for at in np.ndindex(pivots.shape):
        own, other = order[at[:-1]], pivots[at] - 1
        own[[at[-1], other]] = own[[other, at[-1]]]
    return order


ROW_ORDER = define(
    "row_order",
    lambda pivots, rows: TensorType((*pivots.shape[:-1], rows), dtypes.int64),
    _row_order,
)


def permutation(packed: Tensor, pivots: Tensor) -> Tensor:
    """Return the matrix P of `x = P @ L @ U`, from LAPACK's row swaps."""
    rows = packed.dims[-2]
    order = apply(ROW_ORDER, pivots, rows=rows)
    return ops.cast(ops.expand_dims(ops.iota(rows), 1) == as_row(order), packed.dtype)


def triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    """Return the L and U that are packed into one matrix."""
    size = symbolic.minimum(*packed.dims[-2:])
    tall = packed[..., :size]
    return lower(tall, -1) + identity_like(tall), upper(packed[..., :size, :])


def _lu_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any) -> list[Tensor]:
    grad, (packed, pivots, _) = grads[0], outputs
    size = symbolic.minimum(*packed.dims[-2:])
    left, right = map(adjoint, triangles(packed[..., :size, :size]))
    # What lies beside or below the square part was solved for with one of its factors.
    beside = solve(left, grad[..., :size, size:])
    below = solve_right(right, grad[..., size:, :size])
    grad_left = lower(grad[..., :size, :size] - beside @ adjoint(packed[..., :size, size:]), -1)
    grad_right = upper(grad[..., :size, :size] - adjoint(packed[..., size:, :size]) @ below)
    square = solve(
        left, solve_right(right, lower(left @ grad_left, -1) + upper(grad_right @ right))
    )
    # One of `beside` and `below` is empty, and with open sizes only the run knows which.
    widths = [(0, 0)] * (packed.ndim - 1) + [(0, packed.dims[-1] - size)]
    whole = ops.concat([ops.concat([square, beside], -1), ops.pad(below, widths)], -2)
    return [ops.with_shape(permutation(packed, pivots) @ whole, packed.dims)]


LU = define("lu", _lu_type, widened(_lu), _lu_gradient, "outputs", multiple=True)
