"""Timed stretches of a program, and the recordings that collect them."""

import contextlib
import enum
import threading
import time
from typing import NamedTuple, Self

from sampan.runtime.context import context


class TracerEventType(enum.Enum):
    """The kinds of event."""

    Operator, Dataloader, ProfileStep, CudaRuntime, Kernel, Memcpy, Memset = range(7)
    UserDefined, OperatorInner, Forward, Backward, Optimization, Communication = range(7, 13)
    PythonOp, PythonUserDefined, DygraphKernelLaunch, StaticKernelLaunch = range(13, 17)


class Event(NamedTuple):
    """Times are nanoseconds of `time.perf_counter_ns`. Only an op has inputs and flops."""

    name: str
    kind: TracerEventType
    start: int
    end: int
    thread: int
    inputs: tuple[tuple[str, tuple[int, ...]], ...] = ()
    flops: int = 0


# The events of each recording in progress, by its profiler.
RECORDINGS: dict[object, list[Event]] = {}


def in_profiler_mode() -> bool:
    """Whether a profiler is recording."""
    return bool(RECORDINGS)


def ended_now(name: str, kind: TracerEventType, start: int) -> Event:
    """Return an event of this thread."""
    return Event(name, kind, start, time.perf_counter_ns(), threading.get_native_id())


def publish(event: Event) -> None:
    """Add an event to every recording."""
    for events in list(RECORDINGS.values()):
        events.append(event)


class RecordEvent(contextlib.ContextDecorator):
    """Names a stretch of the program: as a context, as a decorator, or by `begin` and `end`.

    Inside a compiled function it records nothing, since the graph runs as a whole.
    """

    def __init__(
        self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined
    ) -> None:
        self.name, self.event_type = name, event_type
        self._start: int | None = None

    def _recreate_cm(self) -> Self:
        # A decorated function may call itself, or run in several threads.
        return type(self)(self.name, self.event_type)

    def begin(self) -> None:
        """Start the event."""
        # In this order, compiled code has no guard on whether a profiler records.
        if context.recorder is None and RECORDINGS:
            self._start = time.perf_counter_ns()

    def end(self) -> None:
        """End the event."""
        if self._start is not None:
            publish(ended_now(self.name, self.event_type, self._start))
            self._start = None

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *error: object) -> None:
        self.end()
