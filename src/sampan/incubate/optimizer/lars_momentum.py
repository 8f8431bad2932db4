"""Momentum with a learning rate for each layer."""

from collections.abc import Sequence
from typing import Any

from sampan.optimizer.optimizer import Decay, LearningRate, Optimizer, Options, Parameters, State
from sampan.optimizer.updates import Moved
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor


class LarsMomentumOptimizer(Optimizer):
    """Momentum whose rate is scaled by `lars_coeff * |w| / (|g| + decay * |w| + epsilon)`."""

    def __init__(
        self,
        learning_rate: LearningRate,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Parameters = None,
        regularization: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
        exclude_from_weight_decay: Sequence[str] | None = None,
        epsilon: float = 0,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
    ) -> None:
        options = {"momentum": momentum, "epsilon": epsilon, "rescale_grad": rescale_grad}
        options |= {"lars_coeff": lars_coeff, "lars_weight_decay": lars_weight_decay}
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name, **options)
        self._excluded = tuple(exclude_from_weight_decay or ())
        self._multi_precision = multi_precision

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return self._filled(parameter, 0, "velocity")

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        excluded = any(part in parameter.name for part in self._excluded)
        decay = 0 if excluded else options["lars_weight_decay"]
        own = super()._options_for(parameter, options)
        return {**own, "lars_weight_decay": decay, "decays": bool(decay > 0)}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        g, decay = g * options["rescale_grad"], options["lars_weight_decay"]
        if options["decays"]:
            size, slope = ops.sqrt((w * w).sum()), ops.sqrt((g * g).sum())
            trust = size * options["lars_coeff"] / (slope + size * decay + options["epsilon"])
            rate = ops.where((size > 0) & (slope > 0), rate * trust, rate)
        velocity = state["velocity"] * options["momentum"] + (g + w * decay) * rate
        return w - velocity, {"velocity": velocity}
