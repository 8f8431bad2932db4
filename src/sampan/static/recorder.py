"""The recorder of a static program: a capture that never ends, and whose inputs have names."""

from __future__ import annotations

import contextlib
import copy
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.source.route import SourceCapture
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir import Builder, Node, Value
from sampan.compiler.ir.scope import Scope
from sampan.runtime import mutation, ops
from sampan.runtime.anatomy import last_payload, memory_key, storage_of, view_of
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DType
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Array, Op, TensorType
from sampan.runtime.parameter import Parameter
from sampan.runtime.storage import Storage
from sampan.runtime.tensor import Tensor, current, is_real, payload, type_of, wrap
from sampan.static.blocks import Changes, TensorCell
from sampan.static.declarations import Declaration, Startup, declaration_of
from sampan.static.markers import TRAIN_OR_TEST
from sampan.static.scope import chosen, global_scope
from sampan.static.taping import Taping

_HINT = "Fetch it with Executor.run(), or use paddle.static.nn.cond or while_loop."
_steps = itertools.count(1)


def constant_of(tensor: Tensor) -> Array | None:
    """Return the elements of a static variable that was made from an array."""
    value = last_payload(tensor)
    while value.node is not None and value.node.op is ops.creation.COPY:
        (value,) = value.node.inputs
    return value.node.attrs["value"] if value.node and value.node.op.name == "constant" else None


class Update:
    """The updates of one step of an optimizer, which `use_prune` can single out."""

    def __init__(self, step: int) -> None:
        self.step = step


class Contents:
    """What a program has of its own, where it shares its recorder with its clones."""

    def __init__(self) -> None:
        # The fields of the outermost scope, such as its nodes.
        self.fields = {key: x for key, x in vars(Scope()).items() if key != "inputs"}
        self.values: set[Value] = set()
        # The parameters and other lasting tensors: by name if they are declared, and else by id.
        self.stored: dict[str | int, Tensor] = {}
        # The elements of the tensors that were written in place, by the id of the storage.
        self.payloads: dict[int, Value] = {}
        # What the gradients named `x@GRAD` are those of.
        self.loss: Tensor | None = None

    def copy(self) -> Contents:
        """Return contents that later changes do not reach."""
        twin = copy.copy(self)
        twin.fields = {
            key: x.copy() if isinstance(x, (list, dict)) else x for key, x in self.fields.items()
        }
        twin.values, twin.stored = set(self.values), dict(self.stored)
        twin.payloads = dict(self.payloads)
        return twin


class Top(Scope):
    """The outermost scope, through which a variable finds its program."""

    def __init__(self, recorder: StaticRecorder) -> None:
        super().__init__()
        self.recorder = recorder

    def note_name(self, tensor: Tensor) -> None:
        """Learn that a variable has been named."""
        self.recorder.names.setdefault(tensor.name, []).append(tensor)


class StaticRecorder(SourceCapture):
    """Also what the API asks of `context.static_program()` where static mode differs."""

    is_static, opens = True, False

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.top = self.scope = Top(self)
        self.program, self.contents, self.startup = program, Contents(), Startup()
        # The names of the inputs that are fed, and the variables of each name, the latest last.
        self.data: dict[Value, str] = {}
        self.names: dict[str, list[Tensor]] = {}
        self.taping = Taping()
        # The branches and loops that are being recorded, the innermost last.
        self.blocks: list[Changes] = []
        # Held while contents are shown for a moment, since threads may run a program and its clone.
        self.lock = threading.RLock()
        self._declared: dict[str, Declaration] = {}
        self._alive: list[Declaration] = []
        # Each storage that was written in place, with its first elements.
        self._written: dict[int, tuple[Storage, Value]] = {}

    def show(self, contents: Contents) -> Contents:
        """Record into other contents from now on, and return the former ones."""
        former, fields = self.contents, vars(self.top)
        former.fields = {key: fields[key] for key in former.fields}
        former.payloads = {key: storage.data for key, (storage, _) in self._written.items()}
        if contents is not former:
            fields.update(contents.fields)
            for key, (storage, first) in self._written.items():
                storage.data = contents.payloads.get(key, first)
        self.contents = contents
        return former

    def updates(self) -> dict[Value, Value]:
        """Return the new value of each outside tensor that the program writes, by its input."""
        pairs = (
            (lifted.value, storage_of(lifted.stand_in).data) for lifted in self.lifted.values()
        )
        return {old: new for old, new in pairs if new is not old}

    # What the API asks.

    def all_parameters(self) -> list[Tensor]:
        """Return the parameters that were made for the program or that it uses."""
        return [x for x in self.contents.stored.values() if isinstance(x, Parameter)]

    def now(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function eagerly."""
        with eagerly():
            return function(*args)

    def held(self, value: Any) -> Any:
        """Replace the variables in a nest by the tensors that the global scope has for them."""
        if isinstance(value, dict):
            twin = copy.copy(value)
            twin.update({key: self.held(item) for key, item in value.items()})
            return twin
        if type(value) in (list, tuple):
            return type(value)(map(self.held, value))
        declaration = declaration_of(value)
        return value if declaration is None else self.now(declaration.read, global_scope())

    def declare(self, name: str, make: Callable[[], Tensor], type: TensorType) -> Any:
        """Return the variable of a name, to which the startup program gives what `make` returns."""
        if earlier := declaration_of(self.contents.stored.get(name)):
            if not earlier.type.same(type):
                raise ValueError(f"the variable {name!r} is a {earlier.type}, and not a {type}")
            return earlier.tensor
        with eagerly():
            tensor = make()
            tensor.name, tensor.persistable = name, True
            self.startup.add(declaration := Declaration(tensor, make))
        self.add_stored(declaration)
        return tensor

    def twin_of(self, tensor: Tensor, memo: dict[int, Any]) -> Tensor:
        """Deep-copy a real tensor. The copy of a variable is a new one that starts alike."""
        twin: Tensor = self.now(tensor.__deepcopy__, memo)
        if declaration_of(tensor) is not None:
            with eagerly(), no_grad():
                first = ops.copy(twin)
                self.startup.add(declaration := Declaration(twin, lambda: ops.copy(first)))
            self.add_stored(declaration)
        return twin

    def add_stored(self, declaration: Declaration) -> None:
        """Make a variable part of the program."""
        self._alive.append(declaration)
        self.contents.stored.setdefault(declaration.name, declaration.tensor)

    def learning_rate(
        self, name: str, read: Callable[[], tuple[float, bool]], dtype: DType
    ) -> Tensor:
        """Declare a variable that follows `read`, which also says if a schedule sets the number."""
        first = read()[0]
        variable: Tensor = self.declare(
            name, lambda: ops.full((), first, dtype), TensorType((), dtype)
        )
        declaration = declaration_of(variable)
        assert declaration is not None
        declaration.follows, declaration.first = read, first
        return variable

    def get_value(self, tensor: Tensor, scope: Any) -> Tensor:
        """Return another tensor over the elements that a scope has for a stored one."""
        if not is_real(tensor):
            raise ValueError(f"the variable {tensor.name!r} is in no scope. {_HINT}")
        with eagerly():
            declaration = declaration_of(tensor)
            held = tensor if declaration is None else declaration.read(chosen(scope))
            # It has no declaration, so no other scope stands in for it.
            twin = mutation.detach(held)
            twin.name = tensor.name
        return twin

    def set_value(self, tensor: Tensor, value: Any, scope: Any) -> bool:
        """Set a real tensor at once if the new elements exist already, and say whether they did."""
        if isinstance(value, Tensor) and not is_real(value):
            value = constant_of(value)
        if value is None or not is_real(tensor):
            return False
        with eagerly():
            value, declaration = ops.as_tensor(self.held(value)), declaration_of(tensor)
            if declaration is not None and declaration.type.same(type_of(value)):
                declaration.write(chosen(scope), value)
            else:
                tensor.set_value(value)
        return True

    def extending(self, variable: Tensor, startup: Any) -> Any:
        """Return a context in which ops go to the program that computes `variable`."""
        scope = getattr(storage_of(variable).held, "scope", None)
        if not isinstance(scope, Top) or (scope is self.top and startup is None):
            return contextlib.nullcontext()
        return scope.recorder.program._as_main(startup)

    def train_or_test(self, compute: Callable[[bool], Tensor], state: Sequence[Tensor]) -> Tensor:
        """Record `compute(training)` both ways. Only training changes the tensors of `state`."""
        self.is_static = False
        try:
            test = compute(False)
            with self._only_in_training(state, 0):
                train = compute(True)
        finally:
            self.is_static = True
        return apply(TRAIN_OR_TEST, train, test, step=0)

    @contextlib.contextmanager
    def optimizing(self, state: Sequence[Tensor]) -> Iterator[Update]:
        """Take what a block writes to the tensors of `state` for a step of an optimizer."""
        update = Update(next(_steps))
        with self._only_in_training(state, update.step):
            yield update

    @contextlib.contextmanager
    def _only_in_training(self, state: Sequence[Tensor], step: int) -> Iterator[None]:
        before = [wrap(payload(tensor)) for tensor in state]
        yield
        with no_grad():
            for tensor, old in zip(state, before):
                if payload(tensor) is not payload(old):
                    mutation.write(tensor, apply(TRAIN_OR_TEST, tensor, old, step=step))

    def gradient_pairs(
        self, loss: Tensor, parameters: Sequence[Tensor], blocked: Sequence[Tensor | str]
    ) -> list[tuple[Tensor, Tensor]]:
        """Return (parameter, gradient) for each of the parameters that `loss` depends on."""
        self.contents.loss = loss
        found = self.gradients([loss], parameters, [None], blocked, again=False)
        return [pair for pair in zip(parameters, found) if pair[1] is not None]  # type: ignore[misc]

    def gradients(
        self,
        targets: Sequence[Tensor],
        sources: Sequence[Tensor],
        seeds: Sequence[Tensor | None],
        blocked: Sequence[Tensor | str],
        again: bool,
    ) -> list[Tensor | None]:
        """Add gradients, named `x@GRAD`. With `again` they have gradients of their own."""
        named = (self.find(x) if isinstance(x, str) else x for x in blocked)
        stops = [x for x in named if x is not None]
        found = self.taping.gradients(targets, sources, seeds, stops, again)
        for source, gradient in zip(sources, found):
            if gradient is not None:
                gradient.name = f"{source.name}@GRAD"
        return found

    def find(self, name: str) -> Tensor | None:
        """Return the program's latest variable of a name."""
        for variable in reversed(self.names.get(name, ())):
            if variable.name == name and self.value_in_program(variable) is not None:
                return variable
        return next((x for x in self.contents.stored.values() if x.name == name), None)

    def value_in_program(self, variable: Tensor) -> Value | None:
        """Return the value of a variable, or None if it is another program's."""
        with self:
            if is_real(variable):
                return payload(variable)  # type: ignore[no-any-return]
            held = view_of(variable) or storage_of(variable)
            if held.data not in self.contents.values:
                return None
            # A view of a parameter shows it as it was, and not after the program's update.
            return held.data if memory_key(variable) in self.real else payload(variable)  # type: ignore[no-any-return]

    # What the runtime asks.

    def _new_value(self, type: TensorType, node: Node | None) -> Value:
        value = super()._new_value(type, node)
        if self.scope is self.top:
            self.contents.values.add(value)
        return value

    def _capture(self, tensor: Tensor, data: Value, edge: Any) -> Value:
        if edge is None and self.blocks and context.grad_enabled:
            # A block must be able to pass a gradient to what may be unfrozen later.
            lifted = self._lifted_as(tensor)
            if lifted and isinstance(lifted.tensor, Parameter):
                self.taping.note_flag(tensor)
            edge = self.taping.flagged_edge(tensor)
        return super()._capture(tensor, data, edge)

    def stand_in(self, tensor: Tensor) -> Tensor:
        if declaration := declaration_of(tensor):
            # Variables of one name are one.
            first = self._declared.setdefault(declaration.name, declaration)
            tensor = first.tensor if first.type.same(declaration.type) else tensor
            if declaration.name not in self.contents.stored:
                self.add_stored(declaration)
        elif tensor.persistable and is_real(tensor):
            self.contents.stored[id(tensor)] = tensor
        return super().stand_in(tensor)

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Value]:
        values = super().record(op, inputs, attrs)
        self.taping.note_use(values, inputs)
        return values

    def read(self, tensor: Tensor, action: str) -> Array:
        if is_real(tensor):
            return self.now(payload, self.held(tensor))  # type: ignore[no-any-return]
        return super().read(tensor, action)

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        return Builder.read_grad(self, tensor)

    def before_write(self, tensor: Tensor) -> None:
        storage = storage_of(tensor)
        if storage.data.scope is self.top:
            self._written.setdefault(id(storage), (storage, storage.data))
        self.before_block_write(TensorCell(tensor), storage.data.scope)
        super().before_write(tensor)

    def before_block_write(self, cell: Any, scope: Scope) -> None:
        """Learn that something which was made in `scope` is about to change."""
        for block in self.blocks:
            block.note(cell, scope)

    def before_change(self, tensor: Tensor, field: str) -> None:
        if field == "stop_gradient" and not self.regions:
            self.taping.note_flag(tensor)
            if not self.blocks:
                payload(current(tensor)).tracked = tensor.dtype.is_inexact
            return
        super().before_change(tensor, field)
        if field in ("view", "layout"):
            cell = TensorCell(tensor, is_value=field == "layout")
            self.before_block_write(cell, last_payload(tensor).scope)

    def refuse(self, kind: str, reason: str, hint: str = "") -> CaptureError:
        hint = _HINT if kind == "tensor-data" else ""
        return Builder.refuse(self, kind, f"in static mode, {reason}", hint)
