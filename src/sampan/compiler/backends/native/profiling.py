"""Times each launch of a plan, beside what its arithmetic and its memory traffic would allow."""

from __future__ import annotations

import collections
import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.engine import Options, Timing
from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F32, Kernel
from sampan.compiler.backends.native.code.target import Target, target
from sampan.compiler.backends.native.kernels.tiles import PRIVATE, Extent, tile
from sampan.compiler.backends.native.lowering import lower
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.state import RULES
from sampan.compiler.backends.native.lowering.views import product, times
from sampan.compiler.backends.native.rewrites import decomposed
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import Address, PlanBuilder, Stage
from sampan.compiler.backends.native.running.runner import Runner, Workspace
from sampan.compiler.backends.reference.engine import RUNS
from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime.op import Array
from sampan.runtime.processors import thread_count

_SUMS, _TURNS, _ROWS, _ROW_BYTES = 12, 2000, 512, 1 << 14


@generator
def _multiplying(k: Kernel) -> None:
    bounds, type = tile(k), F32.times(target().lanes)
    factor = k["columns"].to(F32).spread(type.lanes)
    sums = [k.variable(factor * n) for n in range(_SUMS)]
    with k.loop(bounds.first_row * _TURNS, bounds.end_row * _TURNS):
        for total in sums:
            total.value = k.fma(factor, factor, total.value)
    for total in sums:
        k.store(total.value, k.scratch + PRIVATE + sums.index(total) * 64)


@generator
def _copying(k: Kernel) -> None:
    bounds, type = tile(k), F32.times(target().lanes)
    with k.loop(bounds.first_row * _ROW_BYTES, bounds.end_row * _ROW_BYTES, 4 * type.lanes) as at:
        k.store(k.load(type, k["x"] + at), k["out"] + at)


@functools.cache
def _limits(processor: Target, threads: int) -> tuple[float, float]:
    """Measure the best operations a second, and the bytes a second of a copy of 8 MB."""
    size = _ROWS * _ROW_BYTES

    def seconds(stage: Stage) -> float:
        plan, times = PlanBuilder(), []
        plan.launch(Extent(_ROWS, 1, 100_000), [stage])
        runner = Runner(plan.finish([], [], []), threads)
        for _ in range(10):
            began = time.perf_counter()
            runner.run([])
            times.append(time.perf_counter() - began)
        return min(times)

    source = Address(Buffer(size, np.ones(size, np.uint8), borrowed=True))
    copy = Stage(_copying(), {"columns": 1, "x": source, "out": Address(Buffer(size))})
    operations = 2 * processor.lanes * _SUMS * _TURNS * _ROWS
    return operations / seconds(Stage(_multiplying(), {"columns": 1})), 2 * size / seconds(copy)


def _bytes_moved(works: Sequence[Work]) -> Any:
    """Count the weights, and each other buffer once, but for no more than the ops read of it."""
    buffers = {buffer for work in works for _, _, buffer in work.addresses()}
    values = [x for work in works for node in work.nodes for x in (*node.inputs, *node.outputs)]
    largest = max(
        (times(product(x.shape), x.dtype.itemsize) for x in values), key=_likely, default=0
    )
    sizes = (largest if buffer.size is None else buffer.size for buffer in buffers)
    return sum(sizes)


def _likely(size: Any) -> int:
    return PlanBuilder().likely(size)


class _Clock:
    """Has Python note the time before and after each launch."""

    def __init__(self, origins: dict[Value, Node]) -> None:
        self._origins, self._began = origins, 0.0
        # For each run and launch: its seconds, operations and bytes.
        self.runs: list[dict[Any, Any]] = []

    def _principal(self, works: Sequence[Work], plan: PlanBuilder) -> Node | None:
        work = max(works, key=lambda work: math.prod(map(plan.likely, work.operations)))
        heads = [
            node for node in work.nodes if node.op.name in RULES and RULES[node.op.name].is_head
        ]
        nodes = heads or list(reversed(work.nodes))
        origins = (self._origins.get(value) for node in nodes for value in node.outputs)
        return next(filter(None, origins), nodes[0] if nodes else None)

    def watch(self, plan: PlanBuilder, works: Sequence[Work], launch: Callable[[], None]) -> None:
        names = "+".join(stage.recipe.generator.__name__ for work in works for stage in work.stages)
        key = names, self._principal(works, plan), len(plan.calls)
        amounts = sum(product(work.operations) for work in works), _bytes_moved(works)
        registers = [plan.register(n if plan.knows(n) else 0) for n in amounts]
        plan.call(self._start)
        launch()
        plan.call(functools.partial(self._stop, key, registers))

    def _start(self, workspace: Workspace) -> None:
        self._began = time.perf_counter()

    def _stop(self, key: Any, registers: Sequence[int], workspace: Workspace) -> None:
        seconds = time.perf_counter() - self._began
        self.runs[-1][key] += np.array([seconds, *workspace.numbers(registers)])

    def timed(self, call: Any) -> Callable[[Workspace], None]:
        def run(workspace: Workspace) -> None:
            self._start(workspace)
            call(workspace)
            self.runs[-1]["numpy", call.node, 0] += np.array(
                [time.perf_counter() - self._began, 0, 0]
            )

        return run


def time_launches(program: Program, options: Options, arrays: Sequence[Array]) -> list[Timing]:
    """Run a program a few times, and return each launch's median time."""
    program, origins = decomposed(program)
    clock, threads = _Clock(origins), thread_count(options.threads)
    plan, _ = lower(program, options, clock.watch)
    plan.calls[:] = [clock.timed(call) if hasattr(call, "node") else call for call in plan.calls]
    runner = Runner(plan, threads)
    for _ in range(RUNS + 1):
        clock.runs.append(collections.defaultdict(float))
        runner.run(arrays)
    rate, bandwidth = _limits(target(), threads)
    return [
        Timing(
            key[0],
            key[1],
            statistics.median(run[key][0] for run in clock.runs[1:]),
            n / rate,
            size / bandwidth,
        )
        for key, (_, n, size) in clock.runs[0].items()
    ]
