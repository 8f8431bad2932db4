"""Runs a program on arrays whose axes lie in any order, with a plan for each order that comes."""

import functools
from collections.abc import Sequence

import numpy as np

from sampan.compiler.backends.engine import Options
from sampan.compiler.backends.native.lowering import lower
from sampan.compiler.backends.native.running.runner import Runner
from sampan.compiler.collector import collector_paused
from sampan.compiler.ir.program import Program
from sampan.runtime.interruptions import shielded
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array
from sampan.runtime.processors import thread_count

MAX_PLANS = 8

Orders = tuple[tuple[int, tuple[int, ...]], ...]


class ByLayout:
    """`program` has been decomposed. A plan is made on the first call that needs it."""

    def __init__(self, program: Program, options: Options) -> None:
        self._program, self._options, self._lock = program, options, Lock()
        self._threads = thread_count(options.threads)
        self._runners: dict[Orders, Runner] = {}

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Return the outputs, each with its axes in the order that the kernels have left it in."""
        arrays, orders = list(arrays), []
        for position, array in enumerate(arrays):
            if not array.flags.c_contiguous:
                order = order_of(array.shape, array.strides)
                arrays[position] = np.asarray(array.transpose(order), order="C")
                orders.append((position, order))
        key = tuple(orders)
        return (self._runners.get(key) or self.runner(key)).run(arrays)

    @shielded
    def runner(self, key: Orders) -> Runner:
        """Return the runner that takes some of its inputs with their axes in another order."""
        with self._lock, collector_paused():
            if key not in self._runners:
                if len(self._runners) == MAX_PLANS:
                    del self._runners[next(iter(self._runners))]
                plan, _ = lower(self._program, self._options, orders=dict(key))
                self._runners[key] = Runner(plan, self._threads)
            return self._runners[key]


@functools.lru_cache(maxsize=1024)
def order_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:
    """Sort the axes by stride. One that repeats its elements stays behind the one before it."""
    keys, step = [], float("inf")
    for size, stride in zip(shape, strides):
        step = step if size == 1 else abs(stride) or step
        keys.append(-step)
    return tuple(sorted(range(len(shape)), key=keys.__getitem__))
