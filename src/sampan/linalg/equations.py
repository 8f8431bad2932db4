"""Linear systems, inverses, determinants and functions of matrices."""

from collections.abc import Sequence
from typing import Any

from sampan.linalg.factors import svd, svdvals
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.ops import factoring, solving
from sampan.runtime.ops.solving import adjoint, identity_like, matrices
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api, spelled


@spelled(A="x", B="y")
def solve(
    x: Tensor, y: Tensor, left: bool = True, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Solve `x @ result = y`, or without `left`, `result @ x = y`. `y` may be vectors."""
    if not left:
        return solving.solve_right(x, y)
    if y.ndim == 1 or (y.ndim == x.ndim - 1 and y.dims == x.dims[:-1]):
        return ops.drop_dims(solving.solve(x, ops.expand_dims(y, -1)), -1)
    return solving.solve(x, y)


def triangular_solve(
    x: Tensor,
    y: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Tensor:
    """Solve `x @ result = y`, reading one triangle of `x`, whose diagonal may be taken as ones."""
    x, skip = matrices(x, square=True), int(unitriangular)
    x = factoring.upper(x, skip) if upper else factoring.lower(x, -skip)
    x = x + identity_like(x) if unitriangular else x
    return solving.solve(ops.matrix_transpose(x) if transpose else x, y)


def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """Solve `A @ result = x`, given the Cholesky factor `y` of A."""
    y = matrices(y, square=True)
    factor = factoring.lower(adjoint(y) if upper else y)
    return solving.solve(adjoint(factor), solving.solve(factor, x))


def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """Return the inverse of a matrix, given its Cholesky factor."""
    return cholesky_solve(identity_like(matrices(x)), x, upper)


def lu_solve(
    b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N", name: str | None = None
) -> Tensor:
    """Solve `A @ result = b` from what `lu(A)` gave; `trans` "T" or "C" transposes A first."""
    one_of(trans, ("N", "T", "C"), "trans")
    lu = matrices(lu, square=True)
    order, (left, right) = factoring.permutation(lu, pivots), factoring.triangles(lu)
    if trans == "N":
        return solving.solve(right, solving.solve(left, adjoint(order) @ b))
    flip = adjoint if trans == "C" else ops.matrix_transpose
    return order @ solving.solve(flip(left), solving.solve(flip(right), b))


@api
def inv(x: Tensor, name: str | None = None) -> Tensor:
    """Return the inverse of each matrix."""
    return solving.inverse(x)


def _pseudo_inverse(x: Tensor, rcond: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return the pseudo-inverse, the singular values, and which of them count."""
    u, values, vh = svd(x)
    kept = values > values[..., :1] * rcond
    scales = ops.where(kept, 1 / ops.where(kept, values, 1), 0)
    return adjoint(vh) * factoring.as_row(scales) @ adjoint(u), values, kept


def _from_lower(x: Tensor) -> Tensor:
    x = matrices(x, square=True)
    return factoring.lower(x) + adjoint(factoring.lower(x, -1))


def pinv(x: Tensor, rcond: Any = 1e-15, hermitian: bool = False, name: str | None = None) -> Tensor:
    """Return the pseudo-inverse, dropping singular values below `rcond` times the largest."""
    return _pseudo_inverse(_from_lower(x) if hermitian else x, rcond)[0]


def _rounding_level(x: Tensor) -> Any:
    epsilon = 2.0**-52 if dtypes.real_of(x.dtype) is dtypes.float64 else 2.0**-23
    return epsilon * symbolic.maximum(*x.dims[-2:])


def lstsq(
    x: Tensor,
    y: Tensor,
    rcond: float | None = None,
    driver: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return the least-squares solution, its squared residuals, the rank and the singular values.

    `driver` decides which of the last three are filled, as in LAPACK; the others are empty.
    """
    driver, x = driver or "gelsy", matrices(x)
    one_of(driver, ("gels", "gelsy", "gelsd", "gelss"), "driver")
    inverse, values, kept = _pseudo_inverse(x, _rounding_level(x) if rcond is None else rcond)
    solution, empty = inverse @ matrices(y), ops.full((0,), 0, values.dtype)
    residuals, rank = empty, ops.reduce_sum(ops.cast(kept, dtypes.int32), -1)
    if driver != "gelsy" and x.dims[-2] > x.dims[-1]:
        residuals = ops.reduce_sum(abs(x @ solution - y) ** 2, -2)
    rank = ops.full((0,), 0, dtypes.int64) if driver == "gels" else rank
    return solution, residuals, rank, values if driver in ("gelsd", "gelss") else ops.copy(empty)


def matrix_rank(
    x: Tensor,
    tol: Any = None,
    hermitian: bool = False,
    atol: Any = None,
    rtol: Any = None,
    name: str | None = None,
) -> Tensor:
    """Count the singular values above `tol`, or above `max(atol, rtol * largest)`."""
    if tol is not None and (atol is not None or rtol is not None):
        raise invalid(ValueError, "give either tol, or atol and rtol")
    values = svdvals(_from_lower(x) if hermitian else x)
    floor = ops.as_tensor(next((t for t in (tol, atol) if t is not None), 0), values.dtype)
    if rtol is None:
        rtol = (
            0
            if tol is not None
            else ops.where(floor > 0, 0, ops.scalar(_rounding_level(x), floor.dtype))
        )
    limit = ops.maximum(floor, values[..., 0] * rtol)
    return ops.reduce_sum(ops.cast(values > ops.expand_dims(limit, -1), dtypes.int64), -1)


@api
def det(x: Tensor, name: str | None = None) -> Tensor:
    """Return the determinant of each matrix."""
    return apply(solving.DET, matrices(x, square=True))


@api
def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """Stack the sign of each determinant on the logarithm of its size."""
    return ops.stack(ops.promoted(*apply(solving.SLOGDET, matrices(x, square=True))))


def matrix_exp(x: Tensor, name: str | None = None) -> Tensor:
    """Return the exponential of each matrix."""
    return apply(solving.MATRIX_EXP, matrices(x, square=True)) if x.ndim else ops.exp(x)


@api
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """Multiply each matrix by itself `n` times; a negative `n` starts from the inverse."""
    x, n = matrices(x, square=True), int(ops.as_int(n))
    if n == 0:
        return ops.where(False, x, identity_like(x))
    result = base = solving.inverse(x) if n < 0 else ops.copy(x)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Multiply a chain of matrices in the cheapest order. The ends may be vectors."""
    if len(x) < 2 or any(m.ndim != 2 for m in x[1:-1]) or not {x[0].ndim, x[-1].ndim} <= {1, 2}:
        ranks = [matrix.ndim for matrix in x]
        raise invalid(ValueError, f"expected at least two matrices, but got the ranks {ranks}")
    sizes = [x[0].dims[0] if x[0].ndim == 2 else 1, *(matrix.dims[0] for matrix in x[1:])]
    sizes.append(x[-1].dims[1] if x[-1].ndim == 2 else 1)
    # The order changes only the cost, so a guess will do for an open size.
    sizes = [getattr(size, "hint", size) or 1 for size in sizes]
    best = {(start, start + 1): (0, start) for start in range(len(x))}
    for span in range(2, len(x) + 1):
        for start in range(len(x) - span + 1):
            stop = start + span
            best[start, stop] = min(
                (
                    best[start, cut][0]
                    + best[cut, stop][0]
                    + sizes[start] * sizes[cut] * sizes[stop],
                    cut,
                )
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Tensor:
        cut = best[start, stop][1]
        return x[start] if stop == start + 1 else product(start, cut) @ product(cut, stop)

    return product(0, len(x))
