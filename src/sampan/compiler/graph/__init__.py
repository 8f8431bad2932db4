"""A program that can be called on tensors: it runs on an engine and takes part in autograd."""

from collections.abc import Mapping, Sequence

from sampan.compiler.backends import Executable, compile_program
from sampan.compiler.backends.choice import GPU_BACKENDS
from sampan.compiler.graph.baking import Baker
from sampan.compiler.graph.gpu import GpuRunner
from sampan.compiler.graph.training import Trainers
from sampan.compiler.ir import Program, replay
from sampan.runtime import ops
from sampan.runtime.anatomy import any_shared, payloads
from sampan.runtime.context import context
from sampan.runtime.interruptions import shielded
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor, wrap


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
        self._baker = Baker(self._parameters, self._lock)
        self._trainers = Trainers(program, backend, self._lock)
        self._gpus = GpuRunner(program, threads, self._trainers, self._lock)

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
            outputs, self._latest = self._gpus.run(inputs, context.gpu)
            self.calls += 1
            return outputs
        arrays = payloads(inputs)
        if context.grad_enabled and not all(x._stop_gradient for x in inputs):
            trainer = self._trainers.suited_to(inputs)
            outputs, self._latest = trainer(inputs, arrays), trainer.forward
        else:
            if self.overwrites and any_shared(inputs):
                # Memory from elsewhere may be that of two inputs.
                for position in self.overwrites.values():
                    arrays[position] = arrays[position].copy()
            executable = self._baker.executable(inputs, self._compile) if self._parameters else None
            if executable is None:
                executable = self._plain or self._unbaked()
            else:
                arrays = [arrays[position] for position in self._varying]
            outputs, self._latest = [wrap(array) for array in executable.run(arrays)], executable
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
