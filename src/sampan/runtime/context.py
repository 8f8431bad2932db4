"""The per-thread state that decides what an op does: compute, tape, or record into a graph."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

# Tensors, ops and symbolic scalars are all built on this module, which only passes them along.
TensorT = TypeVar("TensorT")
OpT = TypeVar("OpT", contravariant=True)
SymT = TypeVar("SymT", contravariant=True)

GradientRule = Callable[[Sequence[TensorT | None]], Sequence[TensorT | None]]


class Recorder(Protocol[TensorT, OpT, SymT]):
    """What the runtime asks of a graph capture. The compiler implements it."""

    def stand_in(self, tensor: TensorT) -> TensorT:
        """Return the abstract tensor that plays `tensor` in the graph."""

    def record(self, op: OpT, inputs: Sequence[TensorT], attrs: dict[str, Any]) -> list[Any]:
        """Add a node and return its result values."""

    def item(self, tensor: TensorT) -> Any:
        """Return the value of a one-element tensor, symbolic unless it is known."""

    def read(self, tensor: TensorT, action: str) -> np.ndarray[Any, Any]:
        """Return a tensor's elements if they are known, and refuse `action` otherwise."""

    def decide(self, scalar: SymT) -> Any:
        """Return the present value of a symbolic scalar, and make the graph depend on it."""

    def require(self, condition: SymT, error: Exception) -> None:
        """Make the graph fail with `error` on the runs where `condition` is false."""

    def before_write(self, tensor: TensorT) -> None:
        """Learn that the elements of `tensor`, which is no view, are about to change."""

    def before_change(self, tensor: TensorT, field: str) -> None:
        """Learn that "grad", "stop_gradient", "layout" or "view" of `tensor` is about to change."""

    def before_sharing(self) -> None:
        """Learn that a tensor is to take another's memory, which a graph can only copy."""

    def before_reading_strides(self, tensor: TensorT, of_base: bool) -> None:
        """Learn that the layout of `tensor`, which is no view, matters; or that of its memory."""

    def read_grad(self, tensor: TensorT) -> TensorT | None:
        """Return the accumulated gradient of `tensor`."""

    def accumulated_grad(self, tensor: TensorT) -> TensorT | None:
        """Return what a new gradient of `tensor` is added to, or None for nothing."""

    def before_spending(self, outputs: Sequence[TensorT]) -> None:
        """Learn that a backward pass is about to free the history of `outputs`."""

    def before_accumulating(
        self, outputs: Sequence[TensorT], found: Sequence[tuple[TensorT, TensorT]]
    ) -> None:
        """Learn the (leaf, gradient) pairs that `backward()` found from `outputs`."""

    def before_returning(
        self, outputs: Sequence[TensorT], found: Sequence[tuple[TensorT, TensorT]]
    ) -> None:
        """Learn the (input, gradient) pairs that `grad()` found from `outputs`."""

    def clear_grad(self, tensor: TensorT) -> bool:
        """Clear the gradient of `tensor` without making zeros, or return False."""

    def may_prepare(self, owner: Any) -> bool:
        """Whether an object outlives the graph, and can be changed without harm to a guard."""

    def attach_gradient(
        self, outputs: Sequence[TensorT], inputs: Sequence[TensorT], rule: GradientRule[TensorT]
    ) -> list[TensorT]:
        """Record that `rule` maps the gradients of `outputs` to those of `inputs`."""

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the user's code in the way that this capture follows calls."""

    def refuse(self, kind: str, reason: str, hint: str = "") -> Exception:
        """Return the error to raise for something that cannot be part of a graph."""


class _Context(threading.local):
    grad_enabled: bool = True
    recorder: Recorder[Any, Any, Any] | None = None
    # Inside `recompute`, the `recomputing.Journal` of its eager calls.
    journal: Any = None
    # The functions that pack and unpack what the tape keeps.
    saving_hooks: tuple[Callable[..., Any], Callable[..., Any]] | None = None
    # The number of the GPU that runs graphs, or None for the CPU. The class has the process's.
    gpu: int | None = None


context = _Context()


def current_gpu() -> int | None:
    """Return the number of the current GPU, or None for the CPU. A capture guards the answer."""
    if context.recorder is None or static_program():
        return context.gpu
    return call_user(_read_gpu)  # type: ignore[no-any-return]


def _read_gpu() -> int | None:
    return context.gpu


def choose_gpu(gpu: int | None) -> None:
    """Set the device of every thread; inside `on_gpu`, that of the rest of the block."""
    (context if "gpu" in vars(context) else _Context).gpu = gpu


@contextlib.contextmanager
def on_gpu(gpu: int | None) -> Iterator[None]:
    """Set the device of this thread for a block."""
    own = vars(context)
    outer = {"gpu": own["gpu"]} if "gpu" in own else {}
    own["gpu"] = gpu
    try:
        yield
    finally:
        del own["gpu"]
        own.update(outer)


def ahead_of_graph(method: Any, *args: Any) -> None:
    """Under capture, call a method eagerly and just this once, if its object is from outside.

    It makes state that the first call would otherwise make, and that would need a graph of its own.
    """
    recorder = context.recorder
    if recorder is not None and recorder.may_prepare(method.__self__):
        context.recorder = None
        try:
            method(*args)
        finally:
            context.recorder = recorder


def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's callback from inside an API, so that a capture sees what it reads."""
    if context.recorder is None:
        return function(*args, **kwargs)
    return context.recorder.call(function, *args, **kwargs)


def eager_only(action: str) -> None:
    """Refuse `action` under capture, for what has an effect that no graph can repeat."""
    if context.recorder is not None:
        raise context.recorder.refuse("eager-only", f"{action} cannot be part of a graph")


def static_program() -> Any:
    """Return the recorder of the main program in static mode, and otherwise None."""
    return context.recorder if getattr(context.recorder, "is_static", False) else None
