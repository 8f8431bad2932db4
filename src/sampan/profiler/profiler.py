"""The profiler, which follows a schedule from step to step."""

import datetime
import enum
import json
import os
import socket
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from sampan.profiler import instruments
from sampan.profiler.events import RECORDINGS, TracerEventType, ended_now
from sampan.profiler.schedules import ProfilerState, Scheduler, as_scheduler
from sampan.profiler.steps import StepTimer
from sampan.profiler.tables import NANOSECONDS, Recording, SortedKeys, Summary, SummaryView
from sampan.runtime.files import PathLike, write_atomically


class ProfilerTarget(enum.Enum):
    """The kinds of device. Only the CPU is profiled."""

    CPU, GPU, XPU, CUSTOM_DEVICE = range(4)


def export_chrome_tracing(
    dir_name: PathLike, worker_name: str | None = None
) -> Callable[["Profiler"], None]:
    """Return an `on_trace_ready` that writes each recording to a new file in a folder."""

    def write(profiler: Profiler) -> None:
        worker = worker_name or f"host_{socket.gethostname()}pid_{os.getpid()}"
        name = f"{worker}_time_{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}.paddle_trace.json"
        profiler.export(os.path.join(dir_name, name))

    return write


class Profiler:
    """Times every step, and records the events of those that `scheduler` chooses.

    `on_trace_ready` gets the profiler after each recording, and by default writes a trace to
    `./profiler_log`. With `timer_only` nothing is recorded.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Scheduler | Sequence[int] | None = None,
        on_trace_ready: Callable[["Profiler"], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = (),
        with_flops: bool = False,
    ) -> None:
        if emit_nvtx or custom_device_types:
            option = "emit_nvtx" if emit_nvtx else "custom_device_types"
            raise NotImplementedError(f"paddle.profiler.Profiler: {option} is not for the CPU")
        for target in set(targets or ()) - {ProfilerTarget.CPU}:
            warnings.warn(f"Profiling {target} is not supported in current context.", stacklevel=2)
        self.targets, self.scheduler = {ProfilerTarget.CPU}, as_scheduler(scheduler)
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("./profiler_log")
        self.record_shapes, self.profile_memory = record_shapes or with_flops, profile_memory
        self.timer_only, self.with_flops = timer_only, with_flops
        self.step_num, self.previous_state = 0, ProfilerState.CLOSED
        self.current_state = self.scheduler(0)
        self.profiler_result: Recording | None = None
        self._timer = StepTimer()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin the first step."""
        if self in instruments.WAITS:
            raise RuntimeError("paddle.profiler.Profiler: start() was called twice without stop()")
        self._timer, instruments.WAITS[self] = StepTimer(), []
        instruments.watch_loaders()
        self._begin_step()

    def stop(self) -> None:
        """End any recording, and print the costs of the steps after the tenth."""
        if instruments.WAITS.pop(self, None) is None:
            return
        instruments.watch_loaders()
        self._end_step()
        if costs := self._timer.summary():
            print(costs)
        if self in RECORDINGS:
            self._hand_over()

    def step(self, num_samples: int | None = None) -> None:
        """End a step, which has worked on this many samples, and begin the next."""
        if (waits := instruments.WAITS.get(self)) is None:
            raise RuntimeError("paddle.profiler.Profiler: step() needs start() first")
        self._timer.add(self._end_step() / 1e9, sum(waits) / 1e9 if waits else None, num_samples)
        waits.clear()
        self.step_num += 1
        self.previous_state, self.current_state = self.current_state, self.scheduler(self.step_num)
        is_complete = self.previous_state is ProfilerState.RECORD_AND_RETURN
        if self in RECORDINGS and (is_complete or not self._is_due()):
            self._hand_over()
        self._begin_step()

    def step_info(self, unit: str | None = None) -> str:
        """Return the mean costs and the throughput of the steps since the last call."""
        return self._timer.recent(unit)

    def export(self, path: PathLike = "", format: str = "json") -> None:
        """Write the latest recording, if there is one, for Chrome's or Perfetto's trace viewer."""
        if format != "json":
            raise NotImplementedError(f'Profiler.export: the format must be "json", not {format!r}')
        if self.profiler_result is not None:
            with write_atomically(path) as file:
                file.write(json.dumps(self.profiler_result.as_chrome_trace()).encode())

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: SummaryView | Sequence[SummaryView] | None = None,
    ) -> None:
        """Print the tables of the latest recording. `op_detail` keeps recorded shapes apart."""
        if time_unit not in NANOSECONDS:
            units = list(NANOSECONDS)
            raise ValueError(f"Profiler.summary: time_unit must be in {units}, not {time_unit!r}")
        if self.profiler_result is not None:
            summary = Summary(self.profiler_result, sorted_by, op_detail, thread_sep, time_unit)
            chosen = [views] if isinstance(views, SummaryView) else views or list(SummaryView)
            print("\n".join(summary.tables(chosen)))

    def _is_due(self) -> bool:
        recorded = ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN
        return not self.timer_only and self.current_state in recorded

    def _begin_step(self) -> None:
        if self._is_due() and self not in RECORDINGS:
            instruments.begin_recording(self)
            self._traces_memory = self.profile_memory and not tracemalloc.is_tracing()
            if self._traces_memory:
                tracemalloc.start()
            self._held = tracemalloc.get_traced_memory()[0]
            self._began = time.perf_counter_ns(), time.process_time_ns()
        self._step_began = time.perf_counter_ns()

    def _end_step(self) -> int:
        name = f"ProfileStep#{self.step_num}"
        event = ended_now(name, TracerEventType.ProfileStep, self._step_began)
        RECORDINGS.get(self, []).append(event)
        return event.end - event.start

    def _hand_over(self) -> None:
        elapsed = max(time.perf_counter_ns() - self._began[0], 1)
        worked = time.process_time_ns() - self._began[1]
        peak = tracemalloc.get_traced_memory()[1] - self._held if self.profile_memory else None
        if self._traces_memory:
            tracemalloc.stop()
        self.profiler_result = Recording(
            RECORDINGS.pop(self), elapsed, worked, peak, self.record_shapes, self.with_flops
        )
        self.on_trace_ready(self)
