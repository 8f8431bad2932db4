"""The recorder that both capture routes share: a Builder that also knows the world outside."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.compiler.capture.history import History
from sampan.compiler.capture.inputs import InputRecorder, eagerly
from sampan.compiler.capture.places import Derivation, Gradient, Journal, Payload, Place
from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.ir.builder import Lifted
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.program import Value
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.backward import history
from sampan.runtime.context import context
from sampan.runtime.expressions import in_order
from sampan.runtime.held_gradient import Cleared, clears_lazily, is_blank
from sampan.runtime.op import TensorType
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Storage, Tensor


class Restart(BaseException):
    """The capture has learnt something, now in its History, that it needed from the start."""


class Region(NamedTuple):
    """A side of a tensor branch, or the body of a tensor loop, that is being followed."""

    scope: Scope
    journal: Journal
    # The objects that existed before the region, by id.
    earlier: dict[int, Any]

    def follows(self, tensor: Tensor) -> bool:
        """Whether a tensor existed before the region, which may have written it since."""
        data = (tensor._view or tensor._storage).data
        return not self.scope.encloses(data.scope) or Payload(tensor).key in self.journal


def active() -> Capture:
    """Return the capture that is running."""
    if not isinstance(context.recorder, Capture):
        raise RuntimeError("a value from a capture was used after that capture had ended")
    return context.recorder


def _lacks_grad(tensor: Tensor) -> bool:
    return tensor._grad is None


class Capture(InputRecorder):
    """Records one run of Python code: its graph, what it assumed, and what it changed outside."""

    # Whether a branch on a tensor becomes an `if` node, and one on an open size too.
    graph_control = True
    open_control = True

    def __init__(self, history: History | None = None) -> None:
        super().__init__(history)
        self.regions: list[Region] = []
        # Conditions that hold on the path being followed, by serial number.
        self.facts: dict[int, bool] = {}
        # Calls such as `print` to make after the graph has run.
        self.effects: list[Any] = []
        self.grads_read: set[int] = set()
        self.grads_written: set[int] = set()
        # Objects that may be one and the same, depending on the path that the graph takes.
        self.entangled: dict[int, dict[int, Storage]] = {}
        self.twins: dict[int, list[tuple[Place, Any]]] = {}
        self.stale: dict[int, tuple[Storage, CaptureError]] = {}
        # The first refusal stands even if the user's code catches it.
        self.refusal: CaptureError | None = None
        self.tensor_tests = self.tensor_writes = 0
        # Iterators that were run to their end although a tensor may have left the loop, by id.
        self.overrun: dict[int, Any] = {}
        # The interpreters that are running, the innermost last.
        self.machines: list[Any] = []
        self.grad_enabled = context.grad_enabled
        # Objects that tables here know by id or serial number, and that must therefore live.
        self.kept: list[Any] = []
        state, default = map(self.guards.constant, (context, dtypes.default_dtype))
        self.guards.require(f"{state}.grad_enabled is {self.grad_enabled}", "the grad mode changed")
        same_default = f"{default}() is {self.guards.constant(dtypes.default_dtype())}"
        self.guards.require(same_default, "the default dtype changed")

    def follow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run a Python function so that this capture sees each step. Each route has its way."""
        raise NotImplementedError

    def locate(self) -> Location | None:
        frames = (frame for machine in self.machines[::-1] for frame in machine.frames[::-1])
        users = (
            frame for frame in frames if not frame.globals.get("__name__", "").startswith("sampan.")
        )
        frame = next(users, None)
        return super().locate() if frame is None else frame.location

    def close(self) -> None:
        """Leave the outside world as it was."""
        # A key that is to be removed may be symbolic, and hashing it asks the capture.
        with self:
            self.outside.journal.undo()
        context.grad_enabled = self.grad_enabled

    def refuse(self, kind: str, reason: str, hint: str = "") -> CaptureError:
        error = super().refuse(kind, reason, hint)
        self.refusal = self.refusal or error
        return error

    def touch(self, place: Place) -> None:
        """Learn that a place of a Python object is about to change."""
        outside = self.outside.source_of(place.owner) is not None
        if outside:
            self.outside.journal.note(place)
            self.outside.identity_matters = True
        for region in self.regions:
            if outside or id(place.owner) in region.earlier:
                region.journal.note(place)

    def touch_tensor(self, place: Place) -> None:
        """Learn that a place of a tensor is about to change."""
        for region in self.regions:
            if region.follows(place.owner):
                region.journal.note(place)

    # Numbers.

    def decide(self, scalar: Sym) -> Any:
        if scalar.serial in self.facts:
            return self.facts[scalar.serial]
        if scalar.hint is None:
            return super().decide(scalar)
        text = self.describe(scalar)
        condition = f"{self.spell(scalar)} == {symbolic.source(scalar.hint)}"
        self.guards.require(
            condition, f"{text} is no longer {scalar.hint}", scalar.kind is not bool
        )
        return scalar.hint

    def require(self, condition: Any, error: Exception) -> None:
        hint = self.facts.get(condition.serial, condition.hint)
        if hint is None or (not hint and self.regions):
            super().require(condition, error)
            self.assume(condition)
        elif not self.decide(condition):
            raise error

    def assume(self, condition: Any, holds: bool = True) -> None:
        """Note what a condition is known to be for the rest of this path."""
        joining = "and" if holds else "or"

        def implied(part: Sym) -> Any:
            return part.args if part.op == joining and self.facts.get(part.serial) != holds else ()

        for part in in_order([condition], (), implied):
            self.facts[part.serial] = holds
            self.facts[(opposite := symbolic.negate(part)).serial] = not holds
            self.kept += part, opposite

    # Tensors.

    def value_of(self, tensor: Tensor) -> Value:
        self.check_fresh(tensor)
        return super().value_of(tensor)

    def check_fresh(self, tensor: Tensor) -> None:
        """Refuse a tensor that may have been written through another since it was last known."""
        if self.stale and (stale := self.stale.get(id(self.stand_in(tensor)._storage))):
            self.refusal = self.refusal or stale[1]
            raise stale[1]

    def before_write(self, tensor: Tensor) -> None:
        self.tensor_writes += 1
        self.touch_tensor(Payload(tensor, label="a tensor"))
        for other in self.entangled.get(id(tensor._storage), {}).values():
            error = super().refuse(
                "uncertain-alias",
                "this writes in place to a tensor that may share memory with another, depending "
                "on the path through an earlier tensor branch or loop",
                "Write to a clone() of it.",
            )
            if id(other) in self.real:
                self.refusal = self.refusal or error
                raise error
            self.stale[id(other)] = other, error

    def before_change(self, tensor: Tensor, field: str) -> None:
        data = (tensor._view or tensor._storage).data
        lifted = self._lifted_as(tensor)
        if field == "view":
            self.touch_tensor(Derivation(tensor))
        elif field == "grad":
            if self.regions:
                self.read_grad(tensor)
            self.touch_tensor(Gradient(tensor, label="a gradient"))
            self.grads_read.add(id(tensor))
            self.grads_written.add(id(tensor))
        elif (self.regions and self.regions[-1].follows(tensor)) or (lifted and field == "layout"):
            what = "shape or dtype" if field == "layout" else field
            where = "a tensor branch or loop" if self.regions else "the compiled function"
            reason = f"the {what} of a tensor from outside {where} is changed in place"
            raise self.refuse("tensor-state", reason, "Bind the result to a new name instead.")
        elif (
            lifted and tensor._stop_gradient and not lifted.value.tracked and data.dtype.is_inexact
        ):
            self.outside.history.woken.add(self.outside.pin(lifted.tensor, "").label)
            raise Restart

    def _guard_grad(self, lifted: Lifted, test: Callable[[Tensor], bool]) -> bool:
        name, label = self.outside.pin(lifted.tensor, "")
        hooked = bool(lifted.tensor._hooks)
        self.guards.require(f"bool({name}._hooks) is {hooked}", f"the hooks of {label} changed")
        with eagerly():
            holds = test(lifted.tensor)
        condition = f"{self.guards.constant(test)}({name}) is {holds}"
        self.guards.require(condition, f"{label}.grad changed")
        return holds

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        lifted = self._lifted_as(tensor)
        if lifted and id(tensor) not in self.grads_read:
            self.grads_read.add(id(tensor))
            name, label = self.outside.pin(lifted.tensor, "")
            tensor._grad = (
                Cleared.IF_HELD
                if self._guard_grad(lifted, is_blank)
                else self.outside.fetch(lifted.tensor._grad, f"{name}._grad", f"{label}.grad")
            )
        if lifted and tensor._grad is Cleared.IF_HELD:
            tensor._grad = None if self._guard_grad(lifted, _lacks_grad) else Cleared.ZEROS
        if lifted and tensor._grad is Cleared.ZEROS:
            with self.inside(self.top):
                tensor._grad = ops.full(lifted.value.shape, 0, lifted.value.dtype)
            self.grads_written.add(id(tensor))
        return tensor._grad  # type: ignore[no-any-return]

    def has_blank_grad(self, tensor: Tensor) -> bool:
        lifted = self._lifted_as(tensor)
        if not lifted or self.regions:
            return False
        if id(tensor) in self.grads_read:
            return tensor._grad is None or type(tensor._grad) is Cleared
        return self._guard_grad(lifted, is_blank)

    def before_accumulating(
        self, outputs: Sequence[Tensor], found: Sequence[tuple[Tensor, Tensor]]
    ) -> None:
        """Fail the runs in which eager code may leave a `.grad` None.

        A graph gives zeros to a leaf that only a path not taken uses, and an optimizer would take
        those for a gradient.
        """
        certain = history(outputs, ends=(IF, WHILE))
        tests = [
            (gradient != 0).any() | held
            for leaf, gradient in found
            if id(leaf) not in certain and (held := self._holds_grad(leaf)) is not True
        ]
        if tests:
            message = "a tensor branch or loop may have left a gradient None"
            self.require(ops.item(functools.reduce(operator.and_, tests)), RuntimeError(message))

    def _holds_grad(self, tensor: Tensor) -> Any:
        """Whether `.grad` is not None: a bool, or a new input where that depends on the call."""
        lifted = self._lifted_as(tensor)
        if not lifted or (id(tensor) in self.grads_read and tensor._grad is not Cleared.IF_HELD):
            return tensor._grad is not None
        name, label = self.outside.pin(lifted.tensor, "")
        self.feeds.append(f"{self.guards.constant(ops.as_tensor)}({name}._grad is not None)")
        with self.inside(self.top):
            return self.add_input(TensorType((), dtypes.bool_), name=f"{label}.grad is not None")

    def clear_grad(self, tensor: Tensor) -> bool:
        lifted = self._lifted_as(tensor)
        if not lifted or self.regions:
            return False
        if id(tensor) not in self.grads_read:
            if not self._guard_grad(lifted, clears_lazily):
                return False
            tensor.grad = Cleared.IF_HELD  # type: ignore[assignment]
        elif isinstance(tensor._grad, Tensor) and clears_lazily(tensor):
            tensor.grad = Cleared.ZEROS  # type: ignore[assignment]
        return type(tensor._grad) is Cleared

    def may_prepare(self, owner: Any) -> bool:
        # The guard of a dict that has been read must still hold afterwards.
        read = any(type(x) is dict and id(x) in self.outside.whole for x in vars(owner).values())
        return not (self.regions or read) and self.outside.source_of(owner) is not None
