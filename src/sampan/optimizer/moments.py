"""Adam and its relatives, which keep running moments of the gradient."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from sampan.optimizer.adaptive import decayed_mean
from sampan.optimizer.optimizer import Decay, LearningRate, Optimizer, Parameters
from sampan.optimizer.updates import Moved, Options, State, working_dtype
from sampan.regularizer import WeightDecayRegularizer
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


def _moments(g: Tensor, state: State, options: Options) -> State:
    return {
        "moment1": decayed_mean(state["moment1"], g, options["beta1"]),
        "moment2": decayed_mean(state["moment2"], g * g, options["beta2"]),
    }


def _first_powers(parameter: Tensor, options: Options, *betas: str) -> State:
    dtype = working_dtype(parameter)
    return {
        f"{beta}_pow_acc": ops.full((1,), ops.as_number(options[beta]), dtype) for beta in betas
    }


def _correction(beta: str, state: State, changes: State, options: Options) -> Tensor:
    """Return `1 - beta ** step`, and note the power for the next step in `changes`."""
    power = state[f"{beta}_pow_acc"]
    changes[f"{beta}_pow_acc"] = power * ops.as_tensor(options[beta], power.dtype)
    return 1 - ops.drop_dims(power, 0)


class Adam(Optimizer):
    """`w -= rate * m / (sqrt(v) + epsilon)`, for the bias-corrected moments m and v."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)
        self._multi_precision, self._amsgrad, self._lazy_mode = multi_precision, amsgrad, lazy_mode

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        kinds = ["moment1", "moment2", "moment2_max"] if self._amsgrad else ["moment1", "moment2"]
        return {
            **self._filled(parameter, 0, *kinds),
            **_first_powers(parameter, options, "beta1", "beta2"),
        }

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        lazy = self._lazy_mode and getattr(parameter, "_is_sparse_table", False)
        return {**super()._options_for(parameter, options), "lazy": bool(lazy)}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        changes = _moments(g, state, options)
        squares = changes["moment2"]
        if "moment2_max" in state:
            squares = changes["moment2_max"] = ops.maximum(state["moment2_max"], squares)
        moments = list(changes)
        # The corrections go into the scalars, which saves two passes over the parameter.
        root = ops.sqrt(_correction("beta2", state, changes, options))
        rate = rate * root / _correction("beta1", state, changes, options)
        epsilon = root * ops.as_number(options["epsilon"])
        updated = w - changes["moment1"] / (ops.sqrt(squares) + epsilon) * rate
        if options["lazy"]:
            used = ops.reduce_any(g != 0, 1, True)
            changes.update({key: ops.where(used, changes[key], state[key]) for key in moments})
            updated = ops.where(used, updated, w)
        return updated, changes


class AdamW(Adam):
    """Adam with decoupled decay: `w *= 1 - rate * weight_decay` before each step."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            weight_decay,
            grad_clip,
            lazy_mode,
            multi_precision=multi_precision,
            amsgrad=amsgrad,
            name=name,
        )
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun
        for group in self._param_groups if self._has_groups() else [self._options({})]:
            if isinstance(group["weight_decay"], WeightDecayRegularizer):
                raise invalid(
                    TypeError, f"weight_decay must be a number, not {group['weight_decay']}"
                )

    def _rate_ratio(self, parameter: Tensor, options: Options) -> Any:
        ratio = super()._rate_ratio(parameter, options)
        return ratio if self._lr_ratio is None else ratio * self._lr_ratio(parameter)

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        decay, chooses = options["weight_decay"], self._apply_decay_param_fun
        decays = isinstance(decay, Tensor) or decay
        decays = decays and (chooses is None or chooses(parameter.name))
        own = super()._options_for(parameter, {**options, "weight_decay": None})
        return {**own, "decoupled": decay if decays else None}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        if options["decoupled"] is not None:
            w = w * (1 - rate * ops.as_number(options["decoupled"]))
        return Adam._update(w, g, rate, state, options)

    def sharded_state_dict(self, model_sharded_state_dict: Mapping[str, Any]) -> dict[str, Any]:
        """Return the tensors of `state_dict` as `ShardedWeight`s, by the model's dotted paths."""
        # A shared parameter goes by the first of its paths.
        entries = sorted(model_sharded_state_dict.items(), reverse=True)
        paths = {weight.local_tensor.name: path for path, weight in entries}
        used = {name: state for name, state in self._state.items() if not self._unused.get(name)}
        if absent := [name for name in (*used, *self._master_weights) if name not in paths]:
            raise invalid(ValueError, f"the model's state lacks the parameter {absent[0]}")
        found = {f"{paths[name]}.{k}_0": x for name, own in used.items() for k, x in own.items()}
        found |= {f"{paths[name]}.w_0": x for name, x in self._master_weights.items()}
        # That package is built on optimizers, and loads on first use.
        build = pkgutil.resolve_name(
            "sampan.distributed.checkpoint.weights:build_sharded_state_dict"
        )
        return build(found)  # type: ignore[no-any-return]


class Adamax(Optimizer):
    """Adam with a decaying maximum of `|g|` in place of the second moment."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        return {
            **self._filled(parameter, 0, "moment", "inf_norm"),
            **_first_powers(parameter, options, "beta1"),
        }

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        mean = decayed_mean(state["moment"], g, options["beta1"])
        peak = ops.maximum(
            ops.absolute(g), state["inf_norm"] * options["beta2"] + options["epsilon"]
        )
        changes = {"moment": mean, "inf_norm": peak}
        return w - mean / peak * (rate / _correction("beta1", state, changes, options)), changes


class Lamb(Optimizer):
    """Adam with decay, whose step for each decayed parameter is scaled to that one's norm."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: Any = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            None,
            grad_clip,
            name,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            lamb_weight_decay=lamb_weight_decay,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
        )
        self._multi_precision, self.always_adapt = multi_precision, always_adapt

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        moments = self._filled(parameter, 0, "moment1", "moment2")
        return {**moments, **_first_powers(parameter, options, "beta1", "beta2")}

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        own = super()._options_for(parameter, options)
        excludes = own.pop("exclude_from_weight_decay_fn")
        decay = 0 if excludes is not None and excludes(parameter) else options["lamb_weight_decay"]
        return {**own, "lamb_weight_decay": decay, "adapts": bool(decay or self.always_adapt)}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        decay = options["lamb_weight_decay"]
        changes = _moments(g, state, options)
        mean = changes["moment1"] / _correction("beta1", state, changes, options)
        squares = changes["moment2"] / _correction("beta2", state, changes, options)
        move = mean / (ops.sqrt(squares) + options["epsilon"]) + w * decay
        if options["adapts"]:
            size, length = ops.sqrt(ops.reduce_sum(w * w)), ops.sqrt(ops.reduce_sum(move * move))
            rate = rate * ops.where((size > 0) & (length > 0), size / length, 1)
        return w - move * rate, changes


class NAdam(Optimizer):
    """Adam with Nesterov momentum, whose coefficient warms up by `momentum_decay`."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {
            "beta1": beta1,
            "beta2": beta2,
            "epsilon": epsilon,
            "momentum_decay": momentum_decay,
        }
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        # Paddle's checkpoints hold these counters in the shape of the parameter.
        counters = self._filled(parameter, 1, "momentum_decay_pow", "beta2_pow", "mu_product")
        return {**counters, **self._filled(parameter, 0, "moment1", "moment2")}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        changes, decay = _moments(g, state, options), options["momentum_decay"]
        clock = changes["momentum_decay_pow"] = state["momentum_decay_pow"] * 0.96
        power = changes["beta2_pow"] = state["beta2_pow"] * options["beta2"]
        lag = clock**decay * 0.5
        now, ahead = (1 - lag) * options["beta1"], (1 - lag * 0.96**decay) * options["beta1"]
        product = changes["mu_product"] = state["mu_product"] * now
        mean = ahead * changes["moment1"] / (1 - product * ahead) + (1 - now) * g / (1 - product)
        size = ops.sqrt(changes["moment2"] / (1 - power)) + options["epsilon"]
        return w - mean / size * rate, changes


class RAdam(Optimizer):
    """Rectified Adam: plain momentum until the second moment can be trusted."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        options = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **options)

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        counters = self._filled(parameter, 1, "beta1_pow", "beta2_pow", "rho")
        return {**counters, **self._filled(parameter, 0, "moment1", "moment2")}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        changes, beta2 = _moments(g, state, options), ops.as_tensor(options["beta2"], w.dtype)
        first = changes["beta1_pow"] = state["beta1_pow"] * options["beta1"]
        second = changes["beta2_pow"] = state["beta2_pow"] * beta2
        # step * beta2 ** step / (1 - beta2 ** step), from its value one step earlier.
        shortfall = changes["rho"] = (state["rho"] * (beta2 - second) + second) / (1 - second)
        limit = 2 / (1 - beta2) - 1
        rho = limit - shortfall * 2
        rectifier = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)
        scale = ops.sqrt(rectifier * (1 - second)) / (
            ops.sqrt(changes["moment2"]) + options["epsilon"]
        )
        return w - changes["moment1"] / (1 - first) * ops.where(rho > 5, scale, 1) * rate, changes
