"""Gradients that are taken inside a capture, and what `.grad` holds on each path."""

import functools
import itertools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.capture.control import carrying
from sampan.compiler.capture.control.choices import narrowed
from sampan.compiler.capture.control.uncertain import Either
from sampan.compiler.capture.gradients import postponing, rules
from sampan.compiler.capture.gradients.retracing import spoiled_in_control
from sampan.compiler.capture.outside.guards import Source
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.places import Gradient, Spending
from sampan.compiler.capture.recorder import Capture
from sampan.compiler.ir.builder import Lifted
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, ops
from sampan.runtime.anatomy import made_by, memory_key, storage_of
from sampan.runtime.backward import history
from sampan.runtime.context import GradientRule
from sampan.runtime.held_gradient import Cleared, clears_lazily, is_blank
from sampan.runtime.op import TensorType
from sampan.runtime.tape import Step
from sampan.runtime.tensor import Tensor, alias, current, payload, type_of, wrap

_Pairs = Sequence[tuple[Tensor, Tensor]]


def _lacks_grad(tensor: Tensor) -> bool:
    return tensor._grad is None


def _options(state: Any) -> list[Any]:
    """Return all that `_grad` may hold, which after a tensor branch is a choice."""
    if type(state) is not Either:
        return [state]
    return [leaf for option in state.options for leaf in _options(option)]


def _mapped(state: Any, function: Callable[[Any], Any]) -> Any:
    if type(state) is not Either:
        return function(state)
    options = [_mapped(option, function) for option in state.options]
    alike = all(option is options[0] for option in options)
    return options[0] if alike else Either(state.choice, options)


def _merged(state: Any) -> Any:
    """Turn a choice between tensors into one tensor."""
    if type(state) is not Either:
        return state
    *others, result = map(_merged, state.options)
    for position, option in enumerate(others):
        result = carrying.pick(state.choice == position, option, result)
    return result


class GradientCapture(Capture):
    """A capture that follows `.grad`, and makes zeros for a cleared one only if they are read."""

    def __init__(self, history: History | None = None) -> None:
        super().__init__(history)
        self._grads_read: set[int] = set()
        # How many nodes each scope had at the end of its latest backward pass.
        self._walked: dict[Scope, int] = {}
        self.rules = rules.Rules()
        # The steps that a side of a branch frees, and those that were free at every update so far.
        self._spendable: set[Step] = set()
        self._spent_at_updates: set[Step] | None = None
        self._latest_update: tuple[Scope, int] | None = None

    def attach_gradient(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], rule: GradientRule[Tensor]
    ) -> list[Tensor]:
        # A plain function is the rule of a program that is being replayed, and reads no state.
        if not self.serves_calls or type(rule) is types.FunctionType:
            return super().attach_gradient(outputs, inputs, rule)
        return rules.attach(self, self.rules, outputs, inputs, rule)

    def before_change(self, tensor: Tensor, field: str) -> None:
        if field != "grad":
            super().before_change(tensor, field)
            return
        if self.regions:
            # The other paths keep what is there.
            self._state(tensor)
        self.touch_tensor(Gradient(tensor, label="a gradient"))
        self._grads_read.add(id(tensor))
        self.grads_written.add(id(tensor))

    def _guard_grad(self, lifted: Lifted, test: Callable[[Tensor], bool]) -> bool:
        name, label = self.outside.pin(lifted.tensor, "")
        hooked = bool(lifted.tensor._hooks)
        self.guards.require(f"bool({name}._hooks) is {hooked}", f"the hooks of {label} changed")
        with eagerly():
            holds = test(lifted.tensor)
        condition = f"{self.guards.constant(test)}({name}) is {holds}"
        self.guards.require(condition, f"{label}.grad changed")
        return holds

    def _state(self, tensor: Tensor) -> Any:
        """Return what `_grad` holds on this path."""
        lifted = self._lifted_as(tensor)
        if lifted and id(tensor) not in self._grads_read:
            self._grads_read.add(id(tensor))
            name, label = self.outside.pin(lifted.tensor, "")
            tensor._grad = (
                Cleared.IF_HELD
                if self._guard_grad(lifted, is_blank)
                else self.outside.fetch(lifted.tensor._grad, f"{name}._grad", f"{label}.grad")
            )
        return narrowed(tensor._grad)

    def _known_state(self, tensor: Tensor) -> Any:
        """Return `_state` without IF_HELD, at the price of a guard."""

        def known(option: Any) -> Any:
            if option is not Cleared.IF_HELD:
                return option
            lifted = self.real[memory_key(tensor)]
            return None if self._guard_grad(lifted, _lacks_grad) else Cleared.ZEROS

        return _mapped(self._state(tensor), known)

    def read_grad(self, tensor: Tensor) -> Any:
        state = self._known_state(tensor)
        if state is None or isinstance(state, Tensor):
            return state
        if state is Cleared.ZEROS and type(tensor._grad) is not Either:
            # The zeros belong where the gradient was cleared, and outlast the present path.
            key = Gradient(tensor).key
            scopes = [region.scope for region in self.regions if key in region.journal]
            with self.inside(scopes[-1] if scopes else self.top):
                tensor._grad = ops.zeros_like(tensor)
            self.grads_written.add(id(tensor))
            return tensor._grad
        state = _mapped(state, lambda x: ops.zeros_like(tensor) if x is Cleared.ZEROS else x)
        tensor.grad = state if any(x is None for x in _options(state)) else _merged(state)
        return tensor._grad

    def undecided_grad(self, tensors: Sequence[Any]) -> Either | None:
        """Return a `.grad` that is None on some of the paths that lead here."""
        for tensor in tensors if self.graph_control else ():
            if isinstance(tensor, Tensor) and type((tensor := current(tensor))._grad) is Either:
                state = self._known_state(tensor)
                if type(state) is Either and any(x is None for x in _options(state)):
                    return state
        return None

    def accumulated_grad(self, tensor: Tensor) -> Tensor | None:
        state = self._state(tensor)
        if not any(isinstance(option, Tensor) for option in _options(state)):
            return None
        zeros = ops.zeros_like(tensor) if type(state) is Either else None
        held: Tensor = _merged(_mapped(state, lambda x: x if isinstance(x, Tensor) else zeros))
        return held

    def clear_grad(self, tensor: Tensor) -> bool:
        lifted = self._lifted_as(tensor)
        if lifted and id(tensor) not in self._grads_read and not self.regions:
            if lazily := self._guard_grad(lifted, clears_lazily):
                tensor.grad = Cleared.IF_HELD  # type: ignore[assignment]
            return lazily

        def cleared(option: Any) -> Any:
            if not isinstance(option, Tensor):
                return option
            alike = type_of(option).same(type_of(tensor))
            return Cleared.ZEROS if alike else ops.zeros_like(option)

        tensor.grad = _mapped(self._state(tensor), cleared)
        return True

    def before_spending(self, outputs: Sequence[Tensor]) -> None:
        # The other side of a branch finds the history whole. The next turn of a loop does not.
        sides = list(itertools.takewhile(lambda x: x.scope not in self.turns, self.regions[::-1]))
        for step in history(outputs).values() if sides else ():
            if isinstance(step, Step) and step.values and not step.spent:
                for region in sides:
                    if not region.scope.encloses(step.values[0].scope):
                        region.journal.note(Spending(step, self.spent_on_some_paths))
                        self._spendable.add(step)

    def before_write(self, tensor: Tensor) -> None:
        super().before_write(tensor)
        lifted, moment = self.real.get(memory_key(tensor)), (self.scope, len(self._spendable))
        if lifted and not lifted.stand_in._stop_gradient and moment != self._latest_update:
            steps = self._spendable if self._spent_at_updates is None else self._spent_at_updates
            self._spent_at_updates = {x for x in steps if x.spent} - self.spent_on_some_paths.keys()
            self._latest_update = moment

    def postponed_history(self, tensor: Tensor) -> tuple[Any, ...] | None:
        edge = made_by(tensor)
        if edge is None or edge[0] not in (self._spent_at_updates or ()):
            return None
        program, positions = postponing.program_for(payload(tensor), self.top)
        inputs: list[Any] = [Source(self.feeds[position], "") for position in positions]
        places = {self.top.inputs[position]: n for n, position in enumerate(positions)}
        for _, stand_in, value in self.lifted.values():
            is_changed = storage_of(stand_in).data is not value
            if is_changed and stand_in._stop_gradient and value in places:
                # Such as the state of the random generator, which changes on every run.
                inputs[places[value]] = ops.copy(wrap(value))
        return postponing.give_history, program, inputs

    def before_accumulating(self, outputs: Sequence[Tensor], found: _Pairs) -> None:
        self._check(outputs, found, accumulates=True)

    def before_returning(self, outputs: Sequence[Tensor], found: _Pairs) -> None:
        self._check(outputs, found, accumulates=False)

    def _check(self, outputs: Sequence[Tensor], found: _Pairs, accumulates: bool) -> None:
        """Fail the runs in which a path that is not taken may have changed the gradients.

        A graph sends zeros back along such a path, where eager code sends nothing. So a gradient
        that eager code leaves None is zeros, and zeros that meet an infinity become NaN.
        """
        certain = history(outputs, ends=(IF, WHILE))
        steps = [x for x in certain.values() if isinstance(x, Step) and x.op in (IF, WHILE)]
        behind = history(
            alias(storage_of(outputs[0]), None, edge) for x in steps for edge in x.parents
        )
        if steps and self.rules.nested and self.rules.outdated():
            self.fail(RuntimeError("a PyLayer's backward in a tensor branch or loop needs Python"))
        # The tape of a capture has one step for a branch or a loop, and sees no write in it.
        start, self._walked[self.scope] = self._walked.get(self.scope, 0), len(self.scope.nodes)
        if steps and spoiled_in_control(self.scope.nodes[start:]):
            self.fail(RuntimeError("a tensor that a gradient needs may have been overwritten"))
        tests = []
        for tensor, gradient in found if self.serves_calls else ():
            tensor = current(tensor)
            owner = id(edge[0] if (edge := made_by(tensor)) else tensor)
            if owner in behind:
                tests.append((gradient == gradient).all())
            held = owner in certain or (accumulates and self._holds_grad(tensor))
            if held is not True:
                tests.append((gradient != 0).any() | held)
        if tests:
            message = "a tensor branch or loop may have left a gradient None"
            self.require(ops.item(functools.reduce(operator.and_, tests)), RuntimeError(message))

    def _holds_grad(self, tensor: Tensor) -> Any:
        """Whether `.grad` is certain not to be None: a bool, or a new input."""
        options = _options(self._state(tensor))
        if any(option is None for option in options):
            return False
        if not any(option is Cleared.IF_HELD for option in options):
            return True
        name, label = self.outside.pin(self.real[memory_key(tensor)].tensor, "")
        self.feeds.append(f"{self.guards.constant(ops.as_tensor)}({name}._grad is not None)")
        with self.inside(self.top):
            return self.add_input(TensorType((), dtypes.bool_), name=f"{label}.grad is not None")
