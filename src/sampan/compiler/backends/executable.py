"""Compiles a program for an engine, or for export."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends import disk_cache
from sampan.compiler.backends.blueprint import blueprint_of
from sampan.compiler.backends.choice import check_backend, prefers_xla
from sampan.compiler.backends.numpy_source import Runner, numpy_runner
from sampan.compiler.backends.onnx import lower
from sampan.compiler.backends.onnx.export import standalone_model
from sampan.compiler.backends.onnx.schema import ELEMENT_TYPES
from sampan.compiler.backends.partition import Partitioner, host_program
from sampan.compiler.backends.session import is_engine_error
from sampan.compiler.collector import collector_paused
from sampan.compiler.ir.program import Program, copied
from sampan.compiler.passes import optimize
from sampan.runtime.mirror import mirrored, on_host
from sampan.runtime.op import Array


class Executable:
    """A compiled program, which can serve many threads at once."""

    # Each is told of every run, with its inputs.
    watchers: list[Callable[["Executable", Sequence[Array]], None]] = []
    # What takes the place of SAMPAN_NUM_THREADS.
    threads: int | None = None

    def __init__(
        self,
        program: Program | Callable[[], Program],
        backend: str,
        native: Runner | None = None,
        fallbacks: dict[str, str] | None = None,
    ) -> None:
        self._program, self.backend = program, backend
        # Why each op that the engine left to NumPy was left.
        self.fallbacks = fallbacks or {}
        # How many calls the engine gave up on and NumPy answered, and the latest reason.
        self.reruns, self.rerun_reason = 0, ""
        self._reference: Runner | None = None if native else numpy_runner(self.program)
        self._native = native

    @property
    def program(self) -> Program:
        """The program as it runs, after the passes."""
        program = self._program
        self._program = program = program() if callable(program) else program
        return program

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the outputs, which share memory with nothing. The inputs are only read."""
        for watcher in self.watchers:
            watcher(self, arrays)
        reason = ""
        if self._native is not None:
            try:
                return self._native(arrays)
            except Exception as error:
                if not is_engine_error(error):
                    raise
                reason = str(error)
        # Nothing has been changed yet, so NumPy can start over: it raises eager's exception, or
        # gives the answer in a corner that the engine gets wrong.
        results = self._run_on_numpy(arrays)
        if self._native is not None:
            self.reruns, self.rerun_reason = self.reruns + 1, reason
        return results

    def _run_on_numpy(self, arrays: Sequence[Array]) -> list[Array]:
        self._reference = self._reference or numpy_runner(self.program)
        return self._reference(arrays)


class GpuExecutable(Executable):
    """A program for a GPU. It takes and gives mirrors in place of arrays."""

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        return list(map(mirrored, super().run(arrays)))

    def _run_on_numpy(self, arrays: Sequence[Any]) -> list[Array]:
        return super()._run_on_numpy(list(map(on_host, arrays)))


@collector_paused()
def compile_program(
    program: Program,
    backend: str = "auto",
    constants: Mapping[int, Array] | None = None,
    threads: int | None = None,
    cached: bool = False,
) -> Executable:
    """Compile `program`, with copies of `constants` in place of the inputs at their positions.

    `threads` takes the place of SAMPAN_NUM_THREADS for this program. With `cached`, the result
    is kept on disk for other processes.
    """
    check_backend(backend)
    if threads is not None and threads < 1:
        raise ValueError(f"the number of threads must be at least 1, but got {threads}")
    constants, partitioner = constants or {}, Partitioner(threads)
    if backend == "xla" or (backend == "auto" and threads is None and prefers_xla(program)):
        return _compile_for_xla(program, constants, partitioner)
    entry = disk_cache.entry_for(program, constants) if cached and backend != "numpy" else None
    if (
        entry
        and (stored := disk_cache.load(entry))
        and (session := Partitioner(threads).start(program, stored))
    ):
        copies = {position: array.copy() for position, array in constants.items()}
        return Executable(functools.partial(optimize, program, copies), "onnxruntime", session.run)
    program = optimize(program, constants)
    _copy_borrowed(program, constants)
    if backend == "numpy":
        return Executable(program, "numpy")
    lowered = lower(program)
    native: Runner | None = None
    if lowered.refused or any(value.dtype not in ELEMENT_TYPES for value in program.outputs):
        native = numpy_runner(host_program(program, lowered, partitioner))
    elif session := partitioner.start(program, blueprint_of(program, lowered)):
        native = session.run
        if entry:
            disk_cache.store(entry, session.blueprint)
    if not partitioner.sessions:
        return Executable(program, "numpy", None, partitioner.fallbacks)
    engines = "onnxruntime+numpy" if partitioner.fallbacks else "onnxruntime"
    return Executable(program, engines, native, partitioner.fallbacks)


@collector_paused()
def compile_for_gpu(program: Program, gpu: int, threads: int | None = None) -> Executable:
    """Compile `program` for a GPU. `threads` serve the nodes that are left to ONNX Runtime."""
    return _compile_for_xla(program, {}, Partitioner(threads), gpu)


def _compile_for_xla(
    program: Program, constants: Mapping[int, Array], others: Partitioner, gpu: int | None = None
) -> Executable:
    from sampan.compiler.backends import xla

    program = optimize(program, constants, fusing=True)
    _copy_borrowed(program, constants)
    kind, name = (Executable, "xla") if gpu is None else (GpuExecutable, "xla:gpu")
    partitioner = xla.XlaPartitioner(None) if gpu is None else xla.GpuPartitioner(gpu)
    if not (refused := xla.refused_nodes(program)):
        return kind(program, name, partitioner.engine(program).run)
    rest = partitioner.split(program, refused)
    rest = copied(rest.inputs, rest.nodes, rest.outputs)
    native = partitioner.runner(host_program(rest, lower(rest), others))
    used = {
        name: others.fallbacks.pop(xla.XLA_SEGMENT.name, None),
        "onnxruntime": others.sessions,
        "numpy": others.fallbacks or not others.sessions,
    }
    engines = "+".join(engine for engine, parts in used.items() if parts)
    return kind(program, engines, native, others.fallbacks | partitioner.fallbacks)


def _owner(array: Any) -> int:
    return _owner(array.base) if isinstance(array.base, np.ndarray) else id(array)


def _copy_borrowed(program: Program, constants: Mapping[int, Array]) -> None:
    """Copy the constants that still lie in the caller's memory. Folded ones do not."""
    borrowed = set(map(_owner, constants.values()))
    copies: dict[int, tuple[Array, Array]] = {}
    for node in program.walk():
        if node.op.name == "constant" and _owner(array := node.attrs["value"]) in borrowed:
            if id(array) not in copies:
                copies[id(array)] = array, np.array(array, order="C")
            node.attrs["value"] = copies[id(array)][1]


def to_onnx(
    program: Program,
    constants: Mapping[int, Array] | None = None,
    names: tuple[Sequence[str], Sequence[str]] | None = None,
) -> Any:
    """Return an `onnx.ModelProto` of standard ops, or raise NotImplementedError listing why not.

    `names` has the names of the inputs that are not among `constants`, and those of the outputs.
    """
    program = optimize(program, constants)
    inputs, outputs = names or (
        [f"input_{position}" for position in range(len(program.inputs))],
        [f"output_{position}" for position in range(len(program.outputs))],
    )
    return standalone_model(program, inputs, outputs)
