"""What all optimizers share: groups, the learning rate, clipping, decay and saved state.

A step is written in ops and keeps its counters in tensors, so that it can join a graph.
"""

import contextlib
import functools
import numbers
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from sampan.nn.clip import limits_of
from sampan.optimizer.lr import LRScheduler
from sampan.optimizer.subclassing import Block, Subclassing
from sampan.optimizer.updates import (
    Moved,
    Options,
    State,
    Update,
    carry_out,
    penalty_options,
    working_dtype,
)
from sampan.regularizer import WeightDecayRegularizer
from sampan.runtime import backward, dtypes, held_gradient, mutation, ops, symbolic
from sampan.runtime.context import ahead_of_graph, context, eager_only, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.names import unique_name
from sampan.runtime.op import show_shape
from sampan.runtime.parameter import file_names
from sampan.runtime.tensor import Tensor, type_of

LearningRate = float | LRScheduler
Parameters = Iterable[Any] | None
Decay = float | WeightDecayRegularizer | None
Pairs = list[tuple[Tensor, Tensor]]

_FRACTIONS = ("beta1", "beta2")
_NOT_NEGATIVE = ("epsilon", "momentum", "momentum_decay", "rho")


def _check_options(options: Options) -> None:
    for key, value in options.items():
        if isinstance(value, numbers.Real):
            if key in _FRACTIONS and not 0 <= float(value) < 1:
                raise invalid(ValueError, f"{key} must be in [0, 1), but got {value}")
            if key in _NOT_NEGATIVE and value < 0:
                raise invalid(ValueError, f"{key} must not be negative, but got {value}")
    clip, decay = options["grad_clip"], options["weight_decay"]
    if clip is not None and not callable(clip):
        expected = "an object such as nn.ClipGradByGlobalNorm(1.0)"
        raise invalid(TypeError, f"grad_clip must be {expected}, but got {clip!r}")
    if not isinstance(decay, numbers.Real | Tensor | WeightDecayRegularizer | None):
        raise invalid(TypeError, f"weight_decay must be a number or a regularizer, not {decay!r}")


def _parameter_list(given: Any) -> list[Tensor]:
    if isinstance(given, (Tensor, Mapping, set)) or not isinstance(given, Iterable):
        expected = "a list of tensors or of groups, such as model.parameters()"
        raise invalid(TypeError, f"parameters must be {expected}, not a {type(given).__name__}")
    return list(given)


class Optimizer(Subclassing):
    """The base of the optimizers. A subclass gives `_initial_state` and `_update`."""

    _multi_precision = False
    # Whether the initial state is the same whenever the first step is taken.
    _starts_alike = True
    # In static mode, the variable of the learning rate.
    _rate_variable: Any = None
    # A graph takes these as inputs from the start.
    _varying_numbers = ("_learning_rate",)

    def __init__(
        self,
        learning_rate: LearningRate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(learning_rate, (numbers.Real, LRScheduler)):
            given = type(learning_rate).__name__
            raise invalid(TypeError, f"learning_rate must be a number or a scheduler, not {given}")
        self._learning_rate: Any = (
            learning_rate if isinstance(learning_rate, LRScheduler) else float(learning_rate)
        )
        self._grad_clip, self._name = grad_clip, name
        # Each setting is an attribute such as `_momentum`, which schedules assign to.
        self._settings = ("weight_decay", *options)
        for key, value in zip(self._settings, (weight_decay, *options.values())):
            setattr(self, f"_{key}", value)
        _check_options(self._options({}))
        # By the name of the parameter.
        self._state: dict[str, State] = {}
        self._master_weights: dict[str, Tensor] = {}
        # For state that was made ahead of a graph: a 0-D bool, true until a step has used it.
        self._unused: dict[str, Tensor] = {}
        self._param_groups: list[Any] = []
        self._parameter_list: list[Tensor] | None = None
        if parameters is not None:
            listed: list[Any] = _parameter_list(parameters)
            if listed and isinstance(listed[0], Mapping):
                for group in listed:
                    self._add_param_group(group)
            else:
                self._param_groups = self._adopt(listed)

    def _adopt(self, parameters: list[Tensor]) -> list[Tensor]:
        """Add to the flat list, and return the parameters with none repeated."""
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                given = type(parameter).__name__
                raise invalid(TypeError, f"a parameter must be a tensor, but got a {given}")
        added = list(dict.fromkeys(parameters))
        self._parameter_list = [*(self._parameter_list or ()), *added]
        owners: dict[str, Tensor] = {}
        for parameter in self._parameter_list:
            if owners.get(parameter.name) is parameter:
                raise invalid(ValueError, f"the parameter {parameter.name} is in several groups")
            if parameter.name in owners:
                message = f"two parameters are named {parameter.name}, and state is kept by name"
                raise invalid(ValueError, message)
            owners[parameter.name] = parameter
        return added

    def _add_param_group(self, param_group: Mapping[str, Any]) -> None:
        if "params" not in param_group:
            raise invalid(ValueError, f'a group needs "params", but has {list(param_group)}')
        given = param_group["params"]
        parameters = [given] if isinstance(given, Tensor) else _parameter_list(given)
        group = {**self._options(param_group), "params": self._adopt(parameters)}
        _check_options(group)
        self._param_groups.append(group)
        for parameter in group["params"]:
            # As in Paddle, the group's ratio replaces the parameter's own, even where it has none.
            if attributes := getattr(parameter, "optimize_attr", None):
                attributes["learning_rate"] = group.get("learning_rate", 1.0)

    def _options(self, group: Mapping[str, Any]) -> Options:
        defaults = {key: getattr(self, f"_{key}") for key in ("grad_clip", *self._settings)}
        return {**defaults, **group}

    def _default_parameters(self) -> list[Tensor]:
        """Return what to train when `parameters` was None, which only static mode allows."""
        if program := static_program():
            return list(program.all_parameters())
        raise ValueError(
            f"{type(self).__name__} was made without parameters; pass parameters=model.parameters()"
        )

    def _parameters(self) -> list[Tensor]:
        return self._default_parameters() if self._parameter_list is None else self._parameter_list

    def _has_groups(self) -> bool:
        return bool(self._param_groups) and isinstance(self._param_groups[0], dict)

    def get_lr(self) -> Any:
        """Return the present learning rate."""
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def _global_learning_rate(self) -> Any:
        """Return the variable of the learning rate, once a static program has a step."""
        return self._rate_variable

    def set_lr(self, value: float) -> None:
        """Set the learning rate of an optimizer that has no scheduler."""
        if not isinstance(value, (float, int, numbers.Real)):
            raise invalid(TypeError, f"expected a number, but got a {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise invalid(RuntimeError, "a scheduler sets this optimizer's learning rate")
        self._learning_rate = ops.as_number(value) * 1.0

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Take the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise invalid(TypeError, f"expected a scheduler, but got a {type(scheduler).__name__}")
        self._learning_rate = scheduler

    def step(self) -> Any:
        """Update every trainable parameter that has a gradient."""
        held_gradient.on_each_path(self._parameters(), self._apply_held_gradients)

    def _apply_held_gradients(self) -> None:
        self.apply_gradients(self._held_gradients(self._parameters()))

    def _held_gradients(self, parameters: list[Tensor]) -> Pairs:
        pairs = [(each, each.grad) for each in parameters if not each.stop_gradient]
        return [(parameter, gradient) for parameter, gradient in pairs if gradient is not None]

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Any] | None = None,
        callbacks: Any = None,
    ) -> Pairs:
        """Return (parameter, gradient) pairs: those that `loss.backward()` left, if it ran."""
        if callbacks:
            raise invalid(NotImplementedError, "callbacks are not supported")
        chosen = list(parameters or self._parameters())
        if any(isinstance(each, str) for each in chosen):
            named = {each.name: each for each in self._parameters()}
            chosen = [named[each] if isinstance(each, str) else each for each in chosen]
        frozen = [each if isinstance(each, str) else each.name for each in no_grad_set or ()]
        chosen = [each for each in chosen if each.name not in frozen]
        held = self._held_gradients(chosen)
        if held:
            return held
        if program := static_program():
            return list(program.gradient_pairs(loss, chosen, list(no_grad_set or ())))
        return held_gradient.paired([loss], chosen, backward.gradients([loss], chosen, [None]))

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> tuple[Any, Pairs]:
        """Take a step that lowers `loss`. Return its updates in static mode, and the pairs."""
        program = static_program()
        with program.extending(loss, startup_program) if program else contextlib.nullcontext():
            pairs = self.backward(loss, startup_program, parameters, no_grad_set)
            return self.apply_gradients(pairs), pairs

    def apply_gradients(self, params_grads: Pairs) -> Any:
        """Clip and apply (parameter, gradient) pairs. In static mode, return the updates."""
        parameters = [each for each, grad in params_grads if grad is not None]
        if program := static_program():
            with program.optimizing(self._declare(parameters)) as update:
                self._apply_groups(params_grads)
            return [update]
        ahead_of_graph(self._prepare, parameters)
        self._apply_groups(params_grads)
        return None

    @no_grad()
    def _apply_groups(self, params_grads: Pairs) -> None:
        updates = [] if self._has_groups() else self._plan(params_grads, self._options({}))
        for group in self._param_groups if self._has_groups() else ():
            names = {parameter.name for parameter in group["params"]}
            updates += self._plan([x for x in params_grads if x[0].name in names], group)
        carry_out(updates, self._note)

    def _prepare(self, parameters: list[Tensor]) -> None:
        """Make the accumulators before a step is captured, so that its graph serves later ones."""
        lacking = {id(each) for each in parameters if each.name not in self._state}
        unused = ops.scalar(True, dtypes.bool_)
        for group in self._groups() if lacking and self._starts_alike else ():
            options = self._options(group)
            if not any(isinstance(value, Tensor | symbolic.Sym) for value in options.values()):
                for parameter in (each for each in group["params"] if id(each) in lacking):
                    self._state[parameter.name] = self._initial_state(parameter, options)
                    self._unused[parameter.name] = unused

    def _groups(self) -> list[dict[str, Any]]:
        return self._param_groups if self._has_groups() else [{"params": self._parameters()}]

    def _plan(self, pairs: Pairs, options: Options) -> list[Update]:
        clip, limits = options["grad_clip"], None
        is_adjusted = type(self)._append_optimize_op is not Subclassing._append_optimize_op
        if clip is not None and not is_adjusted and context.recorder is None:
            # Each update then clips its gradient as it reads it.
            limits = limits_of(clip, [pair for pair in pairs if pair[1] is not None])
        if clip is not None and limits is None:
            pairs = clip(pairs)
        rate = ops.item(self._rate_variable) if static_program() else self.get_lr()
        pairs = [(x, grad) for x, grad in pairs if grad is not None]
        if is_adjusted:
            has_rule = type(self)._update is not Optimizer._update
            return self._planned_by_subclass(pairs, Block(rate, options, []), has_rule)
        updates = [self._planned(x, grad, rate, options) for x, grad in pairs]
        for update, own in zip(updates, limits or ()):
            update.options = update.options | own
        return updates

    def _accumulators_of(self, parameter: Tensor) -> State:
        if parameter.name not in self._state:
            self._state[parameter.name] = self._initial_state(parameter, self._options({}))
        return self._state[parameter.name]

    def _declare(self, parameters: list[Tensor]) -> list[Tensor]:
        """Add to a static program the variables that a step needs, and return what it writes."""
        program, written = static_program(), list(parameters)
        if self._rate_variable is None:
            dtype = functools.reduce(dtypes.promote, map(working_dtype, parameters), dtypes.float32)
            self._rate_variable = program.learning_rate(
                unique_name("learning_rate"),
                lambda: (self.get_lr(), isinstance(self._learning_rate, LRScheduler)),
                dtypes.float64 if dtype is dtypes.float64 else dtypes.float32,
            )
        groups = self._param_groups if self._has_groups() else []
        settings = {each.name: group for group in groups for each in group["params"]}
        for parameter in parameters:
            name = parameter.name
            if name not in self._state:
                self._state[name] = self._declared(parameter, self._options(settings.get(name, {})))
            written += self._state[name].values()
        return written

    def _declared(self, parameter: Tensor, options: Options) -> State:
        def make(kind: str) -> Tensor:
            return self._initial_state(parameter, options)[kind]

        program = static_program()
        return {
            kind: program.declare(
                unique_name(f"{parameter.name}_{kind}"), functools.partial(make, kind), type
            )
            for kind, tensor in program.now(self._initial_state, parameter, options).items()
            for type in [program.now(type_of, tensor)]
        }

    def _planned(self, parameter: Tensor, gradient: Tensor, rate: Any, options: Options) -> Update:
        """Do all of a parameter's update that calls the user's code, and change nothing."""
        name = parameter.name
        state = self._state.get(name)
        state = self._initial_state(parameter, options) if state is None else state
        master = None
        if self._has_master(parameter):
            master = self._master_weights.get(name)
            master = ops.cast(parameter, working_dtype(parameter)) if master is None else master
        ratio = self._rate_ratio(parameter, options)
        own = self._options_for(parameter, options)
        rate = rate if ratio == 1 else rate * ratio
        return Update(self._update, parameter, master, gradient, rate, state, own)

    def _note(self, update: Update) -> None:
        name = update.parameter.name
        if name not in self._state:
            self._state[name] = update.state
        if update.master is not None and name not in self._master_weights:
            self._master_weights[name] = update.master
        if name in self._unused:
            mutation.write(self._unused[name], ops.scalar(False, dtypes.bool_), donate=True)

    def _has_master(self, parameter: Tensor) -> bool:
        return self._multi_precision and parameter.dtype.itemsize < 4

    def _rate_ratio(self, parameter: Tensor, options: Options) -> Any:
        return (getattr(parameter, "optimize_attr", None) or options).get("learning_rate", 1)

    def _options_for(self, parameter: Tensor, options: Options) -> Options:
        """Return all that `_update` may know of a parameter, of its group and of the optimizer."""
        own = {key: options[key] for key in self._settings}
        shared = own.pop("weight_decay")
        decay = getattr(parameter, "regularizer", None) or shared
        return own if decay is None else {**own, **penalty_options(decay)}

    def _initial_state(self, parameter: Tensor, options: Options) -> State:
        """Return the accumulators of a parameter before its first step, under Paddle's names."""
        return {}

    def _filled(self, parameter: Tensor, value: Any, *keys: str) -> State:
        return {key: ops.full(parameter.dims, value, working_dtype(parameter)) for key in keys}

    @staticmethod
    def _update(w: Tensor, g: Tensor, rate: Tensor, state: State, options: Options) -> Moved:
        """Return the new weight and the accumulators that change, each a tensor of its own."""
        raise NotImplementedError

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Reset the gradients to zeros, or to None."""
        for parameter in self._parameters():
            if not parameter.stop_gradient:
                parameter.clear_gradient(set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Reset the gradients to None, or to zeros."""
        self.clear_grad(not set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """Return the accumulators by `<parameter name>_<kind>_0`, and the scheduler's state."""
        saved: dict[str, Any] = {}
        for name, state in self._state.items():
            if self._unused.get(name):
                continue
            for kind, value in state.items():
                saved[_saved_key(name, kind, name in self._master_weights)] = value
        if self._master_weights:
            saved["master_weights"] = dict(self._master_weights)
        if isinstance(self._learning_rate, LRScheduler):
            saved["LR_Scheduler"] = self._learning_rate.state_dict()
        return saved

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`. Nothing changes unless it fits the parameters."""
        eager_only("loading an optimizer's state")
        unused = dict(state_dict)
        schedule, masters = unused.pop("LR_Scheduler", None), unused.pop("master_weights", {})
        unused.pop("StructuredToParameterName@@", None)
        states, weights, absent = {}, {}, []
        names_in_files = file_names(self._parameters())
        for group in self._groups():
            for parameter in group["params"]:
                name, fresh = parameter.name, self._initial_state(parameter, self._options(group))
                if type(self)._create_accumulators is not Subclassing._create_accumulators:
                    self._create_accumulators(None, [parameter])
                    fresh = self._state.get(name, fresh)
                saved = name
                if not any(_saved_key(name, kind, name in masters) in unused for kind in fresh):
                    saved = name if name in masters else names_in_files.get(name, name)
                keys = {kind: _saved_key(saved, kind, saved in masters) for kind in fresh}
                missing = [key for key in keys.values() if key not in unused]
                if not missing:
                    states[name] = {
                        kind: _fitted(key, unused.pop(key), fresh[kind].dims, fresh[kind].dtype)
                        for kind, key in keys.items()
                    }
                elif not parameter.stop_gradient:
                    absent += missing
                if saved in masters and self._has_master(parameter):
                    weights[name] = _fitted(saved, masters[saved], parameter.dims, dtypes.float32)
        if unused and absent:
            raise invalid(
                ValueError,
                f"the state lacks {absent[0]!r} and has {next(iter(unused))!r} instead. It is "
                "matched by optimizer and parameter names, which count the layers made so far: "
                "build the model first, or under paddle.utils.unique_name.guard()",
            )
        if unused:
            warnings.warn(f"the optimizer has no use for the state {list(unused)}", stacklevel=2)
        if schedule is not None and isinstance(self._learning_rate, LRScheduler):
            self._learning_rate.set_state_dict(schedule)
        self._state, self._master_weights, self._unused = states, weights, {}

    load_state_dict = set_state_dict


def _saved_key(name: str, kind: str, mastered: bool) -> str:
    return f"{name}_fp32_master_0_{kind}_0" if mastered else f"{name}_{kind}_0"


def _fitted(key: str, saved: Any, shape: tuple[int, ...], dtype: dtypes.DType) -> Tensor:
    value = ops.as_tensor(saved)
    if value.dims != shape:
        shapes = f"{show_shape(value.dims)}, but {show_shape(shape)} was expected"
        raise invalid(ValueError, f"the state {key!r} has the shape {shapes}")
    return ops.copy(ops.cast(value.detach(), dtype))
