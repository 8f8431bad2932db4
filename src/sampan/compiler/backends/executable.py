"""Compiles a program for an engine."""

import bisect
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends import disk_cache
from sampan.compiler.backends.choice import check_backend, engine_named, resolved
from sampan.compiler.backends.engine import (
    Compiled,
    Engine,
    GaveUp,
    GuessedWrong,
    Listings,
    Options,
    Runner,
    Timing,
)
from sampan.compiler.backends.numpy_source import numpy_runner
from sampan.compiler.collector import collector_paused
from sampan.compiler.ir.program import Program
from sampan.compiler.keeping import keeping_turns
from sampan.compiler.passes import baked, optimize
from sampan.compiler.passes.decompositions.picking import decompose_unclaimed
from sampan.runtime.interruptions import shielded
from sampan.runtime.locks import Lock
from sampan.runtime.mirror import mirrored, on_host
from sampan.runtime.op import Array

_recompiling = Lock()


class Executable:
    """A compiled program, which can serve many threads at once."""

    # Each is told of every run, with its inputs.
    watchers: list[Callable[["Executable", Sequence[Array]], None]] = []

    def __init__(
        self,
        program: Program | Callable[[], Program],
        engine: Engine,
        options: Options,
        compiled: Compiled,
    ) -> None:
        self._program, self._engine, self._options = program, engine, options
        self.backend, self._compiled = compiled.engines, compiled.run
        # Why each op that the engine left to another was left.
        self.fallbacks = compiled.fallbacks
        # How many calls the engine gave up on and NumPy answered, and the latest reason.
        self.reruns, self.rerun_reason = 0, ""
        self._reference: Runner | None = None if compiled.run else numpy_runner(self.program)

    @property
    def program(self) -> Program:
        """The program after the passes."""
        program = self._program
        self._program = program = program() if callable(program) else program
        return program

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the outputs, which share memory with nothing. The inputs are only read.

        Those that it was told it may overwrite are the exception.
        """
        for watcher in self.watchers:
            watcher(self, arrays)
        reason = ""
        if self._compiled is not None:
            try:
                try:
                    return self._compiled(arrays)
                except GuessedWrong:
                    return self._cautious()(arrays)
            except GaveUp as error:
                reason = str(error)
        # Nothing has been changed yet, so NumPy can start over: it raises eager's exception, or
        # gives the answer in a corner that the engine gets wrong.
        results = self._run_on_numpy(arrays)
        if self._compiled is not None:
            self.reruns, self.rerun_reason = self.reruns + 1, reason
        return results

    @shielded
    def _cautious(self) -> Runner:
        with _recompiling, collector_paused():
            if not self._options.cautious:
                options = self._options._replace(cautious=True)
                self._compiled = self._engine.compile(self.program, options).run
                self._options = options
        assert self._compiled is not None
        return self._compiled

    def _run_on_numpy(self, arrays: Sequence[Array]) -> list[Array]:
        self._reference = self._reference or numpy_runner(self.program)
        return self._reference(arrays)

    def profile(self, arrays: Sequence[Array]) -> list[Timing]:
        """Run the program a few more times, with no effects, and time its kernels."""
        engine = engine_named("numpy") if self.reruns or not self._compiled else self._engine
        return engine.profile(self.program, self._options, arrays)

    def listings(self) -> Listings:
        """Return the program after the passes, and what the engine makes of it."""
        own = self._engine.listings(self.program, self._options)
        return [("After the passes", str(self.program)), *own]


class GpuExecutable(Executable):
    """A program for a GPU. It takes and gives mirrors in place of arrays."""

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        return list(map(mirrored, super().run(arrays)))

    def _run_on_numpy(self, arrays: Sequence[Any]) -> list[Array]:
        return super()._run_on_numpy(list(map(on_host, arrays)))


def prepared(
    program: Program, backend: str, constants: Mapping[int, Array] | None = None
) -> Program:
    """Return a copy of a program after the passes for an engine. It may share the constants."""
    backend, engine = resolved(backend), engine_named(backend)
    if backend == "native":
        program = keeping_turns(program)
    # The reference judges the passes, so it runs none.
    program = (baked if backend == "numpy" else optimize)(program, constants)
    engine.passes(program)
    decompose_unclaimed(program, engine.claims)
    return program


@collector_paused()
def compile_program(
    program: Program,
    backend: str = "auto",
    constants: Mapping[int, Array] | None = None,
    threads: int | None = None,
    cached: bool = False,
    bfloat16: bool = False,
    any_layout: bool = False,
    overwrites: Mapping[int, int] | None = None,
) -> Executable:
    """Compile `program`, with copies of `constants` in place of the inputs at their positions.

    `threads` takes the place of SAMPAN_NUM_THREADS for this program. With `cached`, the result
    is kept on disk for other processes, and the constants must not change while it is in use.
    `Options` describes the last three.
    """
    check_backend(backend)
    if threads is not None and threads < 1:
        raise ValueError(f"the number of threads must be at least 1, but got {threads}")
    engine, constants = engine_named(backend), constants or {}
    baked_in = sorted(constants)
    pairs = tuple((j, i - bisect.bisect(baked_in, i)) for j, i in (overwrites or {}).items())
    options = Options(threads, bfloat16, any_layout=any_layout, overwrites=pairs)
    identity = engine.identity(options) if cached and not pairs else None
    entry = disk_cache.entry_for(program, constants, identity) if identity else None
    later = functools.partial(prepared, program, backend, constants)
    if entry and (stored := entry.load()) and (compiled := engine.restore(stored, options)):
        return Executable(later, engine, options, compiled)
    program = prepared(program, backend, constants)
    if not cached:
        _copy_borrowed(program, constants)
    compiled = engine.compile(program, options)
    if entry and compiled.store:
        entry.store(compiled.store())
    # What can be stored has all that it needs, so the folded weights need not be kept beside it.
    return Executable(later if cached and compiled.store else program, engine, options, compiled)


@collector_paused()
def compile_for_gpu(program: Program, gpu: int, threads: int | None = None) -> Executable:
    """Compile `program` for a GPU. `threads` serve the nodes that are left to the CPU."""
    engine, options = engine_named("xla"), Options(threads, gpu=gpu)
    program = prepared(program, "xla")
    return GpuExecutable(program, engine, options, engine.compile(program, options))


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
