"""Runs a program on GPUs. Nothing is baked in, since parameters stay there as they are."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends import Executable
from sampan.compiler.backends.executable import compile_for_gpu
from sampan.compiler.graph.training import Trainers
from sampan.compiler.ir import Program
from sampan.runtime.context import context
from sampan.runtime.locks import Lock
from sampan.runtime.residence import mirror_of
from sampan.runtime.tensor import Tensor, wrap_mirror


class GpuRunner:
    """Keeps the executables of one program, one for each GPU."""

    def __init__(
        self, program: Program, threads: int | None, trainers: Trainers, lock: Lock
    ) -> None:
        self._program, self._threads, self._trainers, self._lock = program, threads, trainers, lock
        self._executables: dict[int, Executable] = {}

    def run(self, inputs: Sequence[Tensor], gpu: int) -> tuple[list[Tensor], Executable]:
        """Return the results, which stay on the GPU, and what has computed them."""
        mirrors: list[Any] = list(map(mirror_of, inputs))
        if context.grad_enabled and not all(x._stop_gradient for x in inputs):
            trainer = self._trainers.suited_to(inputs, gpu)
            return trainer(inputs, mirrors), trainer.forward
        with self._lock:
            if gpu not in self._executables:
                self._executables[gpu] = compile_for_gpu(self._program, gpu, self._threads)
        results: list[Any] = self._executables[gpu].run(mirrors)
        return list(map(wrap_mirror, results)), self._executables[gpu]
