"""Runs a program so that one step on the tape stands for it, and gives that step its gradient."""

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from sampan.compiler.backends import Executable, compile_program
from sampan.compiler.backends.choice import resolved
from sampan.compiler.backends.executable import compile_for_gpu
from sampan.compiler.differentiation import Derivative
from sampan.compiler.ir import Program, replay
from sampan.compiler.ir.control import IF, WHILE
from sampan.runtime import ops
from sampan.runtime.anatomy import (
    made_by,
    set_history,
    storage_of,
)
from sampan.runtime.backward import gradients, history
from sampan.runtime.grad_mode import enable_grad, no_grad
from sampan.runtime.interruptions import shielded
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array, Op
from sampan.runtime.residence import mirror_of
from sampan.runtime.tape import Missing, Step
from sampan.runtime.tensor import Tensor, tape, wrap, wrap_mirror

# How many choices of the inputs that need gradients a graph keeps compiled, and for each of those,
# how many choices of the results that have them.
MAX_DERIVATIVES = 8


class Retrace(Protocol):
    """What a caller can put in the attributes of a call's step, to take its gradient eagerly.

    `ends` says which results have gradients and which inputs want them.
    """

    def is_needed(self, ends: Hashable, has_inputs: bool) -> bool:
        """Whether the compiled backward pass will not do. Inputs may have been overwritten."""

    def replay(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Compute the results again, op by op."""

    def succeeded(self, ends: Hashable) -> None:
        """Learn that the eager backward pass raised nothing."""


def step_of(outputs: Sequence[Tensor]) -> Step | None:
    """Return the step on the tape that stands for the call which gave these results."""
    return next((edge[0] for edge in map(made_by, outputs) if edge), None)


class Trainers:
    """The trainers of one program: one for each device and choice of inputs that need gradients."""

    def __init__(self, program: Program, backend: str, lock: Lock) -> None:
        self._program, self._backend, self._lock = program, backend, lock
        self._kept: dict[tuple[tuple[bool, ...], int | None], Trainer] = {}

    def suited_to(self, inputs: Sequence[Tensor], gpu: int | None = None) -> "Trainer":
        """Return the trainer for a call, and compile it if there is none."""
        tracked = tuple([not x._stop_gradient for x in inputs])
        trainer = self._kept.get(key := (tracked, gpu))
        if trainer is None:
            with self._lock:
                if key not in self._kept:
                    _keep(self._kept, key, Trainer(self._program, tracked, self._backend, gpu))
                trainer = self._kept[key]
        return trainer


def _keep(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) == MAX_DERIVATIVES:
        del cache[next(iter(cache))]
    cache[key] = value


class Trainer:
    """The forward graph of a program, and its backward graphs."""

    @shielded
    def __init__(
        self, program: Program, tracked: Sequence[bool], backend: str, gpu: int | None
    ) -> None:
        self._program, self._backend, self._gpu = program, backend, gpu
        self._read: Callable[[Tensor], Any] = _elements if gpu is None else mirror_of
        self._wrap: Callable[[Any], Tensor] = wrap if gpu is None else wrap_mirror
        is_native = gpu is None and resolved(backend) == "native"
        self._derivative = Derivative(program, tracked, keeps_steps=is_native)
        self.forward = self._compile(self._derivative.forward)
        self._backwards: dict[tuple[bool, ...], tuple[Executable, list[int]]] = {}
        self._lock = Lock()
        self._branches = any(node.op in (IF, WHILE) for node in program.nodes)

    def _compile(self, program: Program) -> Executable:
        if self._gpu is None:
            # Residuals stay in the layout in which the kernels have left them.
            return compile_program(program, self._backend, any_layout=True)
        return compile_for_gpu(program, self._gpu)

    def __call__(self, inputs: Sequence[Tensor], arrays: list[Array]) -> list[Tensor]:
        results, count = self.forward.run(arrays), len(self._program.outputs)
        outputs = list(map(self._wrap, results[:count]))
        tape(_GRAPH, {"trainer": self, "residuals": results[count:]}, list(inputs), outputs)
        for output, differentiable in zip(outputs, self._derivative.differentiable):
            if not differentiable:
                set_history(output, None, True)
        return outputs

    def gradient(
        self, grads: list[Tensor | None], inputs: list[Tensor], residuals: list[Array]
    ) -> list[Tensor | None]:
        used = tuple([grad is not None for grad in grads])
        with self._lock:
            if used not in self._backwards:
                _keep(self._backwards, used, self._compile_backward(used))
            executable, reached = self._backwards[used]
        read = [inputs[position] for position in self._derivative.kept]
        read += [grad for grad in grads if grad is not None]
        arrays = executable.run(residuals + list(map(self._read, read)))
        results: list[Tensor | None] = [None] * len(inputs)
        for position, array in zip(reached, arrays):
            results[position] = self._wrap(array)
        if not self._branches or not _are_intact(inputs):
            return results
        if any(np.isnan(_elements(result)).any() for result in results if result is not None):
            # The zeros that a graph sends along a path not taken may have met an infinity.
            needed = [result is not None for result in results]
            return _retraced(functools.partial(replay, self._program), grads, inputs, needed)
        if not all(array.any() for array in arrays):
            self._drop_unreached(results, inputs, used)
        return results

    @shielded
    def _compile_backward(self, used: tuple[bool, ...]) -> tuple[Executable, list[int]]:
        with no_grad():
            program, reached = self._derivative.backward(used)
        return self._compile(program), reached

    def _drop_unreached(
        self, results: list[Tensor | None], inputs: list[Tensor], used: Sequence[bool]
    ) -> None:
        """Give None, as eager code does, to inputs that only a path not taken uses.

        A graph can only give them zeros, which an optimizer would take for a gradient.
        """
        leaves = _leaves(inputs, [result is not None for result in results])
        with enable_grad():
            reached = history(itertools.compress(replay(self._program, leaves), used))
        results[:] = [y if id(leaf) in reached else None for leaf, y in zip(leaves, results)]


def _elements(x: Tensor) -> Array:
    return ops.elements(x, "backward()")


def _are_intact(inputs: Sequence[Tensor]) -> bool:
    return not any(isinstance(storage_of(x).held, Missing) for x in inputs)


def _leaves(inputs: Sequence[Tensor], needed: Sequence[bool]) -> list[Tensor]:
    leaves = [x.detach() for x in inputs]
    for leaf, wanted in zip(leaves, needed):
        leaf.stop_gradient = not wanted
    return leaves


def _retraced(
    function: Callable[[Sequence[Tensor]], list[Tensor]],
    grads: Sequence[Tensor | None],
    inputs: Sequence[Tensor],
    needed: Sequence[bool],
) -> list[Tensor | None]:
    """Take the gradient of `function` eagerly."""
    leaves, used = _leaves(inputs, needed), [grad is not None for grad in grads]
    with enable_grad():
        outputs = list(itertools.compress(function(leaves), used))
    return gradients(outputs, leaves, list(itertools.compress(grads, used)))


def _gradient(
    grads: Any,
    outputs: Any,
    inputs: Any,
    needed: Any,
    trainer: Trainer,
    residuals: Any,
    retrace: Retrace | None = None,
) -> list[Tensor | None]:
    if retrace is not None:
        ends = tuple([grad is not None for grad in grads]), tuple(needed)
        if retrace.is_needed(ends, _are_intact(inputs)):
            found = _retraced(retrace.replay, grads, inputs, needed)
            retrace.succeeded(ends)
            return found
    return trainer.gradient(grads, inputs, residuals)


def _expand(
    *inputs: Tensor, trainer: Trainer, residuals: Any = None, retrace: Retrace | None = None
) -> list[Tensor]:
    return retrace.replay(inputs) if retrace else replay(trainer._program, inputs)


# Only ever taped, never applied.
_GRAPH = Op(
    "a compiled function",
    NotImplemented,
    NotImplemented,
    _gradient,
    "inputs",
    multiple=True,
    expand=_expand,
)
