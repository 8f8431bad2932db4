"""Turns outside tensors, arrays and changing numbers into guarded inputs of a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from sampan.compiler.capture.outside.guards import Source
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.reads import Outside
from sampan.compiler.ir.builder import SCALAR_DTYPES, Builder, Lifted
from sampan.compiler.ir.program import Value, map_scalars
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.anatomy import in_source, made_by, memory_key, set_history, view_of
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.expressions import READABLE
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.numpy_scalars import typed
from sampan.runtime.op import Op, TensorType, show_shape
from sampan.runtime.parameter import Parameter
from sampan.runtime.strides import links_of
from sampan.runtime.symbolic import Sym
from sampan.runtime.tape import Step
from sampan.runtime.tensor import Tensor, is_dense, is_real, payload, type_of, view_chain, wrap

# An int from outside that is further from zero than this is no input of a graph.
WIDE = 2**62


class eagerly:
    """Suspend the capture. A generator that Ctrl-C has cut short would resume it much later."""

    def __enter__(self) -> None:
        self._recorder, context.recorder = context.recorder, None

    def __exit__(self, *error: object) -> None:
        context.recorder = self._recorder


def recipe(tensor: Tensor) -> list[Any]:
    """Return the steps that lead to a view from its base."""
    views: list[Any] = [view_of(child) for child in view_chain(tensor)[-2::-1]]
    return [(view.op, view.attrs, view.dense, view.tracks) for view in views]


def follow_recipe(tensor: Tensor, steps: list[Any]) -> Tensor:
    """Take the view of `tensor` that `recipe` described."""
    for op, attrs, dense, tracks in steps:
        with set_grad_enabled(tracks):
            tensor = apply(op, tensor, **attrs)
        cast(Any, view_of(tensor)).dense = dense
    return tensor


class InputRecorder(Builder):
    """A Builder that writes, for each input, the guard that checks and fetches it."""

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
        # Each lifted tensor by the id of its stand-in's storage.
        self.real: dict[int, Lifted] = {}
        self._symbols: dict[int, Source] = {}
        # The symbols for ints that only the guard can hold, by serial number.
        self.wide: dict[int, Sym] = {}
        self._sizes: dict[tuple[int, int], Any] = {}
        self._arrays: dict[int, Tensor] = {}
        self._views: dict[int, Tensor] = {}

    @property
    def has_hints(self) -> bool:
        """Whether a size or a number has been left open that a guard could fix instead."""
        return bool(self._symbols)

    def _open_number(self, value: Any, source: Source) -> Any:
        # As a size or a count, -1 has a meaning of its own to many APIs, so it is never left open.
        if not self.opens or (isinstance(value, (int, np.integer)) and value == -1):
            return ...
        kind = self.guards.constant(type(value))
        self.guards.require(f"type({source.name}) is {kind}", f"the type of {source.label} changed")
        if isinstance(value, np.generic):
            plain = self.guards.bind(f"{source.name}.item()", source.label)
            return typed(self._open_number(value.item(), plain), type(value))
        unknown = symbolic.symbol(type(value), value)
        self._symbols[unknown.serial] = source
        if type(value) is int and abs(value) > WIDE:
            self.wide[unknown.serial] = unknown
            return unknown
        if type(value) is int:
            unknown.low, unknown.high = (0, WIDE) if value >= 0 else (-WIDE, -2)
            within = f"{unknown.low} <= {source.name} <= {unknown.high}"
            self.guards.require(within, f"{source.label} is no longer of the same sign")
        with self.inside(self.top):
            self.add_scalar_input(unknown)
        make, array, dtype = map(
            self.guards.constant, (wrap, np.array, SCALAR_DTYPES[type(value)].numpy)
        )
        self.feeds.append(f"{make}({array}({source.name}, {dtype}))")
        return unknown

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Value]:
        value = attrs["value"] if self.wide and op is ops.creation.SCALAR else None
        if isinstance(value, Sym) and value.serial in self.wide and attrs["dtype"].is_inexact:
            source = self.guards.bind(f"float({self.spell(value)})", self.describe(value))
            attrs = {**attrs, "value": self._open_number(float(value.hint), source)}
        return super().record(op, inputs, map_scalars(attrs, self._narrow) if self.wide else attrs)

    def _narrow(self, scalar: Sym) -> Any:
        """Specialise a scalar to the ints in it that are too large to be inputs."""
        wide = {s: self.decide(self.wide[s]) for s in scalar.unknowns() if s in self.wide}
        return symbolic.substitute(scalar, wide) if wide else scalar

    def spell(self, scalar: Any) -> str:
        """Return the guard's expression for a scalar that has a hint."""
        return self.guards.compute(scalar, self._symbols)

    def describe(self, scalar: Sym) -> str:
        """Return a scalar that has a hint in the user's terms."""
        if scalar.length <= READABLE:
            return symbolic.source(scalar, lambda unknown: self._symbols[unknown.serial].label)
        labels = (self._symbols[serial].label for serial in scalar.unknowns())
        return f"a value computed from {', '.join(labels)}"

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
        fixed = [None if isinstance(size, Sym) else size for size in sizes]
        reason = f"the shape of {label} is no longer {show_shape(fixed)}"
        if not any(isinstance(size, Sym) for size in sizes):
            self.guards.require(f"{shape} == {type.shape}", reason)
            return type
        shape = self.guards.bind(shape, label).name
        self.guards.require(f"len({shape}) == {type.ndim}", reason)
        for axis, size in enumerate(sizes):
            if isinstance(size, Sym) and size.serial not in self._symbols:
                own = self.guards.bind(f"{shape}[{axis}]", f"{label}.shape[{axis}]")
                self._symbols[size.serial] = own
            elif isinstance(size, Sym):
                other = self._symbols[size.serial]
                differs = f"{label}.shape[{axis}] is no longer {other.label}"
                self.guards.require(f"{shape}[{axis}] == {self.spell(size)}", differs)
            else:
                self.guards.require(f"{shape}[{axis}] == {size}", reason)
        return TensorType(tuple(sizes), type.dtype)

    def _guard_dtype(self, array: str, dtype: np.dtype[Any], label: str) -> None:
        held = self.guards.constant(dtype)
        same = f"{array}.dtype is {held} or {array}.dtype == {held}"
        self.guards.require(same, f"the dtype of {label} is no longer {dtype}")

    def stand_in(self, tensor: Tensor) -> Tensor:
        if view_of(tensor) is None or not self.outside.history.through_bases:
            return super().stand_in(tensor)
        if id(tensor) not in self._views and is_real(tensor):
            if not tensor._stop_gradient and made_by(tensor) is None:
                # A view that is a leaf has a gradient of its own, which its base cannot give it.
                return super().stand_in(tensor)
            name, label = self.outside.pin(tensor, "a tensor")
            stopped = f"{name}._stop_gradient is {tensor._stop_gradient}"
            self.guards.require(stopped, f"{label}.stop_gradient changed")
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
            f"{in_source(name, 'storage')}.held if {in_source(name, 'view')} is None"
            f" else {guards.constant(payload)}({name})"
        )
        array = guards.bind(fresh, label).name
        self._guard_dtype(array, type.dtype.numpy, label)
        if isinstance(tensor, Parameter) or tensor.persistable:
            self.parameters.append(len(self.feeds))
        type = self._open_type(type, source, f"{array}.shape", self.declared.get(id(tensor)))
        guards.require(f"{name}._stop_gradient is {stopped}", f"{label}.stop_gradient changed")
        lifted = super().lift(tensor, type)
        self.feeds.append(name)
        self.real[memory_key(lifted.stand_in)] = lifted
        lifted.stand_in._dense = is_dense(tensor)
        if not lifted.stand_in._dense:
            with eagerly():
                lifted.stand_in._links = links_of(tensor)
            self.guard_density(lifted)
        lifted.value.name = lifted.value.name or label
        if label in self.outside.history.woken:
            lifted.value.tracked = type.dtype.is_inexact
        if not stopped:
            leaf = made_by(tensor) is None
            guards.require(
                f"({in_source(name, 'edge')} is None) is {leaf}", f"{label}.is_leaf changed"
            )
            if not leaf:
                step = self._earlier_history(lifted.value, label)
                set_history(lifted.stand_in, (step, 0), lifted.stand_in._stop_gradient)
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

    def _lifted_as(self, tensor: Tensor) -> Lifted | None:
        lifted = self.real.get(memory_key(tensor))
        return lifted if lifted and lifted.stand_in is tensor else None
