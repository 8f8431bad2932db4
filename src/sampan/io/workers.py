"""The processes that load batches. Each has a pipe of its own, and answers requests in order."""

import contextlib
import dataclasses
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from sampan.runtime import generator

# Programs written for Paddle rely on forking: their datasets hold lambdas and open files.
_PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """What a dataset can know of the worker that reads it."""

    id: int
    num_workers: int
    dataset: Any
    # That of the pass. With `id` it gives the worker's own seeds.
    seed: int


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describe the present DataLoader worker; None in the main process."""
    return _this_worker


class Worker:
    """A process that calls `answer` on each request. It ends when this object is dropped."""

    def __init__(self, info: WorkerInfo, answer: Callable[[Any], Any], prepare: Any) -> None:
        self.id = info.id
        self.pipe, far_end = _PROCESSES.Pipe()
        self.process = _PROCESSES.Process(
            target=_serve, args=(far_end, self.pipe, info, answer, prepare), daemon=True
        )
        self.process.start()
        far_end.close()
        self.stop = weakref.finalize(self, _stop, self.process, self.pipe, os.getpid())

    def ask(self, request: Any) -> None:
        """Queue a request."""
        # `receive` reports a death, after the answers that came before it.
        with contextlib.suppress(OSError):
            self.pipe.send(request)

    def receive(self, timeout: float) -> Any:
        """Return the answer to the oldest request, or raise what answering it raised."""
        if not wait([self.pipe, self.process.sentinel], timeout or None):
            raise TimeoutError(f"DataLoader worker {self.id} sent no batch within {timeout} s")
        try:
            message = self.pipe.recv_bytes() if self.pipe.poll() else None
        except (EOFError, OSError):
            message = None
        if message is None:
            self.process.join(1)
            raise RuntimeError(
                f"DataLoader worker {self.id} died with the exit code {self.process.exitcode} "
                "(-9 often means that memory ran out); num_workers=0 loads in this process"
            )
        answer, error = pickle.loads(message)
        if error is not None:
            raise error
        return answer


def _stop(process: Any, pipe: Connection, owner: int) -> None:
    # A forked process inherits this finalizer, and must leave its siblings alone.
    if os.getpid() == owner:
        process.kill()
        process.join()
        pipe.close()


def _serve(
    pipe: Connection,
    parent_end: Connection,
    info: WorkerInfo,
    answer: Callable[[Any], Any],
    prepare: Any,
) -> None:
    global _this_worker
    _this_worker = info
    parent_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    # The parent's handler may save a checkpoint or kill the whole group, and is not for a worker.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # These are the seeds of Paddle's workers, so that a seeded run augments its data alike.
    random.seed(info.seed + info.id)
    np.random.seed(np.random.SeedSequence([info.id, info.seed]).generate_state(4))
    generator.set_state(generator.state_for(info.seed + info.id))
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    # Reading in a thread keeps both sides from blocking on full pipes at once.
    threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
    while True:
        request = requests.get()
        try:
            if prepare is not None:
                prepare(info.id)
                prepare = None
            message = pickle.dumps((answer(request), None), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            message = pickle.dumps((None, _portable(error, info.id)))
        sys.stdout.flush()  # the process is killed when the pass ends
        pipe.send_bytes(message)


def _listen(pipe: Connection, requests: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pipe.recv())
    finally:
        os._exit(1)  # the parent is gone


def _portable(error: Exception, worker: int) -> Exception:
    story = f"Raised in DataLoader worker {worker}:\n{traceback.format_exc()}"
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(story)
    return error
