"""Optimizers that divide by the size of past gradients: Adagrad, Adadelta and RMSProp."""

from typing import Any

from sampan.optimizer.optimizer import Decay, LearningRate, Optimizer, Parameters
from sampan.optimizer.updates import Moved, Options, State
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor


def decayed_mean(mean: Tensor, value: Tensor, decay: Any) -> Tensor:
    """Move an exponential moving average towards `value`."""
    decay = ops.as_tensor(decay, mean.dtype)
    if decay.ndim:
        decay = ops.reshape(decay, ())
    return mean * decay + value * (1 - decay)


class Adagrad(Optimizer):
    """`s += g ** 2; w -= rate * g / (sqrt(s) + epsilon)`."""

    def __init__(
        self,
        learning_rate: LearningRate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        options = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return self._filled(parameter, options["initial_accumulator_value"], "moment")

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        squares = state["moment"] + g * g
        return w - g * rate / (ops.sqrt(squares) + options["epsilon"]), {"moment": squares}


class Adadelta(Optimizer):
    """Scales the gradient by the ratio of the running sizes of updates and gradients."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, name, epsilon=epsilon, rho=rho
        )

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return self._filled(parameter, 0, "_avg_squared_grad", "_avg_squared_update")

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        rho, epsilon, moves = options["rho"], options["epsilon"], state["_avg_squared_update"]
        squares = decayed_mean(state["_avg_squared_grad"], g * g, rho)
        move = ops.sqrt((moves + epsilon) / (squares + epsilon)) * g
        moves = decayed_mean(moves, move * move, rho)
        return w - move * rate, {"_avg_squared_grad": squares, "_avg_squared_update": moves}


class RMSProp(Optimizer):
    """Divides the gradient by its running root mean square, or if `centered` its deviation."""

    def __init__(
        self,
        learning_rate: LearningRate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return self._filled(parameter, 0, "momentum", "mean_square", "mean_grad")

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        spread = decayed_mean(state["mean_square"], g * g, options["rho"])
        changes = {"mean_square": spread}
        if options["centered"]:
            mean = changes["mean_grad"] = decayed_mean(state["mean_grad"], g, options["rho"])
            spread = spread - mean * mean
        move = g * rate / ops.sqrt(spread + options["epsilon"])
        move = changes["momentum"] = state["momentum"] * options["momentum"] + move
        return w - move, changes
