"""Runs a lowered program in ONNX Runtime, with a bounded number of thread pools."""

from __future__ import annotations

import ctypes
import functools
import os
import time
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import GaveUp, Runner
from sampan.compiler.backends.onnx.blueprint import Blueprint
from sampan.compiler.backends.onnx.interrupts import run_interruptibly
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array
from sampan.runtime.processors import thread_count

# Each session with threads has a pool of its own, since a global pool would be forced on other
# libraries too. A new session takes the pool of the one that has waited longest, and that one
# runs on a single thread until a pool is free or has been idle for this many seconds.
MAX_POOLS, _IDLE = 12, 30.0

# Otherwise importing ONNX Runtime starts a thread that sends usage data to its maker, and for which
# every forked child waits for ever when it exits.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_FATAL_ONLY = 4
_SHARE_WEIGHTS = "session.use_external_initializer_file_buffers_directly"
_UNSOUND_REWRITES = [
    "Pad_Fusion",  # max pooling then ignores the padding
    "GatherToSliceFusion",  # indices out of range go unnoticed
    "ExpandElimination",  # a size of 1 is not broadcast to 0
    "DivMulFusion",  # `1 / a * b` loses the shape of the 1, and the overflow of `1 / a`
    "MatMulScaleFusion",  # a scale that kept the product in range comes too late
    "NoopElimination",  # adding 0.0 leaves -0.0 as it is
    # The passes fold the scales that keep their weights in range and their zeros' signs.
    "ConvMulFusion",
    "ConvBNFusion",
    "MatMul_BatchNormalization_Fusion",
]
# The fused kernel takes several times as long as an addition and a layer norm.
_SLOW_REWRITES = ["SkipLayerNormFusion"]

_lock = Lock()
_pooled: weakref.WeakSet[Session] = weakref.WeakSet()
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    """One ONNX model, which any number of threads may run at once."""

    def __init__(
        self,
        blueprint: Blueprint,
        threads: int | None = None,
        keeps_memory: bool = True,
        profile_prefix: str = "",
    ) -> None:
        """With `keeps_memory`, the buffers of one run serve the next until the session is freed."""
        self.blueprint, self._keeps_memory = blueprint, keeps_memory
        self._wanted = thread_count(threads) if blueprint.gains_from_threads else 1
        self._threads, self._last_run = 1, time.monotonic()
        self._engine: Any = None
        self._profile_prefix = profile_prefix
        with _lock:
            self._start(claims_pool=True)
            _sessions.add(self)

    def run(self, arrays: Sequence[Array], scalars: Sequence[Any] = ()) -> list[Array]:
        """Return the outputs, given the inputs and the values of the symbols from outside."""
        engine, blueprint = self._engine, self.blueprint
        if self._wanted > 1:
            self._last_run = time.monotonic()
        if engine is None or self._threads < self._wanted:
            engine = self._start()
        feed = dict(zip(blueprint.inputs, arrays))
        feed.pop(None, None)
        if scalars:
            for (name, dtype), value in zip(blueprint.scalars, scalars):
                feed[name] = np.array(value, dtype)
        if blueprint.has_loops:
            results = run_interruptibly(engine.run, blueprint.outputs, feed, _run_options())
        else:
            results = engine.run(blueprint.outputs, feed, engine.options)
        return results if blueprint.has_results else []  # type: ignore[no-any-return]

    def end_profile(self) -> tuple[int, str]:
        """Return when profiling began, in nanoseconds since the epoch, and the file of events."""
        session = self._start()._session
        return session.get_profiling_start_time_ns(), session.end_profiling()

    def _start(self, claims_pool: bool = False) -> Any:
        """Return the engine, made anew if there is none or it can now have its threads."""
        with _lock:
            threads = self._wanted if self._wanted > 1 and self._take_pool(claims_pool) else 1
            if self._engine is None or threads != self._threads:
                self._engine, self._threads = self._new_engine(threads), threads
            return self._engine

    def _take_pool(self, by_force: bool) -> bool:
        if self not in _pooled and len(_pooled) >= MAX_POOLS:
            oldest = min(_pooled, key=lambda session: session._last_run)
            if not by_force and time.monotonic() - oldest._last_run < _IDLE:
                return False
            _pooled.remove(oldest)
            oldest._engine = None
        _pooled.add(self)
        return True

    def _new_engine(self, threads: int) -> _Engine:
        runtime = _runtime()
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.enable_mem_pattern = self.blueprint.plans_memory
        if self._profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, self._profile_prefix
        options.enable_cpu_mem_arena = self._keeps_memory
        # That would hold each dead buffer for a later result of the same shape, however much later.
        options.enable_mem_reuse = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry(_SHARE_WEIGHTS, "1")
        if weights := list(self.blueprint.weights.values()):
            sizes = list(map(len, weights))
            options.add_external_initializers_from_files_in_memory(
                list(self.blueprint.weights), weights, sizes
            )
        session = runtime.InferenceSession(
            self.blueprint.model,
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=_UNSOUND_REWRITES + _SLOW_REWRITES,
            enable_fallback=0,
        )
        return _Engine(session, weights)


class _Engine:
    """An InferenceSession, with the memory that it reads its weights from."""

    def __init__(self, session: Any, weights: list[Any]) -> None:
        self._session, self._weights = session, weights
        # The public `run` only adds checks, which take as long as a small graph.
        self.run, self.options = session._sess.run, _run_options()


def is_engine_error(error: Exception) -> bool:
    """Whether ONNX Runtime gave up, as opposed to a signal handler raising, say."""
    # The built-in two come from converting arrays and numbers.
    kind = type(error)
    if kind in (RuntimeError, OverflowError):
        return not is_interruption(error)
    return kind.__module__.startswith("onnxruntime")


def giving_up(run: Runner) -> Runner:
    """Return a function that raises GaveUp for the engine's own errors."""

    def attempt(arrays: Sequence[Array]) -> list[Array]:
        try:
            return run(arrays)
        except Exception as error:
            if is_engine_error(error):
                raise GaveUp(str(error)) from None
            raise

    return attempt


@functools.cache
def _runtime() -> Any:
    import onnxruntime

    return onnxruntime


def _run_options() -> Any:
    options = _runtime().RunOptions()
    options.log_severity_level = _FATAL_ONLY
    return options


def _after_fork() -> None:
    # The pools' threads stayed with the parent, and freeing an engine would wait for them for ever.
    # So the child abandons the engines, and makes its own when it first runs one.
    _pooled.clear()
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._engine))
        session._engine = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
