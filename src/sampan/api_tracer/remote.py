"""Starts a worker process, talks to it, and replaces it when a call has ended it."""

import contextlib
import os
import pickle
import subprocess
import tempfile
import time
from typing import Any

from sampan.api_tracer import worker
from sampan_launcher import PREFIX_VARIABLE


class WorkerStartError(Exception):
    """An interpreter cannot run the framework that was asked of it."""


class Remote:
    """`package` (sampan or paddle) in a process of the interpreter `python`."""

    def __init__(self, python: str, package: str, memory_bytes: int) -> None:
        self.command = [python, worker.__file__, package, str(memory_bytes)]
        self.process: Any = None
        self.version = self.start()

    def start(self) -> str:
        python, _, package, _ = self.command
        # Under `sampan run`, a worker would otherwise inherit the alias or the tracer.
        environment = {key: value for key, value in os.environ.items() if key != PREFIX_VARIABLE}
        with tempfile.TemporaryFile() as log:
            try:
                pipe = subprocess.PIPE
                self.process = subprocess.Popen(
                    self.command, stdin=pipe, stdout=pipe, stderr=log, env=environment
                )
                greeting = pickle.load(self.process.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
                self.close()
                log.seek(0)
                lines = log.read().decode(errors="replace").strip().splitlines() or [str(error)]
                raise WorkerStartError(f"{python} cannot run {package}: {lines[-1]}") from None
        if greeting["package"] != package:
            self.close()
            raise WorkerStartError(f"in {python}, {package} is {greeting['package']}")
        return greeting["version"]

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """The worker's reply. If it dies, the reply is an error of the eager leg."""
        if self.process is None:
            self.start()
        start = time.monotonic()
        try:
            pickle.dump(request, self.process.stdin, protocol=4)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
        if time.monotonic() - start >= request["timeout"]:
            return {"eager": {"error": f"it did not finish in {request['timeout']:g} s"}}
        return {"eager": {"error": "it crashed the process"}}

    def close(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass  # leaving the block closes the pipes and waits
