"""The recorder that both capture routes share: a Builder that also knows the world outside."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from sampan.compiler.capture.guards import Source
from sampan.compiler.capture.outside import History, Outside
from sampan.compiler.capture.places import Derivation, Gradient, Journal, Payload, Place
from sampan.compiler.errors import CaptureError, Location
from sampan.compiler.ir.builder import SCALAR_DTYPES, Builder, Lifted
from sampan.compiler.ir.program import Value
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.held_gradient import Cleared, clears_lazily, is_blank
from sampan.runtime.members import Parameter
from sampan.runtime.op import Op, TensorType, show_shape
from sampan.runtime.symbolic import Sym
from sampan.runtime.tape import Step
from sampan.runtime.tensor import Storage, Tensor, is_dense, payload, type_of, view_chain, wrap


class Restart(BaseException):
    """The capture has learnt something, now in its History, that it needed from the start."""


class Region(NamedTuple):
    """A side of a tensor branch, or the body of a tensor loop, that is being followed."""

    scope: Scope
    journal: Journal
    # The objects that existed before the region, by id.
    earlier: dict[int, Any]


def active() -> Capture:
    """Return the capture that is running."""
    if not isinstance(context.recorder, Capture):
        raise RuntimeError("a value from a capture was used after that capture had ended")
    return context.recorder


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Suspend the capture."""
    recorder, context.recorder = context.recorder, None
    try:
        yield
    finally:
        context.recorder = recorder


def recipe(tensor: Tensor) -> list[Any]:
    """Return the steps that lead to a view from its base."""
    views: list[Any] = [child._view for child in view_chain(tensor)[-2::-1]]
    return [(view.op, view.attrs, view.dense, view.tracks) for view in views]


def follow_recipe(tensor: Tensor, steps: list[Any]) -> Tensor:
    """Take the view of `tensor` that `recipe` described."""
    for op, attrs, dense, tracks in steps:
        with set_grad_enabled(tracks):
            tensor = apply(op, tensor, **attrs)
        cast(Any, tensor._view).dense = dense
    return tensor


def _lacks_grad(tensor: Tensor) -> bool:
    return tensor._grad is None


class Capture(Builder):
    """Records one run of Python code: its graph, what it assumed, and what it changed outside."""

    # Whether a branch on a tensor becomes an `if` node, and one on an open size too.
    graph_control = True
    open_control = True
    # Whether sizes and numbers that have varied become symbols.
    opens = True

    def __init__(self, history: History | None = None) -> None:
        super().__init__()
        self.outside = Outside(history or History(), self._open_number)
        self.guards = self.outside.guards
        # For each input of the graph, the guard's expression for it.
        self.feeds: list[str] = []
        self.parameters: list[int] = []
        # The shapes that an InputSpec gave to tensors, by id.
        self.declared: dict[int, tuple[int | None, ...]] = {}
        self.regions: list[Region] = []
        # Conditions that hold on the path being followed, by serial number.
        self.facts: dict[int, bool] = {}
        # Calls such as `print` to make after the graph has run.
        self.effects: list[Any] = []
        self.real: dict[int, Lifted] = {}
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
        self._symbols: dict[int, Source] = {}
        self._sizes: dict[tuple[int, int], Any] = {}
        self._arrays: dict[int, Tensor] = {}
        # Objects that tables here know by id or serial number, and that must therefore live.
        self.kept: list[Any] = []
        self._views: dict[int, Tensor] = {}
        state, default = map(self.guards.constant, (context, dtypes.default_dtype))
        self.guards.require(f"{state}.grad_enabled is {self.grad_enabled}", "the grad mode changed")
        same_default = f"{default}() is {self.guards.constant(dtypes.default_dtype())}"
        self.guards.require(same_default, "the default dtype changed")

    def follow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run a Python function so that this capture sees each step. Each route has its way."""
        raise NotImplementedError

    @property
    def has_hints(self) -> bool:
        """Whether a size or a number has been left open that a guard could fix instead."""
        return bool(self._symbols)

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
        data = (place.owner._view or place.owner._storage).data
        for region in self.regions:
            if not region.scope.encloses(data.scope):
                region.journal.note(place)

    # Numbers.

    def _open_number(self, value: Any, source: Source) -> Any:
        # As a size or a count, -1 has a meaning of its own to many APIs, so it is never left open.
        if not self.opens or (type(value) is int and (value == -1 or abs(value) >= 2**62)):
            return ...
        unknown, kind = symbolic.symbol(type(value), value), type(value).__name__
        self.guards.require(f"type({source.name}) is {kind}", f"the type of {source.label} changed")
        if type(value) is int:
            unknown.low, unknown.high = (0, 2**62) if value >= 0 else (-(2**62), -2)
            within = f"{unknown.low} <= {source.name} <= {unknown.high}"
            self.guards.require(within, f"{source.label} is no longer of the same sign")
        with self.inside(self.top):
            self.add_scalar_input(unknown)
        make, array, dtype = map(
            self.guards.constant, (wrap, np.array, SCALAR_DTYPES[type(value)].numpy)
        )
        self.feeds.append(f"{make}({array}({source.name}, {dtype}))")
        self._symbols[unknown.serial] = source
        return unknown

    def spell(self, scalar: Any) -> str:
        """Return the guard's expression for a scalar that has a hint."""
        return symbolic.source(scalar, lambda unknown: self._symbols[unknown.serial].name)

    def decide(self, scalar: Sym) -> Any:
        if scalar.serial in self.facts:
            return self.facts[scalar.serial]
        if scalar.hint is None:
            return super().decide(scalar)
        text = symbolic.source(scalar, lambda unknown: self._symbols[unknown.serial].label)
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
        if isinstance(condition, Sym):
            self.facts[condition.serial] = holds
            self.facts[(opposite := symbolic.negate(condition)).serial] = not holds
            self.kept += condition, opposite
            if condition.op == ("and" if holds else "or"):
                for part in condition.args:
                    self.assume(part, holds)

    # Tensors.

    def _open_type(self, type: TensorType, source: Source, shape: str, declared: Any) -> TensorType:
        """Guard the shape of an input, leaving open the sizes that are declared so or vary."""
        history, label, sizes = self.outside.history, source.label, []
        for axis, size in enumerate(type.shape):
            varies = history.varies(label, (type.ndim, axis), size)
            if not self.opens or not (declared[axis] is None if declared else varies):
                sizes.append(size)
                continue
            # Sizes that have always been equal are taken to be one size.
            first = history.last[label, (type.ndim, axis)]
            key = (len(self._sizes), -1) if declared else (first, size)
            sizes.append(self._sizes.setdefault(key, symbolic.open_size(size)))
        reason = f"the shape of {label} is no longer {show_shape(type.shape)}"
        if not any(isinstance(size, Sym) for size in sizes):
            self.guards.require(f"{shape} == {type.shape}", reason)
            return type
        shape = self.guards.bind(shape, label).name
        self.guards.require(f"len({shape}) == {type.ndim}", reason)
        for axis, size in enumerate(sizes):
            if isinstance(size, Sym) and size.serial not in self._symbols:
                own = self.guards.bind(f"{shape}[{axis}]", f"{label}.shape[{axis}]")
                self._symbols[size.serial] = own
            else:
                self.guards.require(f"{shape}[{axis}] == {self.spell(size)}", reason)
        return TensorType(tuple(sizes), type.dtype)

    def _guard_dtype(self, array: str, dtype: np.dtype[Any], label: str) -> None:
        held = self.guards.constant(dtype)
        same = f"{array}.dtype is {held} or {array}.dtype == {held}"
        self.guards.require(same, f"the dtype of {label} is no longer {dtype}")

    def stand_in(self, tensor: Tensor) -> Tensor:
        if tensor._view is None or not self.outside.history.through_bases:
            return super().stand_in(tensor)
        if id(tensor) not in self._views and isinstance(tensor._storage.data, np.ndarray):
            name, label = self.outside.pin(tensor, "a tensor")
            steps, chain, held = map(self.guards.constant, (recipe, view_chain, recipe(tensor)))
            self.guards.require(f"{steps}({name}) == {held}", f"{label} is another view")
            base = self.outside.fetch(
                view_chain(tensor)[-1], f"{chain}({name})[-1]", f"the base of {label}"
            )
            with self.inside(self.top):
                self._views[id(tensor)] = follow_recipe(base, recipe(tensor))
        return self._views.get(id(tensor), tensor)

    def lift(self, tensor: Tensor, type: TensorType | None = None) -> Lifted:
        guards, source = self.guards, self.outside.pin(tensor, "a tensor")
        name, label = source
        with eagerly():
            type, stopped = type_of(tensor), tensor.stop_gradient
        fresh = (
            f"{name}._storage.data if {name}._view is None else {guards.constant(payload)}({name})"
        )
        array = guards.bind(fresh, label).name
        self._guard_dtype(array, type.dtype.numpy, label)
        if isinstance(tensor, Parameter) or tensor.persistable:
            self.parameters.append(len(self.feeds))
        type = self._open_type(type, source, f"{array}.shape", self.declared.get(id(tensor)))
        guards.require(f"{name}._stop_gradient is {stopped}", f"{label}.stop_gradient changed")
        lifted = super().lift(tensor, type)
        self.feeds.append(name)
        self.real[id(lifted.stand_in._storage)] = lifted
        lifted.stand_in._dense = is_dense(tensor)
        if not lifted.stand_in._dense:
            self.guard_density(lifted)
        lifted.value.name = lifted.value.name or label
        if label in self.outside.history.woken:
            lifted.value.tracked = type.dtype.is_inexact
        if not stopped:
            leaf = tensor._edge is None
            guards.require(f"({name}._edge is None) is {leaf}", f"{label}.is_leaf changed")
            if not leaf:
                lifted.stand_in._edge = self._earlier_history(lifted.value, label), 0
            elif tensor._hooks:
                lifted.stand_in._hooks = {0: self._earlier_history(lifted.value, label).op.infer}
        return lifted

    def _earlier_history(self, value: Value, label: str) -> Step:
        """Return a step for the tape behind an input, which no walk inside the graph can cross."""

        def cross(*args: Any, **attrs: Any) -> Any:
            reason = f"this gradient passes through {label} into hooks or ops from before the graph"
            raise self.refuse("outer-gradient", reason, "Take it outside the compiled function.")

        op = Op("an input", cross, cross, cross, expand=cross)
        step = Step(op, {}, [], [], [(value.shape, value.dtype, None, None, 0)])
        step.values, step.hooks = [value], {0: {}}
        return step

    def array_input(self, array: np.ndarray[Any, Any]) -> Any:
        """Return an outside array as a tensor that each call fills anew, where that is possible."""
        source = self.outside.source_of(array)
        dtype = dtypes.DTYPES.get(array.dtype)
        if not source or not dtype or dtype.numpy != array.dtype or id(array) in self.outside.whole:
            return array
        if id(array) not in self._arrays:
            self._guard_dtype(source.name, array.dtype, source.label)
            type = self._open_type(
                TensorType(array.shape, dtype), source, f"{source.name}.shape", None
            )
            with self.inside(self.top):
                self._arrays[id(array)] = self.add_input(type, name=source.label)
            self.feeds.append(f"{self.guards.constant(ops.as_tensor)}({source.name})")
        return ops.copy(self._arrays[id(array)])

    def guard_density(self, lifted: Lifted) -> None:
        """Guard whether a reshape of an input is a view, for an input whose memory matters."""
        name, label = self.outside.pin(lifted.tensor, "")
        dense = f"{self.guards.constant(is_dense)}({name}) is {lifted.stand_in._dense}"
        self.guards.require(dense, f"{label} is another kind of view")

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
        elif (self.regions and data.scope is not self.scope) or (lifted and field == "layout"):
            what = "shape or dtype" if field == "layout" else field
            where = "a tensor branch or loop" if self.regions else "the compiled function"
            reason = f"the {what} of a tensor from outside {where} is changed in place"
            raise self.refuse("tensor-state", reason, "Bind the result to a new name instead.")
        elif (
            lifted and tensor._stop_gradient and not lifted.value.tracked and data.dtype.is_inexact
        ):
            self.outside.history.woken.add(self.outside.pin(lifted.tensor, "").label)
            raise Restart

    def _lifted_as(self, tensor: Tensor) -> Lifted | None:
        lifted = self.real.get(id(tensor._storage))
        return lifted if lifted and lifted.stand_in is tensor else None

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
