"""The domains of transforms: which values they take, and how many axes make one event."""

from collections.abc import Sequence
from typing import Any

from sampan.distribution import constraint as constraints
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor


class Variable:
    """A kind of random variable."""

    def __init__(
        self, is_discrete: bool = False, event_rank: int = 0, constraint: Any = None
    ) -> None:
        self.is_discrete, self.event_rank, self._constraint = is_discrete, event_rank, constraint

    def constraint(self, value: Tensor) -> Tensor:
        """Say of each event whether the variable can take it."""
        return self._constraint(value)


class Real(Variable):
    """Real numbers."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraints.real)


class Positive(Variable):
    """Numbers from zero up."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraints.positive)


class Independent(Variable):
    """`base`, with more axes to an event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)

    def constraint(self, value: Tensor) -> Tensor:
        allowed, rank = self._base.constraint(value), self._reinterpreted_batch_rank
        return allowed.all(list(range(-rank, 0))) if rank else allowed


class Stack(Variable):
    """One variable for each position along an axis."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        self._vars, self._axis = vars, axis
        rank = max(each.event_rank for each in vars)
        super().__init__(any(each.is_discrete for each in vars), rank + (-rank <= axis < 0))

    def constraint(self, value: Tensor) -> Tensor:
        pairs = zip(self._vars, value.unbind(self._axis), strict=True)
        return ops.stack([each.constraint(part) for each, part in pairs], self._axis)


real, positive = Real(), Positive()


def event_ranks(transforms: Sequence[Any], least: int = 0) -> list[int]:
    """Return the axes of an event before each of a chain of transforms, and after the last."""
    changes = [0]
    for transform in transforms:
        taken = transform._domain.event_rank
        least = max(least, taken - changes[-1])
        changes.append(changes[-1] + transform._codomain.event_rank - taken)
    return [least + change for change in changes]
