"""A program that can be called on tensors: it runs on an engine and takes part in autograd."""

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from sampan.compiler.backends import Executable, compile_program
from sampan.compiler.backends.choice import GPU_BACKENDS, default_backend
from sampan.compiler.backends.executable import compile_for_gpu
from sampan.compiler.differentiation import Derivative
from sampan.compiler.ir import Program, replay
from sampan.compiler.ir.control import IF, WHILE
from sampan.runtime import ops
from sampan.runtime.backward import gradients, history
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad, no_grad
from sampan.runtime.interruptions import shielded
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array, Op
from sampan.runtime.residence import mirror_of
from sampan.runtime.tape import Missing, Step
from sampan.runtime.tensor import Storage, Tensor, payload, tape, wrap, wrap_mirror

# How many sets of parameters one graph keeps baked into an engine.
MAX_BAKED = 4
# How many choices of the inputs that need gradients it keeps compiled, and for each of those, how
# many choices of the results that have them.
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
    return next((output._edge[0] for output in outputs if output._edge), None)


class _Baked:
    """An executable with the parameters of one moment folded in."""

    def __init__(self, storages: list[Storage], versions: list[int]) -> None:
        self.storages, self.versions = storages, versions
        self.executable: Executable | None = None
        self.calls = 0


class Graph:
    """Runs `program`. The inputs at the positions `parameters` seldom change, and may be baked in.

    Results are new tensors that share memory with nothing. One graph can serve many threads.
    """

    # Whether what is compiled goes to the disk cache, as it does for a model from a file.
    cached = False
    # Whether its products may round to bfloat16.
    bfloat16 = False
    # For some outputs, the input that a call without gradients may overwrite with it and give back.
    overwrites: Mapping[int, int] | None = None

    def __init__(
        self,
        program: Program,
        parameters: Sequence[int] = (),
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.program, self.calls, self.threads = program, 0, threads
        self._requested, self._parameters = backend, list(parameters)
        self._varying = sorted(set(range(len(program.inputs))) - set(parameters))
        self._lock = Lock()
        self._plain: Executable | None = None
        self._latest: Executable | None = None
        self._baked: list[_Baked] = []
        # Parameters must stay the same for this many calls before they are baked in.
        self._patience = 0
        self._on_gpus: dict[int, Executable] = {}
        self._trainers: dict[tuple[tuple[bool, ...], int | None], _Trainer] = {}

    @property
    def executable(self) -> Executable:
        """What ran the latest call."""
        return self._latest or self._unbaked()

    @property
    def backend(self) -> str:
        """The engine that runs the graph; several joined by "+" where they share it."""
        return self.executable.backend

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        if context.recorder is not None:
            return [ops.copy(output) for output in replay(self.program, inputs)]
        if context.gpu is not None and self._requested in GPU_BACKENDS:
            return self._call_on_gpu(inputs, context.gpu)
        arrays = [x._storage.data if x._view is None else payload(x) for x in inputs]
        if context.grad_enabled and not all(x._stop_gradient for x in inputs):
            trainer = self._trainer(tuple([not x._stop_gradient for x in inputs]))
            outputs, self._latest = trainer(inputs, arrays), trainer.forward
        else:
            if self.overwrites and any(x._storage.shared for x in inputs):
                # Memory from elsewhere may be that of two inputs.
                for position in self.overwrites.values():
                    arrays[position] = arrays[position].copy()
            executable = self._bake(inputs) if self._parameters else None
            if executable is None:
                executable = self._plain or self._unbaked()
            else:
                arrays = [arrays[position] for position in self._varying]
            outputs, self._latest = [wrap(array) for array in executable.run(arrays)], executable
        self.calls += 1
        return outputs

    def _call_on_gpu(self, inputs: Sequence[Tensor], gpu: int) -> list[Tensor]:
        # Nothing is baked in, since parameters stay on the GPU as they are.
        mirrors: list[Any] = list(map(mirror_of, inputs))
        if context.grad_enabled and not all(x._stop_gradient for x in inputs):
            trainer = self._trainer(tuple([not x._stop_gradient for x in inputs]), gpu)
            outputs, self._latest = trainer(inputs, mirrors), trainer.forward
        else:
            with self._lock:
                if gpu not in self._on_gpus:
                    self._on_gpus[gpu] = compile_for_gpu(self.program, gpu, self.threads)
            results: list[Any] = self._on_gpus[gpu].run(mirrors)
            outputs, self._latest = list(map(wrap_mirror, results)), self._on_gpus[gpu]
        self.calls += 1
        return outputs

    @shielded
    def _compile(self, constants: dict[int, Array] | None) -> Executable:
        return compile_program(
            self.program,
            self._requested,
            constants,
            self.threads,
            self.cached,
            self.bfloat16,
            overwrites=self.overwrites,
        )

    def _unbaked(self) -> Executable:
        with self._lock:
            self._plain = self._plain or self._compile(None)
            return self._plain

    def _bake(self, inputs: Sequence[Tensor]) -> Executable | None:
        storages = [inputs[position]._storage for position in self._parameters]
        versions = [-1 if storage.shared else storage.version for storage in storages]
        for baked in self._baked:
            if baked.executable and baked.storages == storages and baked.versions == versions:
                baked.calls += 1
                return baked.executable
        if -1 in versions or any(inputs[position]._view for position in self._parameters):
            return None
        with self._lock:
            baked = self._entry(storages, versions)
            baked.calls += 1
            if baked.executable is None and baked.calls > self._patience:
                constants = {position: payload(inputs[position]) for position in self._parameters}
                baked.executable = self._compile(constants)
            return baked.executable

    def _entry(self, storages: list[Storage], versions: list[int]) -> _Baked:
        old = next((baked for baked in self._baked if baked.storages == storages), None)
        if old is not None and old.versions == versions:
            return old
        if old is None and len(self._baked) == MAX_BAKED:
            old = self._baked[0]
        if old is not None and old.executable is not None and old.calls < 100:
            # Baking did not pay for itself, as between the steps of a training run.
            self._patience = 4 * self._patience + 4
        new = _Baked(storages, versions)
        self._baked = [*(baked for baked in self._baked if baked is not old), new]
        return new

    def _trainer(self, tracked: tuple[bool, ...], gpu: int | None = None) -> "_Trainer":
        trainer = self._trainers.get(key := (tracked, gpu))
        if trainer is None:
            with self._lock:
                if key not in self._trainers:
                    trainer = _Trainer(self.program, tracked, self._requested, gpu)
                    _keep(self._trainers, key, trainer)
                trainer = self._trainers[key]
        return trainer


def _keep(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) == MAX_DERIVATIVES:
        del cache[next(iter(cache))]
    cache[key] = value


class _Trainer:
    """Runs a program so that one step on the tape stands for all of it."""

    @shielded
    def __init__(
        self, program: Program, tracked: Sequence[bool], backend: str, gpu: int | None
    ) -> None:
        self._program, self._backend, self._gpu = program, backend, gpu
        self._read: Callable[[Tensor], Any] = _elements if gpu is None else mirror_of
        self._wrap: Callable[[Any], Tensor] = wrap if gpu is None else wrap_mirror
        is_native = (
            gpu is None and (default_backend() if backend == "auto" else backend) == "native"
        )
        self._derivative = Derivative(program, tracked, keeps_gates=is_native)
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
                output._edge, output._stop_gradient = None, True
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
    return not any(isinstance(x._storage.held, Missing) for x in inputs)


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
    trainer: _Trainer,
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
    *inputs: Tensor, trainer: _Trainer, residuals: Any = None, retrace: Retrace | None = None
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
