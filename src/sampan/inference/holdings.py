"""What the handles of a predictor hold, as each thread sees it.

Threads may share a predictor, each with requests of its own, or pass one request from hand to hand.
So a thread keeps to its own input until that has been run, and to its own result until that has
been read. After that it takes a newer one that another thread has left untouched. The order of the
calls cannot tell such a one from one that its thread is about to use, so that thread is given time.
"""

from __future__ import annotations

import dataclasses
import itertools
import threading
import time
import weakref
from collections.abc import Callable, Sequence

from sampan.runtime.locks import Lock
from sampan.runtime.tensor import Tensor

# The seconds for which a thread is awaited, until it is known to pass requests on.
GRACE = 0.2

_clock = itertools.count(1)


class _Caller:
    """One thread's dealings with the predictor. They end with the thread."""

    def __init__(self) -> None:
        self.fills: dict[int, _Fill] = {}
        # What its latest run took, if it has filled an input and none since that run.
        self.taken: list[_Fill | None] = []
        self.run: Run | None = None
        # Its requests have overlapped another thread's, which those of a relay never do.
        self.overlaps = False
        # It has left a request or a result to another thread.
        self.passes_on = False

    def waiting(self) -> set[int]:
        return {position for position, fill in self.fills.items() if not fill.used}


class _Local(threading.local):
    def __init__(self) -> None:
        self.caller = _Caller()


@dataclasses.dataclass(slots=True)
class _Fill:
    tensor: Tensor
    maker: weakref.ref[_Caller]
    time: int
    used: bool = False
    used_by_maker: bool = False


class Run:
    """The results of one run. It has none until it has succeeded."""

    def __init__(self, runner: _Caller) -> None:
        self.outputs: Sequence[Tensor] = ()
        self.time, self.has_ended = next(_clock), False
        # The thread that runs it, and those that have filled its inputs for it.
        self.owners = [weakref.ref(runner)]
        self.read: set[int] = set()
        self.read_by_owner = False


def _are_rivals(me: _Caller, other: _Caller | None) -> bool:
    return me.overlaps and other is not None and other.overlaps


def _note_overlap(me: _Caller, other: _Caller | None) -> None:
    if other is not None and other is not me:
        me.overlaps = other.overlaps = True


def _uses_it_itself(me: _Caller, other: _Caller | None, has_used: Callable[[], bool]) -> bool:
    """Wait to see whether another thread goes on with its own request."""
    if other is None or other is me or other.passes_on:
        return False
    deadline = time.monotonic() + GRACE
    while not has_used():
        if time.monotonic() >= deadline:
            other.passes_on = True
            return False
        time.sleep(0.001)
    _note_overlap(me, other)
    return True


def _is_run_by_its_maker(me: _Caller, fill: _Fill | None) -> bool:
    if fill is None or fill.used:
        return False
    return _uses_it_itself(me, fill.maker(), lambda: fill.used_by_maker)


class Holdings:
    """The inputs and outputs of one predictor, by position."""

    def __init__(self) -> None:
        self._local, self._lock = _Local(), Lock()
        # For each input the latest fill, and behind it the latest earlier one that still waits.
        self._fills: dict[int, list[_Fill]] = {}
        self._latest: Run | None = None

    def fill(self, position: int, tensor: Tensor) -> None:
        """Hold a tensor for an input."""
        me = self._local.caller
        with self._lock:
            earlier = self._fills.get(position, ())
            waiting = [fill for fill in earlier if not fill.used and fill.maker() is not me]
            me.fills[position] = fill = _Fill(tensor, weakref.ref(me), next(_clock))
            self._fills[position], me.taken = [fill, *waiting[:1]], []

    def input(self, position: int) -> Tensor | None:
        """Return what a run in this thread would take for an input."""
        with self._lock:
            fill = self._choose_fill(self._local.caller, position)
        return None if fill is None else fill.tensor

    def start_run(self, count: int) -> tuple[Run, list[Tensor | None]]:
        """Return a new run of this thread, with what it takes for the first `count` inputs."""
        me = self._local.caller
        fills = self._choose_fills(me, count)
        with self._lock:
            me.taken = fills if me.fills else []
            me.run = self._latest = run = Run(me)
            for position, fill in enumerate(fills):
                if fill is None:
                    continue
                if (maker := fill.maker()) is me:
                    if not fill.used:
                        _note_overlap(me, self._fills[position][0].maker())
                    elif not fill.used_by_maker:
                        me.passes_on = False
                    fill.used_by_maker = True
                elif maker is not None and not fill.used:
                    maker.run = run
                    run.owners.append(fill.maker)
                fill.used = True
                # What a run has passed over was overwritten, unless its maker runs it.
                if maker is not me and fill is self._fills[position][0]:
                    del self._fills[position][1:]
        return run, [None if fill is None else fill.tensor for fill in fills]

    def output(self, position: int, reads: bool) -> Tensor | None:
        """Return this thread's result for an output, and with `reads` note that it has had it."""
        me = self._local.caller
        with self._lock:
            own, run = me.run, self._choose_run(me, position)
        if own is not None and run is not None and run is not own:
            newer = run
            if _uses_it_itself(me, newer.owners[0](), lambda: newer.read_by_owner):
                run = own
        with self._lock:
            if run is None or not run.outputs:
                return None
            if reads:
                if position not in run.read and run is not self._latest and self._latest:
                    _note_overlap(me, self._latest.owners[0]())
                run.read.add(position)
                if run is me.run:
                    run.read_by_owner = True
                else:
                    me.run = None
            return run.outputs[position]

    def _choose_fills(self, me: _Caller, count: int) -> list[_Fill | None]:
        with self._lock:
            fills = [self._choose_fill(me, position) for position in range(count)]
            is_rerun = len(me.taken) == count and all(fill and fill.used for fill in fills)
        if is_rerun:
            return me.taken
        for position, own in me.fills.items():
            if position < count and _is_run_by_its_maker(me, fills[position]):
                fills[position] = me.taken[position] if me.taken else own
        return fills

    def _choose_fill(self, me: _Caller, position: int) -> _Fill | None:
        own, recent = me.fills.get(position), self._fills.get(position, [])
        if own is not None and (not own.used or own is recent[0]):
            return own
        for fill in recent:
            maker = fill.maker()
            if fill.used_by_maker or (own is not None and fill.time <= own.time):
                continue
            # Two threads that fill the same input are at work on two requests.
            competes = maker is not None and maker.waiting() & me.waiting()
            if not competes and (own is None or not _are_rivals(me, maker)):
                return fill
        return own or next(iter(recent), None)

    def _choose_run(self, me: _Caller, position: int) -> Run | None:
        own, latest = me.run, self._latest
        if latest is None or own is latest or (own is not None and position not in own.read):
            return own
        if any(me.fills[waiting].time < latest.time for waiting in me.waiting()):
            # That run took another thread's input in place of this one's.
            return own if len(latest.owners) == 1 else None
        is_theirs = latest.read_by_owner or not latest.has_ended
        if own is not None and (is_theirs or _are_rivals(me, latest.owners[0]())):
            return own
        return latest
