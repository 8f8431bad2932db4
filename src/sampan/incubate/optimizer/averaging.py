"""Optimizers that average the weights that another one reaches."""

import contextlib
from collections.abc import Mapping
from typing import Any

from sampan.optimizer.optimizer import Optimizer, Options, Pairs, Parameters, State
from sampan.optimizer.stand_ins import StandIns, evaluated
from sampan.optimizer.updates import Moved
from sampan.runtime import dtypes, ops
from sampan.runtime.context import static_program
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


class _OfWeights(Optimizer):
    """Its step reads every trainable parameter, and no gradient."""

    def _visit(self) -> Any:
        return self.apply_gradients([(w, w) for w in self._parameters() if not w.stop_gradient])


class LookAhead(_OfWeights):
    """After every `k` steps of `inner_optimizer`, goes back to `slow + alpha * (w - slow)`."""

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            raise invalid(TypeError, f"expected an optimizer, but got {inner_optimizer!r}")
        if not 0 <= alpha <= 1 or not isinstance(k, int) or k < 1:
            given = f"but got {alpha} and {k}"
            raise invalid(ValueError, f"alpha must be in [0, 1] and k a positive int, {given}")
        super().__init__(alpha, inner_optimizer._parameter_list, name=name)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k

    def step(self) -> None:
        self.inner_optimizer.step()
        self._visit()

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Parameters = None,
        no_grad_set: Any = None,
    ) -> tuple[Any, Pairs]:
        program = static_program()
        with program.extending(loss, startup_program) if program else contextlib.nullcontext():
            inner = self.inner_optimizer
            updates, pairs = inner.minimize(loss, startup_program, parameters, no_grad_set)
            own = self.apply_gradients(pairs)
        return updates and updates + own, pairs

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return {**self._filled(parameter, 0, "slow"), "lookahead_step": ops.scalar(0, dtypes.int64)}

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        return {"alpha": self.alpha, "k": self.k}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        step = state["lookahead_step"] + 1
        # As in Paddle, the slow weights start from where the first step ends.
        slow, due = ops.where(step == 1, w, state["slow"]), step % options["k"] == 0
        slow = ops.where(due, slow + (w - slow) * options["alpha"], slow)
        return ops.where(due, slow, w), {"slow": slow, "lookahead_step": step}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`. Paddle's has no count of steps, which then starts anew."""
        slow = [key.removesuffix("_slow_0") for key in state_dict if key.endswith("_slow_0")]
        super().set_state_dict({**{f"{name}_lookahead_step_0": 0 for name in slow}, **state_dict})

    load_state_dict = set_state_dict


# After this many steps the running sum moves to a second one, so that it stays precise.
_PRECISE_STEPS = 16384
_COUNTS = ("num_accumulates", "old_num_accumulates", "num_updates")


class ModelAverage(_OfWeights):
    """Averages the parameters over the present window of steps and the one before it.

    A window ends at `average_window_rate` times the steps so far, within the two bounds.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        if min_average_window > max_average_window:
            raise invalid(ValueError, "min_average_window must not exceed max_average_window")
        super().__init__(0.0, parameters, name=name)
        self.average_window, self._stand_ins = average_window_rate, StandIns()
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        if static_program():
            self._parameter_list = self._parameters()
            self._visit()

    def step(self) -> None:
        """Add the present parameters to the average."""
        self._visit()

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Parameters = None,
        no_grad_set: Any = None,
    ) -> Any:
        """`step`. A static program has had its step since this object was made."""
        if not static_program():
            self.step()

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        counts = {key: ops.full((1,), 0, dtypes.int64) for key in _COUNTS}
        return {**self._filled(parameter, 0, "sum_1", "sum_2", "sum_3"), **counts}

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        bounds = self.min_average_window, self.max_average_window
        return {"window_rate": self.average_window, "bounds": bounds}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        count, updates = state["num_accumulates"] + 1, state["num_updates"] + 1
        share = ops.as_tensor(options["window_rate"], dtypes.float32)
        window = ops.floor(ops.cast(updates, dtypes.float32) * share)
        ends = (count >= window.clip(*options["bounds"]))[0]
        moves = (updates % _PRECISE_STEPS == 0)[0]
        recent = state["sum_1"] + w
        total = state["sum_2"] + recent
        return ops.copy(w), {
            "sum_1": ops.where(ends | moves, 0, recent),
            "sum_2": ops.where(ends, 0, ops.where(moves, total, state["sum_2"])),
            "sum_3": ops.where(ends, total, state["sum_3"]),
            "num_accumulates": ops.where(ends, 0, count),
            "old_num_accumulates": ops.where(ends, count, state["old_num_accumulates"]),
            "num_updates": updates,
        }

    def apply(self, executor: Any = None, need_restore: bool = True) -> Any:
        """Return a context in which the parameters are their averages."""
        keys = ("sum_1", "sum_2", "sum_3", *_COUNTS[:2])
        pairs = [
            (each, evaluated(_average, each, *(self._state[each.name][key] for key in keys)))
            for each in self._parameters()
            if each.name in self._state
        ]
        return self._stand_ins.applied(pairs, need_restore)

    def restore(self, executor: Any = None) -> None:
        """Undo an `apply` with `need_restore=False`."""
        self._stand_ins.restore()

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        # Paddle's also has the copies that `restore` reads.
        super().set_state_dict({k: v for k, v in state_dict.items() if "_restore_" not in k})

    load_state_dict = set_state_dict


def _average(parameter: Tensor, *state: Tensor) -> Tensor:
    count = (state[3] + state[4])[0]
    return ops.where(count > 0, (state[0] + state[1] + state[2]) / count, parameter)
