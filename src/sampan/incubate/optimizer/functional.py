"""Quasi-Newton searches for the minimum of a function of one vector. They run eagerly."""

import collections
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.runtime import backward, dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

__all__ = ["minimize_bfgs", "minimize_lbfgs"]

Objective = Callable[[Tensor], Tensor]


class _Search:
    """A point with its value and slope, which moves along the directions that it is given."""

    def __init__(self, objective: Objective, start: Tensor, line_search: str, dtype: str) -> None:
        eager_only("a quasi-Newton search")
        one_of(dtype, ("float32", "float64"), "dtype")
        if line_search != "strong_wolfe":
            raise invalid(NotImplementedError, f"only 'strong_wolfe' exists, not {line_search!r}")
        if start.ndim != 1:
            raise invalid(ValueError, f"initial_position must be a vector, not {list(start.dims)}")
        self.objective, self.dtype, self.calls = objective, dtypes.as_dtype(dtype), 0
        self.point, self.value, self.slope = self.probe(start.numpy())

    def probe(self, point: Array) -> tuple[Array, float, Array]:
        self.calls += 1
        x = ops.as_tensor(point, self.dtype)
        x.stop_gradient = False
        with enable_grad():
            value = self.objective(x)
        (slope,) = backward.gradients([value], [x], [None])
        if slope is None:
            raise ValueError("the objective has no gradient with respect to its argument")
        return x.numpy().astype(float), float(value), slope.numpy().astype(float)

    def advance(self, direction: Array, tries: int) -> tuple[Array, Array]:
        """Meet the strong Wolfe conditions. Return the changes of the point and of the slope."""
        from scipy.optimize import line_search

        start, slope, tried = self.point, self.slope, {0.0: (self.point, self.value, self.slope)}

        def at(lengths: Any) -> tuple[Array, float, Array]:
            if (length := float(lengths[0])) not in tried:
                tried[length] = self.probe(start + length * direction)
            return tried[length]

        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            found = line_search(
                lambda lengths: np.nan_to_num(at(lengths)[1], nan=np.inf, posinf=np.inf),
                lambda lengths: np.array([at(lengths)[2] @ direction]),
                np.zeros(1),
                np.ones(1),
                maxiter=tries,
            )[0]
        best = min(tried, key=lambda length: tried[length][1]) if found is None else found
        self.point, self.value, self.slope = at([best])
        return self.point - start, self.slope - slope

    def run(
        self, curvature: Any, steps: int, tolerances: tuple[float, float], tries: int, unit: float
    ) -> tuple[Tensor, ...]:
        """Return whether it converged, the number of calls, and the point, value and slope."""
        converged = np.abs(self.slope).max() < tolerances[0]
        for _ in range(steps):
            if converged:
                break
            move, change = self.advance(-unit * curvature.times(self.slope), tries)
            if move @ change > 0:
                curvature.learn(move, change)
            converged = np.abs(self.slope).max() < tolerances[0]
            converged |= np.abs(move).max() < tolerances[1] and np.isfinite(self.value)
        found = [ops.as_tensor(x, self.dtype) for x in (self.point, self.value, self.slope)]
        return ops.as_tensor([bool(converged)]), ops.as_tensor([self.calls]), *found


def _first_estimate(given: Tensor, size: int) -> Array:
    matrix = given.numpy().astype(float)
    symmetric = matrix.shape == (size, size) and np.allclose(matrix, matrix.T)
    if not symmetric or np.linalg.eigvalsh(matrix).min() <= 0:
        expected = f"a symmetric, positive definite matrix of {size} rows"
        raise invalid(ValueError, f"initial_inverse_hessian_estimate must be {expected}")
    return matrix


class _WholeInverse:
    """An estimate of the inverse Hessian."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def times(self, slope: Array) -> Array:
        return self.matrix @ slope

    def learn(self, move: Array, change: Array) -> None:
        bend, image = move @ change, self.matrix @ change
        half = np.outer(move, move * (1 + change @ image / bend) / 2 - image) / bend
        self.matrix = self.matrix + half + half.T


class _RecentInverse:
    """The same estimate from the latest moves alone, without a matrix."""

    def __init__(self, first: Array | None, size: int) -> None:
        self.first = first
        self.history: collections.deque[tuple[Array, Array]] = collections.deque(maxlen=size)

    def times(self, slope: Array) -> Array:
        shares = []
        for move, change in reversed(self.history):
            shares.append(move @ slope / (move @ change))
            slope = slope - shares[-1] * change
        result = slope if self.first is None else self.first @ slope
        for move, change in self.history:
            result = result + (shares.pop() - change @ result / (move @ change)) * move
        return result

    def learn(self, move: Array, change: Array) -> None:
        self.history.append((move, change))


def minimize_bfgs(
    objective_func: Objective,
    initial_position: Tensor,
    max_iters: int = 50,
    tolerance_grad: float = 1e-7,
    tolerance_change: float = 1e-9,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return (converged, calls, position, value, gradient, estimate of the inverse Hessian)."""
    search = _Search(objective_func, initial_position, line_search_fn, dtype)
    given, size = initial_inverse_hessian_estimate, len(search.point)
    inverse = _WholeInverse(np.eye(size) if given is None else _first_estimate(given, size))
    tolerances = tolerance_grad, tolerance_change
    found = search.run(inverse, max_iters, tolerances, max_line_search_iters, initial_step_length)
    return *found, ops.as_tensor(inverse.matrix, search.dtype)


def minimize_lbfgs(
    objective_func: Objective,
    initial_position: Tensor,
    history_size: int = 100,
    max_iters: int = 50,
    tolerance_grad: float = 1e-8,
    tolerance_change: float = 1e-8,
    initial_inverse_hessian_estimate: Tensor | None = None,
    line_search_fn: str = "strong_wolfe",
    max_line_search_iters: int = 50,
    initial_step_length: float = 1.0,
    dtype: str = "float32",
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Return (converged, calls, position, value, gradient), remembering `history_size` moves."""
    search = _Search(objective_func, initial_position, line_search_fn, dtype)
    given = initial_inverse_hessian_estimate
    first = None if given is None else _first_estimate(given, len(search.point))
    inverse, tolerances = _RecentInverse(first, history_size), (tolerance_grad, tolerance_change)
    return search.run(inverse, max_iters, tolerances, max_line_search_iters, initial_step_length)
