"""The recorder of a static program: a capture that never ends, and whose inputs have names."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.compiler.capture.inputs import eagerly
from sampan.compiler.capture.source.route import SourceCapture
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir import Builder, Value
from sampan.runtime import mutation, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Array, define, each
from sampan.runtime.ops.creation import same_type
from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor, current, is_real, payload, wrap
from sampan.utils import unique_name

# The first input in a program that trains, and the second in its clone for testing.
TRAIN_OR_TEST = define(
    "train_or_test", same_type, lambda train, test: train.copy(), each(lambda grad, *_: grad)
)
_HINT = "Fetch it with Executor.run(), or use paddle.static.nn.cond or while_loop."


def constant_of(tensor: Tensor) -> Array | None:
    """Return the elements of a static variable that was made from an array."""
    value = (tensor._view or tensor._storage).data
    while value.node is not None and value.node.op is ops.creation.COPY:
        (value,) = value.node.inputs
    return value.node.attrs["value"] if value.node and value.node.op.name == "constant" else None


class Initialization:
    """Makes tensors once for the program to use, and again whenever its startup program reruns."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._used = make, False
        with eagerly():
            self.made = make()

    def run(self) -> None:
        if self._used:
            with eagerly(), unique_name.guard(), no_grad():
                for old, new in zip(_tensors(self.made), _tensors(self._make()), strict=True):
                    mutation.write(old, new)
        self._used = True


def _tensors(made: Any) -> list[Tensor]:
    return list(made.values()) if isinstance(made, dict) else [] if made is None else [made]


class StaticRecorder(SourceCapture):
    """Also what the API asks of `context.static_program()` where static mode differs."""

    is_static, opens = True, False

    def __init__(self) -> None:
        super().__init__()
        self.data: dict[Value, str] = {}
        self.variables: dict[str, Tensor] = {}
        # What gives the present value of each number that is read anew for every run.
        self.numbers: dict[Value, Callable[[], float]] = {}
        self.created: list[Tensor] = []
        self.startup: list[Initialization] = []
        # Set while a clone is the main program, which has its updates fixed.
        self.sealed = False

    def all_parameters(self) -> list[Tensor]:
        """Return the parameters that were made for the program or that it uses."""
        used = (lifted.tensor for lifted in self.lifted.values())
        return [x for x in dict.fromkeys([*self.created, *used]) if isinstance(x, Parameter)]

    def updates(self) -> dict[Value, Value]:
        """Return the new value of each outside tensor that the program writes, by its input."""
        pairs = ((lifted.value, lifted.stand_in._storage.data) for lifted in self.lifted.values())
        return {old: new for old, new in pairs if new is not old}

    def now(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function eagerly."""
        with eagerly():
            return function(*args)

    def at_startup(self, make: Callable[[], Any]) -> Any:
        """Return the real tensor, or dict of them, that `make` gives."""
        self.startup.append(Initialization(make))
        self.created += _tensors(self.startup[-1].made)
        return self.startup[-1].made

    def set_value(self, tensor: Tensor, value: Any) -> bool:
        """Set a real tensor at once if the new elements exist already, and say whether they did."""
        if isinstance(value, Tensor) and not is_real(value):
            value = constant_of(value)
        if settable := value is not None and is_real(tensor):
            self.now(tensor.set_value, value)
        return settable

    def number(self, read: Callable[[], float]) -> Any:
        """Return a float that every run reads anew, such as a learning rate."""
        unknown = symbolic.symbol(float)
        with self.inside(self.top):
            self.add_scalar_input(unknown)
        self.numbers[self.top.inputs[-1]] = read
        return unknown

    def train_or_test(self, compute: Callable[[bool], Tensor], state: Sequence[Tensor]) -> Tensor:
        """Record `compute(training)` both ways. Only training changes the tensors of `state`."""
        before = [wrap(payload(tensor)) for tensor in state]
        with self._plain():
            test, train = compute(False), compute(True)
        with no_grad():
            for tensor, old in zip(state, before):
                if payload(tensor) is not payload(old):
                    mutation.write(tensor, apply(TRAIN_OR_TEST, tensor, old))
        return apply(TRAIN_OR_TEST, train, test)

    @contextlib.contextmanager
    def _plain(self) -> Iterator[None]:
        self.is_static = False
        try:
            yield
        finally:
            self.is_static = True

    def read(self, tensor: Tensor, action: str) -> Array:
        return self.now(payload, tensor) if is_real(tensor) else super().read(tensor, action)

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        return Builder.read_grad(self, tensor)

    def before_write(self, tensor: Tensor) -> None:
        if self.sealed and id(tensor._storage) in self.real:
            raise RuntimeError("a clone of a program cannot be given further updates")
        super().before_write(tensor)

    def before_change(self, tensor: Tensor, field: str) -> None:
        if field == "stop_gradient" and not self.regions:
            payload(current(tensor)).tracked = tensor.dtype.is_inexact
        else:
            super().before_change(tensor, field)

    def refuse(self, kind: str, reason: str, hint: str = "") -> CaptureError:
        hint = _HINT if kind == "tensor-data" else ""
        return Builder.refuse(self, kind, f"in static mode, {reason}", hint)
