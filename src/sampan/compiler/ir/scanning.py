"""A recurrence over a number of steps that may be open."""

from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.ir.control import loop
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.tensor import Tensor


def scan(
    step: Callable[..., Sequence[Tensor]], state: Sequence[Tensor], count: Any
) -> list[Tensor]:
    """Repeat `state = step(time, *state)`. Return each part's values after every step, stacked."""
    if context.recorder is None or symbolic.same(count, 0):
        history = [state]
        for time in range(count):
            history.append(step(time, *history[-1]))
        return [ops.stack(values)[1:] for values in zip(*history)]
    size = len(state)

    def turn(clock: Tensor, *carried: Tensor) -> list[Tensor]:
        time, old = ops.item(clock), carried[:size]
        new = [ops.with_shape(y, x.dims) for x, y in zip(old, step(time, *old))]
        written = (ops.index_update(rows, x, (time,)) for rows, x in zip(carried[size:], new))
        return [clock + 1 < count, clock + 1, *new, *written]

    empty = [ops.full((count, *x.dims), 0, x.dtype) for x in state]
    start = ops.scalar(0, dtypes.int64)
    return loop(start < count, [start, *state, *empty], turn)[1 + size :]


def repeat(
    step: Callable[..., Sequence[Tensor]], state: Sequence[Tensor], count: Any
) -> list[Tensor]:
    """Like `scan`, but return only the last state."""

    def turn(clock: Tensor, *old: Tensor) -> list[Tensor]:
        new = (ops.with_shape(y, x.dims) for x, y in zip(old, step(ops.item(clock), *old)))
        return [clock + 1 < count, clock + 1, *new]

    start = ops.scalar(0, dtypes.int64)
    return loop(start < count, [start, *state], turn)[1:]
