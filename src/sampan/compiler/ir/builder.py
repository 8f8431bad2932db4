"""Builds a Program from the ops that are applied while it is the context's recorder."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sampan.compiler.errors import CaptureError, Location, user_location
from sampan.compiler.ir.control import emit_custom_gradient
from sampan.compiler.ir.known import known_result
from sampan.compiler.ir.markers import CHECK, DETACH, ITEM, REDIRECT
from sampan.compiler.ir.program import Node, Program, Value, copied, live_nodes
from sampan.compiler.ir.scope import Scope
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.anatomy import storage_of
from sampan.runtime.context import GradientRule, Recorder, context
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, Op, TensorType
from sampan.runtime.symbolic import Sym
from sampan.runtime.tape import LEAF, Missing
from sampan.runtime.tensor import Tensor, alias, current, edge_of, is_real, payload, type_of, wrap

SCALAR_DTYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64}
USE_BYTECODE = "Use to_static(..., full_graph=False), which runs this part as Python."


class Lifted(NamedTuple):
    """A real tensor that the program takes as an input."""

    tensor: Tensor
    stand_in: Tensor
    value: Value

    @property
    def written(self) -> bool:
        """Whether the recorded ops have changed the elements."""
        return storage_of(self.stand_in).data is not self.value


def frozen(tensor: Tensor) -> Tensor:
    """Return a tensor with the present elements and history, which later writes do not reach."""
    tensor = current(tensor)
    return alias(storage_of(wrap(payload(tensor))), None, edge_of(tensor))


def scalar_tensor(value: Any) -> Tensor:
    """Return a Python scalar, symbolic or not, as a 0-D tensor that holds it exactly."""
    return ops.scalar(value, SCALAR_DTYPES[symbolic.kind_of(value)])


class Builder:
    """Records ops inside `with builder:`. Real tensors that they use become inputs (`lifted`)."""

    def __init__(self) -> None:
        self.top = self.scope = Scope()
        self.lifted: dict[int, Lifted] = {}
        self._leaves: dict[int, tuple[Tensor, Value]] = {}
        self._bound: set[int] = set()
        self._outer: list[Recorder[Tensor, Op, Sym] | None] = []

    def __enter__(self) -> Self:
        self._outer.append(context.recorder)
        recorder: Recorder[Tensor, Op, Sym] = self
        context.recorder = recorder
        return self

    def __exit__(self, *error: object) -> None:
        context.recorder = self._outer.pop()

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        """Record into `scope` for a while."""
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    def add_input(self, type: TensorType, tracked: bool = False, name: str = "") -> Tensor:
        """Add an input to the current scope. It binds each of its sizes that is a new symbol."""
        value = self._new_value(type, None)
        value.name, value.tracked = name, tracked and type.dtype.is_inexact
        self.scope.inputs.append(value)
        tensor = wrap(value)
        tensor._stop_gradient = not tracked
        self._leaves[id(tensor)] = tensor, value
        return tensor

    def add_scalar_input(self, unknown: Sym) -> None:
        """Add a 0-D input that binds `unknown`."""
        self.add_input(TensorType((), SCALAR_DTYPES[unknown.kind]))
        self.scope.inputs[-1].binds = ((None, unknown),)
        self.assume_bound([unknown])

    def emit(self, op: Op, inputs: list[Value], attrs: dict[str, Any]) -> list[Value]:
        """Add a node on values of the current scope."""
        types = op.infer(*(value.type for value in inputs), **attrs)
        node = Node(op, inputs, attrs, location=self.locate())
        node.outputs = [self._new_value(type, node) for type in (types if op.multiple else [types])]
        if op.gradient is not None and any(value.tracked for value in inputs):
            for value in node.outputs:
                value.tracked = value.dtype.is_inexact
        if not op.multiple:
            node.outputs[0].known = known_result(node)
        self.scope.nodes.append(node)
        return node.outputs

    def _new_value(self, type: TensorType, node: Node | None) -> Value:
        value = Value(type, node)
        value.scope = self.scope
        for axis, size in enumerate(type.shape):
            if isinstance(size, Sym) and size.op == "symbol" and size.serial not in self._bound:
                self._bound.add(size.serial)
                value.binds += ((axis, size),)
        return value

    def assume_bound(self, unknowns: Sequence[Sym]) -> None:
        """Declare symbols that something outside this builder binds."""
        self._bound.update(unknown.serial for unknown in unknowns)

    def value_of(self, tensor: Tensor) -> Value:
        """Return the value of the current scope with the elements and the gradient of `tensor`."""
        tensor = current(tensor)
        data: Value = payload(tensor)
        if isinstance(data, Missing):
            raise data.error()
        edge = edge_of(tensor) if context.grad_enabled else None
        history = None
        if edge is not None and edge[1] == LEAF:
            history = self._leaves.get(id(edge[0]), (None, None))[1]
        elif edge is not None:
            history = edge[0].values[edge[1]]
        if data.scope is not self.scope:
            return self._capture(tensor, data, edge)
        if history is data:
            return data
        if history is None or not history.tracked:
            return self._reused(DETACH, data) if data.tracked else data
        if history.scope is not self.scope:
            history = self._capture(alias(storage_of(wrap(history)), None, edge), history, edge)
        return self._reused(REDIRECT, data, history)

    def _capture(self, tensor: Tensor, data: Value, edge: Any) -> Value:
        if not (data.scope and data.scope.encloses(self.scope)):
            reason = "a tensor was used outside the branch, loop or program that computed it"
            raise self.refuse("escaped-tensor", reason)
        key = (data, edge and id(edge[0]), edge and edge[1])
        if key not in self.scope.captured:
            value = self._new_value(data.type, None)
            value.tracked, value.known = edge is not None and data.dtype.is_inexact, data.known
            self.scope.captured[key] = alias(storage_of(wrap(data)), None, edge), value
        return self.scope.captured[key][1]

    def _reused(self, op: Op, *inputs: Value) -> Value:
        key = (op, *inputs)
        if key not in self.scope.reusable:
            (self.scope.reusable[key],) = self.emit(op, list(inputs), {})
            self.scope.reusable[key].known = inputs[0].known
        return self.scope.reusable[key]

    def finish(self, outputs: Sequence[Tensor]) -> Program:
        """Return the current scope as a program, without dead nodes. Recording can go on.

        Its inputs are those added or lifted, in that order of events, and then those captured.
        """
        values = [self.value_of(tensor) for tensor in outputs]
        inputs = self.scope.inputs + [value for _, value in self.scope.captured.values()]
        return copied(inputs, live_nodes(self.scope.nodes, values), values)

    def locate(self) -> Location | None:
        """Return the user's line that is being captured."""
        return user_location()

    def lift(self, tensor: Tensor, type: TensorType | None = None) -> Lifted:
        """Make a real tensor an input of the outermost program."""
        recorder, context.recorder = context.recorder, None
        try:
            type, tracked = type or type_of(tensor), not tensor.stop_gradient
        finally:
            context.recorder = recorder
        with self.inside(self.top):
            stand_in = self.add_input(type, tracked, vars(tensor).get("_name", ""))
        lifted = self.lifted[id(tensor)] = Lifted(tensor, stand_in, self.top.inputs[-1])
        return lifted

    # The rest is what the runtime asks of a recorder.

    def stand_in(self, tensor: Tensor) -> Tensor:
        if not is_real(tensor):
            return tensor
        return (self.lifted.get(id(tensor)) or self.lift(tensor)).stand_in

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Value]:
        if op is ops.creation.SCALAR and isinstance(attrs["value"], Sym):
            source = self.scope.elements.get(attrs["value"].serial)
            if source is not None and source.dtype is attrs["dtype"]:
                return [source]
        return self.emit(op, [self.value_of(tensor) for tensor in inputs], attrs)

    def item(self, tensor: Tensor) -> Any:
        known = payload(tensor).known
        if known is not None:
            return known.ravel().tolist()[0]
        if tensor.dtype.is_complex:
            raise self.refuse("tensor-data", "a complex element cannot become a Python number")
        kind = (bool, int, float)[tensor.dtype.kind]
        source = self.value_of(tensor)
        key = (ITEM, source)
        if key not in self.scope.reusable:
            if source.shape:
                (source,) = self.emit(ops.layout.RESHAPE, [source], {"shape": ()})
            (result,), unknown = self.emit(ITEM, [source], {}), symbolic.symbol(kind)
            if kind is int and tensor.dtype.itemsize < 8:
                limits = np.iinfo(tensor.dtype.numpy)
                unknown.low, unknown.high = int(limits.min), int(limits.max)
            result.binds, self.scope.reusable[key] = ((None, unknown),), result
            self.assume_bound([unknown])
            if not source.tracked:
                self.scope.elements[unknown.serial] = source
        return self.scope.reusable[key].binds[0][1]

    def read(self, tensor: Tensor, action: str) -> Array:
        known = payload(tensor).known
        if known is None:
            reason = f"{action} needs a tensor's elements, which exist only when the graph runs"
            raise self.refuse("tensor-data", reason, USE_BYTECODE)
        if known.dtype != object:
            return known
        items = [symbolic.concrete(item) for item in known.ravel().tolist()]
        return np.array(items, tensor.dtype.numpy).reshape(known.shape)

    def decide(self, scalar: Sym) -> Any:
        reason = (
            "Python needs the value of a number that depends on a tensor's elements or on an "
            "open size, which is known only when the graph runs"
        )
        raise self.refuse("tensor-data", reason, USE_BYTECODE)

    def require(self, condition: Any, error: Exception) -> None:
        attrs = {"error": type(error), "message": str(error)}
        apply(CHECK, ops.scalar(condition, dtypes.bool_), **attrs)
        self.scope.checked = self.scope.checked & condition

    def before_reading_strides(self, tensor: Tensor, of_base: bool) -> None:
        pass

    def before_write(self, tensor: Tensor) -> None:
        if payload(tensor).scope is not self.scope:
            reason = "this branch or loop cannot write to a tensor from outside it"
            raise self.refuse("block-write", reason)

    def before_change(self, tensor: Tensor, field: str) -> None:
        pass

    def before_sharing(self) -> None:
        pass

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        return tensor._grad  # type: ignore[no-any-return]

    def accumulated_grad(self, tensor: Tensor) -> Tensor | None:
        return self.read_grad(tensor)

    def before_spending(self, outputs: Sequence[Tensor]) -> None:
        pass

    def before_accumulating(
        self, outputs: Sequence[Tensor], found: Sequence[tuple[Tensor, Tensor]]
    ) -> None:
        pass

    def before_returning(
        self, outputs: Sequence[Tensor], found: Sequence[tuple[Tensor, Tensor]]
    ) -> None:
        pass

    def clear_grad(self, tensor: Tensor) -> bool:
        return False

    def may_prepare(self, owner: Any) -> bool:
        return False

    def attach_gradient(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], rule: GradientRule[Tensor]
    ) -> list[Tensor]:
        return emit_custom_gradient(outputs, inputs, rule)

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def refuse(self, kind: str, reason: str, hint: str = "") -> CaptureError:
        return CaptureError(kind, reason, hint, self.locate())
