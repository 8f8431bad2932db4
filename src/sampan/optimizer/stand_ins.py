"""Putting other values, such as averages, in the place of parameters for a while."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.runtime import ops
from sampan.runtime.context import eager_only, static_program
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor


def evaluated(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Call a function on the present values of tensors, which in static mode the scope has."""
    with no_grad():
        if program := static_program():
            return program.now(function, *program.held(tensors))
        eager_only("swapping parameters")
        return function(*tensors)


class StandIns:
    """Keeps the values that parameters had before the latest `applied`."""

    def __init__(self) -> None:
        self._originals: dict[Tensor, Tensor] = {}

    @contextlib.contextmanager
    def applied(self, pairs: Sequence[tuple[Tensor, Tensor]], restore: bool) -> Iterator[None]:
        """Give each parameter its value, and with `restore` take that back after the block."""
        for parameter, value in pairs:
            self._originals[parameter] = evaluated(ops.copy, parameter)
            parameter.set_value(
                evaluated(lambda new, old: ops.cast(new, old.dtype), value, parameter)
            )
        try:
            yield
        finally:
            if restore:
                self.restore()

    def restore(self) -> None:
        """Give the parameters their own values again."""
        while self._originals:
            parameter, original = self._originals.popitem()
            parameter.set_value(original)
