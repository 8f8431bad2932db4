"""A moving average of a program's parameters."""

from typing import Any

from sampan.optimizer.optimizer import working_dtype
from sampan.optimizer.stand_ins import StandIns, evaluated
from sampan.runtime import dtypes, mutation, ops
from sampan.runtime.context import static_program
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.names import unique_name
from sampan.runtime.tensor import Tensor
from sampan.static.layers import create_global_var


class ExponentialMovingAverage:
    """`average = decay * average + (1 - decay) * parameter`, corrected for its start at zero.

    With `thres_steps`, the decay is at most `(1 + thres_steps) / (10 + thres_steps)`.
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Tensor | None = None, name: str | None = None
    ) -> None:
        if not (program := static_program()):
            raise invalid(RuntimeError, "this belongs to static mode; call paddle.enable_static()")
        if not 0 <= decay < 1:
            raise invalid(ValueError, f"decay must be in [0, 1), but got {decay}")
        self._decay, self._thres_steps, self._stand_ins = decay, thres_steps, StandIns()
        self._averages = {
            each: _variable(f"{name or ''}{each.name}_ema", each.dims, working_dtype(each))
            for each in program.all_parameters()
            if getattr(each, "do_model_average", True) is not False
        }
        # The same average, of ones.
        self._weight = _variable(f"{name or ''}ema_weight", (), dtypes.float64)

    def update(self) -> None:
        """Add the update to the program, after the optimizer's. A clone for tests leaves it out."""
        with no_grad(), static_program().optimizing([*self._averages.values(), self._weight]):
            decay = ops.scalar(self._decay, dtypes.float64)
            if self._thres_steps is not None:
                steps = ops.reshape(ops.as_tensor(self._thres_steps, dtypes.float64), ())
                decay = ops.minimum(decay, (steps + 1) / (steps + 10))
            for value, average in [*self._averages.items(), (1.0, self._weight)]:
                mutation.assign(average, average + (value - average) * (1 - decay))

    def apply(self, executor: Any, need_restore: bool = True) -> Any:
        """Return a context in which the parameters in the global scope are their averages."""
        pairs = [
            (each, evaluated(_corrected, average, self._weight, each))
            for each, average in self._averages.items()
        ]
        return self._stand_ins.applied(pairs, need_restore)

    def restore(self, executor: Any) -> None:
        """Undo an `apply` with `need_restore=False`."""
        self._stand_ins.restore()


def _variable(name: str, shape: Any, dtype: dtypes.DType) -> Tensor:
    return create_global_var(shape, 0, dtype, persistable=True, name=unique_name(name))


def _corrected(average: Tensor, weight: Tensor, parameter: Tensor) -> Tensor:
    return ops.where(weight > 0, average / weight, parameter)
