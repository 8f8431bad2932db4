"""The tables of a recording, and its file for Chrome's trace viewer."""

import collections
import enum
import os
import statistics
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from sampan.profiler.events import Event
from sampan.profiler.events import TracerEventType as Kind
from sampan.runtime.op import show_shape


class SortedKeys(enum.Enum):
    """The orders of a table's rows. Only the CPU has times."""

    CPUTotal, CPUAvg, CPUMax, CPUMin, GPUTotal, GPUAvg, GPUMax, GPUMin = range(8)


class SummaryView(enum.Enum):
    """The tables of a summary."""

    DeviceView, OverView, ModelView, DistributedView, KernelView, OperatorView = range(6)
    MemoryView, MemoryManipulationView, UDFView = range(6, 9)


NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_STATISTICS: tuple[Callable[[list[int]], float], ...] = (sum, statistics.fmean, max, min)
_PHASES = (Kind.ProfileStep, Kind.Dataloader, Kind.Forward, Kind.Backward, Kind.Optimization)


class Recording(NamedTuple):
    """What a profiler found in a stretch of steps."""

    events: list[Event]
    nanoseconds: int
    processor_nanoseconds: int
    # The most bytes that Python and NumPy held beyond those at the start, if that was followed.
    peak_memory: int | None
    shows_shapes: bool
    shows_flops: bool

    def as_chrome_trace(self) -> dict[str, Any]:
        """Return the content of a file in the Trace Event Format."""
        epoch, process = time.time_ns() - time.perf_counter_ns(), os.getpid()
        listed = [
            {
                "name": event.name,
                "cat": event.kind.name,
                "ph": "X",
                "ts": (epoch + event.start) / 1000,
                "dur": (event.end - event.start) / 1000,
                "pid": process,
                "tid": event.thread,
                "args": self._details(event),
            }
            for event in sorted(self.events, key=lambda event: event.start)
        ]
        return {"displayTimeUnit": "ms", "traceEvents": listed}

    def _details(self, event: Event) -> dict[str, Any]:
        details: dict[str, Any] = {"flops": event.flops} if self.shows_flops and event.flops else {}
        if self.shows_shapes and event.inputs:
            details["input_dtypes"], details["input_shapes"] = zip(*event.inputs)
        return details


def _outermost(events: Iterable[Event]) -> Iterator[Event]:
    """Leave out events that lie within another of their kind, whose time would count twice."""
    busy_until: dict[tuple[Kind, int], int] = {}
    for event in sorted(events, key=lambda event: (event.start, -event.end)):
        if event.end > busy_until.get((event.kind, event.thread), -1):
            busy_until[event.kind, event.thread] = event.end
            yield event


def _table(title: str, rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([f" {title} Summary ".center(max(map(len, lines)), "-"), *lines, ""])


class Summary(NamedTuple):
    """A recording, with the options of `Profiler.summary`."""

    recording: Recording
    order: SortedKeys
    op_detail: bool
    by_thread: bool
    unit: str

    def tables(self, views: Collection[SummaryView]) -> Iterator[str]:
        """Give those of the tables that have any rows."""
        recording, events = self.recording, self.recording.events
        if SummaryView.DeviceView in views:
            use = 100 * recording.processor_nanoseconds / recording.nanoseconds
            yield _table("Device", [["Device", "Utilization (%)"], ["CPU(Process)", f"{use:.2f}"]])
        if SummaryView.OverView in views:
            yield from self._times("Overview", _outermost(events), lambda event: event.kind.name)
        if SummaryView.ModelView in views:
            phases = _outermost(event for event in events if event.kind in _PHASES)
            yield from self._times("Model", phases, lambda event: event.kind.name)
        if SummaryView.OperatorView in views:
            ops = _outermost(event for event in events if event.kind is Kind.Operator)
            yield from self._times("Operator", ops, self._op_label, recording.shows_flops)
        if SummaryView.UDFView in views:
            own = (e for e in events if e.kind in (Kind.PythonUserDefined, Kind.UserDefined))
            yield from self._times("UserDefined", own, self._label)
        if SummaryView.MemoryView in views and recording.peak_memory is not None:
            peak = ["CPU", str(recording.peak_memory)]
            yield _table("Memory", [["Device", "Peak allocated bytes"], peak])

    def _label(self, event: Event) -> str:
        return f"{event.name} (thread {event.thread})" if self.by_thread else event.name

    def _op_label(self, event: Event) -> str:
        inputs = event.inputs if self.op_detail and self.recording.shows_shapes else ()
        return " ".join([self._label(event), *(show_shape(shape) for _, shape in inputs)])

    def _times(
        self,
        title: str,
        events: Iterable[Event],
        label: Callable[[Event], str],
        flops: bool = False,
    ) -> Iterator[str]:
        times: dict[str, list[int]] = collections.defaultdict(list)
        work: collections.Counter[str] = collections.Counter()
        for event in events:
            times[name := label(event)].append(event.end - event.start)
            work[name] += event.flops
        key, scale = _STATISTICS[self.order.value % len(_STATISTICS)], NANOSECONDS[self.unit]
        rows = [["Name", "Calls", f"Total ({self.unit})", "Avg", "Max", "Min", "Ratio (%)"]]
        rows[0] += ["FLOPs"] * flops
        for name, spans in sorted(times.items(), key=lambda item: -key(item[1])):
            figures = [statistic(spans) / scale for statistic in _STATISTICS]
            figures.append(100 * sum(spans) / self.recording.nanoseconds)
            rows.append([name, str(len(spans)), *(f"{figure:.2f}" for figure in figures)])
            rows[-1] += [str(work[name] or "-")] * flops
        if times:
            yield _table(title, rows)
