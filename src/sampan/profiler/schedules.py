"""Which steps a profiler records."""

import enum
from collections.abc import Callable, Sequence


class ProfilerState(enum.Enum):
    """What happens in a step. The last one ends a recording and hands it over."""

    CLOSED, READY, RECORD, RECORD_AND_RETURN = range(4)


Scheduler = Callable[[int], ProfilerState]


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Scheduler:
    """Skip some steps, and then go through the three phases `repeat` times, or for ever at 0."""
    if min(closed, ready, repeat, skip_first) < 0 or record < 1:
        raise ValueError(
            "paddle.profiler.make_scheduler: record must be at least 1 and no count negative, "
            f"but got {closed=}, {ready=}, {record=}, {repeat=} and {skip_first=}"
        )
    period = closed + ready + record

    def state_of(step: int) -> ProfilerState:
        cycle, phase = divmod(step - skip_first, period)
        if cycle < 0 or 0 < repeat <= cycle or phase < closed:
            return ProfilerState.CLOSED
        if phase < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD_AND_RETURN if phase == period - 1 else ProfilerState.RECORD

    return state_of


def as_scheduler(given: Scheduler | Sequence[int] | None) -> Scheduler:
    """Take a function, a range of steps, or None for all of them."""
    if given is None:
        return lambda step: ProfilerState.RECORD
    if callable(given):
        return given
    if len(given) != 2 or not max(given[0], 0) < given[1]:
        raise ValueError(
            "paddle.profiler.Profiler: scheduler must be a function or a range (start, end), "
            f"but got {given!r}"
        )
    start = max(given[0], 0)
    ready = min(start, 1)
    return make_scheduler(closed=start - ready, ready=ready, record=given[1] - start, repeat=1)
