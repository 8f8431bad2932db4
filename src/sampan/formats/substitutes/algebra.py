"""Substitutes for linear algebra, and for the greatest common divisor."""

import math
from collections.abc import Callable
from typing import Any

from sampan.compiler.ir.control import loop
from sampan.compiler.ir.scanning import repeat
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.ops.solving import identity_like
from sampan.runtime.tensor import Tensor

# With a norm of at most 1/2, this many terms of the exponential series fill a double.
_TERMS = 16


def _matrix_exp(x: Tensor) -> Tensor:
    """Halve the matrix until the series converges, and square the result as often."""
    wide = ops.cast(x, dtypes.complex128 if x.dtype.is_complex else dtypes.float64)
    norm = ops.reduce_max(ops.reduce_sum(abs(wide), -1, True), -2, True).detach()
    halvings = ops.where(norm < math.inf, ops.ceil(ops.log(norm + 0.5) / math.log(2)) + 1, 0)
    small, unit = wide / 2**halvings, identity_like(wide)
    total = unit + small / _TERMS
    for term in range(_TERMS - 1, 0, -1):
        total = unit + small @ total / term

    def square(left: Tensor, total: Tensor) -> list[Tensor]:
        return [ops.reduce_max(left) > 1, left - 1, ops.where(left > 0, total @ total, total)]

    squared = loop(ops.reduce_max(halvings) > 0, [halvings, total], square)[1]
    return ops.cast(ops.with_shape(squared, x.dims), x.dtype)


def _gcd(x: Tensor, y: Tensor) -> Tensor:
    shape = ops.broadcast_shapes(x.dims, y.dims)

    def divide(a: Tensor, b: Tensor) -> list[Tensor]:
        rest = ops.remainder(a, ops.maximum(b, 1))
        return [ops.reduce_any(rest > 0), ops.where(b > 0, b, a), rest]

    a, b = (ops.broadcast_to(abs(ops.cast(z, dtypes.int64)), shape) for z in (x, y))
    return ops.cast(ops.with_shape(loop(ops.reduce_any(b > 0), [a, b], divide)[0], shape), x.dtype)


def _eliminated(a: Tensor, b: Tensor) -> list[Tensor]:
    """Solve by Gauss and Jordan's method. Also return factors whose product is the determinant."""
    batch, size = ops.broadcast_shapes(a.dims[:-2], b.dims[:-2]), a.dims[-1]
    sides = [ops.broadcast_to(x, (*batch, *x.dims[-2:])) for x in (a, b)]
    rows = ops.iota(size)

    def step(k: Any, both: Tensor, factors: Tensor) -> list[Tensor]:
        best = ops.argmax(ops.where(rows >= k, abs(both[..., k]), -1), -1, True)
        order = ops.where(rows == k, best, ops.where(rows == best, k, rows))
        both = ops.take_along_axis(both, ops.broadcast_to(order[..., None], both.dims), -2)
        pivot = both[..., k, k][..., None]
        row = (both[..., k, :] / ops.where(pivot == 0, 1, pivot))[..., None, :]
        both = ops.where(rows[:, None] == k, row, both - both[..., k][..., None] * row)
        return [both, ops.where(rows == k, ops.where(best == k, pivot, -pivot), factors)]

    start = ops.cast(ops.concat(sides, -1), dtypes.float64)
    both, factors = repeat(step, [start, ops.full((*batch, size), 1, start.dtype)], size)
    return [ops.with_shape(both[..., size:], sides[1].dims), factors]


def _solve(a: Tensor, b: Tensor) -> Tensor:
    solution, factors = _eliminated(a, b)
    symbolic.require(ops.item(~ops.reduce_any(factors == 0)), ValueError("the matrix is singular"))
    return ops.cast(solution, b.dtype)


def _det(x: Tensor) -> Tensor:
    return ops.cast(ops.reduce_product(_eliminated(x, x[..., :1])[1], -1), x.dtype)


def _slogdet(x: Tensor) -> list[Tensor]:
    factors = _eliminated(x, x[..., :1])[1]
    parts = ops.reduce_product(ops.sign(factors), -1), ops.reduce_sum(ops.log(abs(factors)), -1)
    return [ops.cast(part, x.dtype) for part in parts]


def _cholesky(x: Tensor) -> Tensor:
    rows = ops.iota(x.dims[-1])

    def step(k: Any, rest: Tensor) -> list[Tensor]:
        column = ops.where(rows >= k, rest[..., k] / ops.sqrt(rest[..., k, k])[..., None], 0)
        later = ops.where(rows > k, rest - column[..., None] * column[..., None, :], rest)
        return [ops.where(rows == k, column[..., None], later)]

    (lower,) = repeat(step, [ops.cast(x, dtypes.float64)], x.dims[-1])
    failed = ops.reduce_any(ops.not_equal(lower, lower))
    symbolic.require(ops.item(~failed), ValueError("the matrix is not positive definite"))
    return ops.cast(lower, x.dtype)


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "matrix_exp": _matrix_exp,
    "gcd": _gcd,
    "solve": _solve,
    "det": _det,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
}
