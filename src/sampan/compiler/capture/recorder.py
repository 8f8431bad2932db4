"""The recorder that both capture routes share: a Builder that also knows the world outside."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.inputs import InputRecorder
from sampan.compiler.capture.outside.places import Derivation, Journal, Payload, Place
from sampan.compiler.capture.unused import may_fail
from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.ir.program import Value
from sampan.compiler.ir.replay import REPLAYERS
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, symbolic
from sampan.runtime.anatomy import in_source, last_payload, mark_written, memory_key, view_of
from sampan.runtime.context import context
from sampan.runtime.expressions import in_order
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.numpy_scalars import NumPyScalar
from sampan.runtime.op import Op
from sampan.runtime.storage import Storage
from sampan.runtime.strides import links_of
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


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
        data = last_payload(tensor)
        return not self.scope.encloses(data.scope) or Payload(tensor).key in self.journal


def active() -> Capture:
    """Return the capture that is running."""
    if not isinstance(context.recorder, Capture):
        raise RuntimeError("a value from a capture was used after that capture had ended")
    return context.recorder


def _replay_overwrite(x: Tensor) -> list[Tensor]:
    if context.recorder is None:
        mark_written(x)
    return []


# A note that a tensor is written in place, which spoils what the tape has saved of it.
OVERWRITE = Op("overwrite", lambda x: [], NotImplemented, multiple=True)
REPLAYERS[OVERWRITE] = _replay_overwrite


class Capture(InputRecorder):
    """Records one run of Python code: its graph, what it assumed, and what it changed outside."""

    # Whether a branch on a tensor becomes an `if` node, and one on an open size too.
    graph_control = True
    open_control = True

    def __init__(self, history: History | None = None) -> None:
        super().__init__(history)
        # A run that fails is repeated as Python, which a saved or a static program cannot do.
        self.serves_calls = history is not None
        # Bounds of the absolute values of ints, by serial number.
        self.magnitudes: dict[int, float] = {}
        self.regions: list[Region] = []
        # Conditions that hold on the path being followed, by serial number.
        self.facts: dict[int, bool] = {}
        # Calls such as `print` to make after the graph has run.
        self.effects: list[Any] = []
        self.grads_written: set[int] = set()
        # For each step of the tape that a backward pass frees on only some runs: on which.
        self.spent_on_some_paths: dict[Any, Any] = {}
        # Objects that may be one and the same, depending on the path that the graph takes.
        self.entangled: dict[int, dict[int, Storage]] = {}
        # For `origins`. By storage: its root and any token from a merge, and else its number.
        self.origins: dict[int, tuple[Tensor, Any]] = {}
        self.memories: dict[int, int] = {}
        # Each item that was read from an open list, with its token.
        self.items: dict[int, tuple[Tensor, Any]] = {}
        # Each view that has passed a merge, with its number and its form.
        self.forms: dict[int, tuple[int, Tensor, Any]] = {}
        # How many turns of loops have begun: now, and when each body was entered.
        self.clock: dict[str, Any] = {"turns": 0}
        self.turns: dict[Scope, Any] = {}
        # On which runs an edge of the tape needs a gradient, and whether any does on only some.
        self.needs: dict[tuple[int, int | None], tuple[Any, Any]] = {}
        self.has_doubts = False
        # Whether any op so far is one that a gradient can pass.
        self._tapes = False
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

    def postponed_history(self, tensor: Tensor) -> tuple[Any, ...] | None:
        """Return a function, and its arguments after the result, that give a result its history."""
        return None

    def touch_tensor(self, place: Place) -> None:
        """Learn that a place of a tensor is about to change."""
        for region in self.regions:
            if region.follows(place.owner):
                region.journal.note(place)

    # Numbers.

    def decide(self, scalar: Sym) -> Any:
        if type(scalar) is NumPyScalar:
            return scalar.cls(self.decide(scalar.original))
        if scalar.serial in self.facts:
            return self.facts[scalar.serial]
        if scalar.hint is None:
            return super().decide(scalar)
        text = self.describe(scalar)
        condition = f"{self.spell(scalar)} == {symbolic.source(scalar.hint)}"
        if scalar.kind is float:
            # Equality would refuse a NaN, and take -0.0 for 0.0.
            condition = f"repr({self.spell(scalar)}) == {repr(scalar.hint)!r}"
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

    def fail(self, error: Exception) -> None:
        """Make the graph fail on every run that comes here."""
        super().require(False, error)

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

    def emit(self, op: Op, inputs: list[Value], attrs: dict[str, Any]) -> list[Value]:
        outputs, node = super().emit(op, inputs, attrs), self.scope.nodes[-1]
        node.insists = self.serves_calls and may_fail(node)
        self._tapes = self._tapes or any(value.tracked for value in outputs)
        return outputs

    @contextlib.contextmanager
    def unchecked(self) -> Iterator[None]:
        """Let the ops of a block, which cannot fail, be dropped if nothing uses them."""
        start = len(self.scope.nodes)
        yield
        for node in self.scope.nodes[start:]:
            node.insists = False

    def note(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> None:
        """Add a node that only a replay for a backward pass acts on; see `retracing`."""
        with enable_grad():
            self.emit(op, [self.value_of(tensor) for tensor in inputs], attrs)
        self.scope.nodes[-1].insists = True

    def value_of(self, tensor: Tensor) -> Value:
        self.check_fresh(tensor)
        return super().value_of(tensor)

    def check_fresh(self, tensor: Tensor) -> None:
        """Refuse a tensor that may have been written through another since it was last known."""
        if self.stale and (stale := self.stale.get(memory_key(self.stand_in(tensor)))):
            self.refusal = self.refusal or stale[1]
            raise stale[1]

    def before_write(self, tensor: Tensor) -> None:
        self.tensor_writes += 1
        # In a loop, an op further down may have saved the tensor on the turn before.
        if self.serves_calls and (self._tapes or self.turns):
            self.note(OVERWRITE, [tensor], {})
        self.touch_tensor(Payload(tensor, label="a tensor"))
        for other in self.entangled.get(memory_key(tensor), {}).values():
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
        data = last_payload(tensor)
        lifted = self._lifted_as(tensor)
        if field == "view":
            self.touch_tensor(Derivation(tensor))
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

    def before_sharing(self) -> None:
        reason = "assigning to .data shares memory, which a graph cannot do"
        hint = "Call set_value() to copy the elements."
        if not self.graph_control:
            raise self.refuse("tensor-state", reason, hint)
        if self.serves_calls:
            self.fail(RuntimeError(f"{reason}. {hint}"))

    def before_reading_strides(self, tensor: Tensor, of_base: bool) -> None:
        lifted = self.real.get(memory_key(tensor))
        if lifted is None:
            return
        name, label = self.outside.pin(lifted.tensor, "")
        same = f"{self.guards.constant(links_of)}({name}) == {lifted.stand_in._links}"
        if of_base and view_of(lifted.tensor) is not None:
            self.outside.history.through_bases = True
            raise Restart
        is_base = f"{in_source(name, 'view')} is None"
        self.guards.require(is_base if of_base else same, f"{label} is another kind of view")

    def may_prepare(self, owner: Any) -> bool:
        # The guard of a dict that has been read must still hold afterwards.
        read = any(type(x) is dict and id(x) in self.outside.whole for x in vars(owner).values())
        return not read and self.outside.source_of(owner) is not None
