"""Optimizers that follow the gradient itself, its history or its sign."""

from typing import Any

from sampan.optimizer.optimizer import Decay, LearningRate, Optimizer, Parameters
from sampan.optimizer.updates import Moved, Options, State, working_dtype
from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


class SGD(Optimizer):
    """`w -= rate * g`."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        return w - g * rate, {}


class Momentum(Optimizer):
    """`v = momentum * v + g; w -= rate * v`, or Nesterov's form of it."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        options = {"momentum": momentum, "use_nesterov": use_nesterov, "rescale_grad": rescale_grad}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)
        self._multi_precision = multi_precision

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return self._filled(parameter, 0, "velocity")

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        own = super()._options_for(parameter, options)
        scale = own.pop("rescale_grad")
        return {**own, "gradient_scale": scale} if scale != 1 else own

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        velocity = state["velocity"] * options["momentum"] + g
        direction = g + velocity * options["momentum"] if options["use_nesterov"] else velocity
        return w - direction * rate, {"velocity": velocity}


class ASGD(Optimizer):
    """Stochastic average gradient: descends along the mean of the last `batch_num` gradients."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if batch_num is None or batch_num <= 0:
            raise invalid(ValueError, f"batch_num must be positive, but got {batch_num}")
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, name, batch_num=batch_num
        )
        self._multi_precision = multi_precision

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        history = ops.full((options["batch_num"], *parameter.dims), 0, working_dtype(parameter))
        return {
            **self._filled(parameter, 0, "d"),
            "y": history,
            "m": ops.full((1,), 0, dtypes.int64),
        }

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        slot, steps = [state["m"][0] % options["batch_num"]], state["m"] + 1
        total = state["d"] - ops.gather(state["y"], slot) + g
        w = w - total * (rate / ops.minimum(steps[0], options["batch_num"]))
        return w, {"d": total, "y": ops.scatter(state["y"], slot, g), "m": steps}


class Rprop(Optimizer):
    """Resilient propagation: each element's step grows while its gradient keeps its sign."""

    _starts_alike = False

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        options = {"learning_rate_range": learning_rate_range, "etas": etas}
        super().__init__(learning_rate, parameters, None, grad_clip, name, **options)
        self._multi_precision = multi_precision
        if not 0 < learning_rate_range[0] <= self.get_lr() <= learning_rate_range[1]:
            given = f"{self.get_lr()} and {learning_rate_range}"
            raise invalid(ValueError, f"expected a rate inside a positive range, but got {given}")
        if not 0 < etas[0] < 1 < etas[1]:
            raise invalid(ValueError, f"expected 0 < etas[0] < 1 < etas[1], but got {etas}")

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        steps = self._filled(parameter, self.get_lr(), "learning_rates")
        return {**self._filled(parameter, 0, "prevs"), **steps}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        (shrink, grow), (low, high) = options["etas"], options["learning_rate_range"]
        agreement, steps = g * state["prevs"], state["learning_rates"]
        steps = ops.where(
            agreement > 0, steps * grow, ops.where(agreement < 0, steps * shrink, steps)
        )
        steps, g = ops.clip(steps, low, high), ops.where(agreement < 0, 0, g)
        return w - ops.sign(g) * steps, {"prevs": g, "learning_rates": steps}
