"""The one pool of worker threads. It lasts while a graph that has used it does."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
import weakref
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.compiling import Code, compiled
from sampan.compiler.backends.native.kernels.tiles import SCRATCH, run_tile
from sampan.compiler.backends.native.running import team
from sampan.compiler.backends.native.running.memory import allocate
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.locks import Lock
from sampan.runtime.processors import usable_processors

_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 3)
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(("PyThread_free_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)

_lock = Lock()
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _yielding() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


class _Workers:
    """The table and the threads. These hold it, and so cannot be what keeps the pool alive."""

    def __init__(self, limit: int) -> None:
        self._limit, self._stride = limit, team.stride_for(limit)
        self._table = allocate(team.LINE + limit * self._stride).view(np.int64)
        self.address: int = self._table.ctypes.data
        self._codes = [compiled(recipe()) for recipe in (team.serve, team.close, run_tile)]
        self.forget()

    def forget(self) -> None:
        """Start without threads, as a forked child does."""
        self._threads: list[threading.Thread] = []
        self._locks: list[int] = []
        header = {
            "limit": self._limit,
            "stride": self._stride,
            "run_tile": self._codes[2].address,
            "yield": _address(_yielding()),
            "sleep": _address(ctypes.pythonapi.PyThread_acquire_lock),
            "wake": _address(ctypes.pythonapi.PyThread_release_lock),
        }
        self._table[:] = 0
        self._table[: len(team.POOL)] = [header.get(name, 0) for name in team.POOL]

    def add(self, count: int) -> None:
        for number in range(len(self._threads), min(len(self._threads) + count, self._limit)):
            start = team.LINE + number * self._stride
            worker, lock = self.address + start, _new_lock()
            _acquire(lock, 0)
            self._locks.append(lock)
            self._table[start // 8 + team.WORKER.index("job")] = worker + team.LINE
            self._table[start // 8 + team.WORKER.index("lock")] = lock
            thread = threading.Thread(
                target=self._call, args=(self._codes[0], worker), name="sampan", daemon=True
            )
            # Counted first, since an interrupted start may yet succeed. A place without a thread
            # does no harm, as the others take its share.
            self._table[team.POOL.index("size")] = number + 1
            self._threads.append(thread)
            try:
                thread.start()
            except RuntimeError as error:
                if is_interruption(error):
                    raise
                # The system allows no more, so runs make do with these.
                self._limit = self._table[team.POOL.index("limit")] = number + 1
                return

    def _call(self, code: Code, worker: int) -> None:
        arguments, scratch = np.array([self.address], np.int64), allocate(SCRATCH if worker else 0)
        _KERNEL(code.address)(arguments.ctypes.data, worker, scratch.ctypes.data)

    def close(self) -> None:
        self._call(self._codes[1], 0)
        # A worker may never have started, or be the very thread that collects the pool.
        with contextlib.suppress(RuntimeError):
            for thread in self._threads:
                thread.join()
            for lock in self._locks:
                _free_lock(lock)


class Pool:
    """Up to one worker for each usable processor but one, each started when a run first asks."""

    def __init__(self, limit: int) -> None:
        self.limit, self.workers, self.team = limit, _Workers(limit), compiled(team.team())
        weakref.finalize(self, self.workers.close)


def staffed_pool(threads: int, current: Pool | None) -> Pool:
    """Return a pool for a run on several threads. One that the run has tried gets more workers."""
    with _lock:
        pool = current or next((pool for pool in _pools if pool.limit >= threads - 1), None)
        if pool is not None and pool is not current:
            return pool
        pool = pool or Pool(max(threads, usable_processors()) - 1)
        _pools.add(pool)
        pool.workers.add(threads - 1)
        return pool


def _after_fork() -> None:
    for pool in _pools:
        pool.workers.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
