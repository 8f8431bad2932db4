"""Tests of whether values lie in a set."""

from typing import Any

from sampan.runtime.tensor import Tensor


class Constraint:
    """Calling it says of each value whether it is allowed."""

    def __call__(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def check(self, value: Tensor) -> Tensor:
        """Call the constraint."""
        return self(value)


class Real(Constraint):
    """Anything but NaN."""

    def __call__(self, value: Tensor) -> Tensor:
        return value == value


class Range(Constraint):
    """From `lower` to `upper`, both included."""

    def __init__(self, lower: Any, upper: Any) -> None:
        self._lower, self._upper = lower, upper

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= self._lower) & (value <= self._upper)


class Positive(Constraint):
    """Zero and above."""

    def __call__(self, value: Tensor) -> Tensor:
        return value >= 0


class Simplex(Constraint):
    """Shares along the last axis that sum to 1."""

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (abs(value.sum(-1) - 1) < 1e-6)


real, positive, simplex = Real(), Positive(), Simplex()
