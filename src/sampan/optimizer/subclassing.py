"""The private methods through which Paddle's users write optimizers, or adjust a built-in one."""

import contextlib
import functools
from typing import Any, NamedTuple

from sampan.optimizer.updates import Options, State, Update, penalized, working_dtype
from sampan.runtime import dtypes, mutation, ops
from sampan.runtime.context import eager_only
from sampan.runtime.tensor import Tensor


class Block(NamedTuple):
    """What the methods pass on as `block`: a group's settings, and the updates so far."""

    rate: Any
    options: Options
    updates: list[Update]

    @property
    def program(self) -> "Block":
        """Stand for the program too, in which an override labels its ops. Nothing keeps labels."""
        return self

    def _optimized_guard(self, param_and_grads: Any) -> Any:
        return contextlib.nullcontext()


class Subclassing:
    """A part of Optimizer. An override of `_append_optimize_op` sees each parameter's step."""

    _state: dict[str, State]
    _planned: Any
    _options_for: Any
    _rate_ratio: Any
    get_lr: Any

    @functools.cached_property
    def _params_name(self) -> set[str]:
        """For an override to note the parameters that it decays."""
        return set()

    @functools.cached_property
    def _rate_tensors(self) -> dict[dtypes.DType, Tensor]:
        return {}

    def _planned_by_subclass(
        self, pairs: list[tuple[Tensor, Tensor]], block: Block, has_rule: bool
    ) -> list[Update]:
        eager_only("an optimizer that overrides _append_optimize_op")
        if not has_rule:
            pairs = [(x, penalized(g, x, self._options_for(x, block.options))) for x, g in pairs]
        self._block = block
        try:
            self._create_optimization_pass(pairs)
        finally:
            del self._block
        return block.updates

    def _create_optimization_pass(
        self, parameters_and_grads: list[tuple[Tensor, Tensor]], param_group_idx: int = 0
    ) -> None:
        self._create_accumulators(self._block, [parameter for parameter, _ in parameters_and_grads])
        for pair in parameters_and_grads:
            self._append_optimize_op(self._block, pair)
        self._finish_update(self._block, parameters_and_grads)

    def _append_optimize_op(self, block: Block, param_and_grad: Any) -> None:
        block.updates.append(self._planned(*param_and_grad, block.rate, block.options))

    def _create_accumulators(self, block: Block | None, parameters: list[Tensor]) -> None:
        """Call `_add_accumulator` for what a subclass keeps of each parameter."""

    def _finish_update(self, block: Block, parameters_and_grads: Any) -> None:
        """Do what a subclass does once in each step."""

    def _create_param_lr(self, param_and_grad: Any) -> Tensor:
        parameter = param_and_grad[0]
        ratio, dtype = self._rate_ratio(parameter, {}), working_dtype(parameter)
        rate = ops.scalar(self.get_lr() * ratio, dtype)
        if ratio != 1:
            return rate
        # As in Paddle, this is one tensor for all steps, since overrides key their caches by it.
        shared = self._rate_tensors.setdefault(dtype, ops.copy(rate))
        mutation.write(shared, rate)
        return shared

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: Any = None,
        fill_value: float = 0.0,
        shape: Any = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        state = self._accumulators_of(param)
        if name not in state:
            dims = param.dims if shape is None else tuple(shape)
            state[name] = ops.full(dims, fill_value, dtypes.as_dtype(dtype or param.dtype))
        return state[name]

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        state = self._accumulators_of(param)
        if name not in state:
            raise KeyError(f"{param.name} has no accumulator {name!r}, but only {list(state)}")
        return state[name]

    def _accumulators_of(self, parameter: Tensor) -> State:
        raise NotImplementedError
