"""Runs each framework, under each of its settings, in a process of its own."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

# Presets that would slow one side down, or decide what the settings are there to try.
CLEARED = ("OPENBLAS_", "MKL_", "OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
ROOT = Path(__file__).resolve().parent.parent
# The seconds after which a contender that has not answered fails.
PATIENCE = 600
# How each library is held to an instruction set. ONNX Runtime has no such setting.
_CAPS = {
    "SAMPAN_MAX_ISA": ("avx2", "baseline"),
    "ONEDNN_MAX_CPU_ISA": ("AVX2", "SSE41"),
    "ATEN_CPU_CAPABILITY": ("avx2", "default"),
    "MKL_ENABLE_INSTRUCTIONS": ("AVX2", "SSE4_2"),
    "OPENBLAS_CORETYPE": ("Haswell", "Nehalem"),
    "XLA_FLAGS": ("--xla_cpu_max_isa=AVX2", "--xla_cpu_max_isa=SSE4_2"),
}
INSTRUCTION_SETS = _CAPS["SAMPAN_MAX_ISA"]


class Failure(Exception):
    """A contender could not run a case, or gave other results."""


class Place(NamedTuple):
    """What the contenders of a run share."""

    # For this run's files, and for those that later runs use again.
    scratch: Path
    kept: Path
    instruction_set: str | None = None


class Setting(NamedTuple):
    side: str
    python: str
    threads: int
    # Paddle's bundled MKL takes a slow path on AMD processors unless it is told otherwise.
    mkl_override: bool = False
    backend: str = "auto"
    # Whether Sampan finds on disk what earlier processes of this run have compiled.
    cached: bool = False

    def environment(self, place):
        found = {name: text for name, text in os.environ.items() if not name.startswith(CLEARED)}
        found["BENCH_THREADS"], found["BENCH_SIDE"] = str(self.threads), self.side
        found["BENCH_FOLDER"], found["BENCH_MODELS"] = (
            str(place.scratch),
            str(place.kept / "models"),
        )
        # Freezing lets `torch.compile` fold the weights into an inference graph, as Sampan does.
        found["TORCHINDUCTOR_FREEZING"] = "1"
        found["TORCHINDUCTOR_CACHE_DIR"] = str(place.kept / "inductor")
        if self.side == "jax":
            found["JAX_COMPILATION_CACHE_DIR"] = str(place.kept / "jax")
        found["SAMPAN_BACKEND"] = self.backend
        cache = place.scratch / "cache" if self.cached else tempfile.mkdtemp(dir=place.scratch)
        found["SAMPAN_CACHE_DIR"] = str(cache)
        # As Sampan sets it, so that the stock ONNX Runtime reports to nobody either.
        found["ORT_DISABLE_TELEMETRY"] = "1"
        # Every side imports from bytecode, as it does once installed.
        found["PYTHONPYCACHEPREFIX"] = str(place.kept / "bytecode")
        if place.instruction_set:
            position = INSTRUCTION_SETS.index(place.instruction_set)
            found |= {name: values[position] for name, values in _CAPS.items()}
        if self.side == "paddle":
            # Without the last, Paddle runs small "compiled" functions as plain Python.
            names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "FLAGS_paddle_num_threads")
            found |= dict.fromkeys(names, str(self.threads)) | {"MIN_GRAPH_SIZE": "0"}
        return found | ({"MKL_DEBUG_CPU_TYPE": "5"} if self.mkl_override else {})

    def __str__(self):
        return f"{self.threads}t{'+mkl' * self.mkl_override}"


class Contender:
    """A worker that is suspended between requests, so that its threads cannot spin meanwhile."""

    def __init__(self, setting, place):
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [setting.python, Path(__file__).with_name("worker.py"), setting.side],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=setting.environment(place),
            text=True,
        )
        self.import_seconds = self.ask("start")

    @property
    def alive(self):
        return self._process.poll() is None

    def ask(self, *request):
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            self._process.kill()
            self._process.wait()
            raise Failure(f"there was no answer in {PATIENCE} seconds")
        line = self._process.stdout.readline()
        if not line:
            self._process.wait()
            self._log.seek(0)
            raise Failure(f"the process ended:\n{self._log.read()[-2000:]}")
        self._process.send_signal(signal.SIGSTOP)
        answer = json.loads(line)
        if "error" in answer:
            raise Failure(answer["error"])
        return answer["value"]

    def close(self):
        self._process.kill()
        self._process.communicate()
        self._log.close()
