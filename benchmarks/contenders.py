"""Runs each framework, under each of its settings, in a process of its own."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

# Presets that would slow one side down, or decide what the settings are there to try.
CLEARED = ("OPENBLAS_", "MKL_", "OMP_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
ROOT = Path(__file__).resolve().parent.parent


class Failure(Exception):
    """A contender could not run a case, or gave other results."""


class Setting(NamedTuple):
    side: str
    python: str
    threads: int
    # Paddle's bundled MKL takes a slow path on AMD processors unless it is told otherwise.
    mkl_override: bool = False

    def environment(self, folder):
        found = {name: text for name, text in os.environ.items() if not name.startswith(CLEARED)}
        found["BENCH_THREADS"] = str(self.threads)
        found["BENCH_SIDE"], found["BENCH_FOLDER"] = self.side, str(folder)
        # Freezing lets `torch.compile` fold the weights into an inference graph, as Sampan does.
        found["TORCHINDUCTOR_FREEZING"] = "1"
        found["TORCHINDUCTOR_CACHE_DIR"] = str(ROOT / "build/inductor")
        # Loading a model is timed without help from an earlier run.
        found["SAMPAN_CACHE_DIR"] = ""
        # Both sides import from bytecode, as they do once installed.
        found["PYTHONPYCACHEPREFIX"] = str(ROOT / "build/bytecode")
        if self.side == "paddle":
            # Without the last, Paddle runs small "compiled" functions as plain Python.
            names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "FLAGS_paddle_num_threads")
            found |= dict.fromkeys(names, str(self.threads)) | {"MIN_GRAPH_SIZE": "0"}
        return found | ({"MKL_DEBUG_CPU_TYPE": "5"} if self.mkl_override else {})

    def __str__(self):
        return f"{self.threads}t{'+mkl' * self.mkl_override}"


class Contender:
    """A worker that is suspended between requests, so that its threads cannot spin meanwhile."""

    def __init__(self, setting, folder):
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [setting.python, Path(__file__).with_name("worker.py"), setting.side],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=setting.environment(folder),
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
