"""Serves calls under `full_graph=False`: cached segments, with Python running each break."""

import collections
import functools
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from sampan.compiler.capture.bytecode.capture import Plan
from sampan.compiler.capture.bytecode.segments import Ending, Segment, capture_segment
from sampan.compiler.capture.bytecode.stepping import SegmentMachine
from sampan.compiler.capture.effects.epilogue import GraphFailed
from sampan.compiler.capture.interpreter import decoder
from sampan.compiler.capture.interpreter.instructions import NULL, Frame, base_frame, user_frame
from sampan.compiler.capture.interpreter.machine import Machine
from sampan.compiler.capture.protocols.natives import Args, Kwargs
from sampan.compiler.capture.variants.cache import MAX_VARIANTS, Variants
from sampan.compiler.capture.variants.report import Event, Report
from sampan.compiler.capture.variants.route import Declare, Route, load_call
from sampan.compiler.capture.variants.switches import SWITCHES
from sampan.compiler.errors import CaptureError
from sampan.runtime.context import context
from sampan.runtime.interruptions import is_interruption, shielded

MAX_RESUME_POINTS = 256
# An instruction whose operand has forced this many recompilations becomes a break.
MAX_CHANGES = 3
# A call with this many segments must gain from them, or the function goes back to plain Python.
MANY_SEGMENTS = 32
# What running one segment costs, counted in small eager ops.
SEGMENT_COST = 16

# Functions in which a break is an error, and those in which a return to plain Python is.
NO_BREAKS: weakref.WeakSet[types.CodeType] = weakref.WeakSet()
NO_FALLBACKS: weakref.WeakSet[types.CodeType] = weakref.WeakSet()


@functools.cache
def _warn_unsupported() -> None:
    warnings.warn(
        f"to_static does not know the bytecode of Python {sys.version.split()[0]}, so functions "
        "run as plain Python; full_graph=True still compiles them",
        stacklevel=5,
    )


class _Point:
    """The segments that start at one place."""

    def __init__(self, variants: Variants) -> None:
        self.variants, self.plan = variants, Plan(variants.history)
        self.changes: collections.Counter[Hashable] = collections.Counter()

    def learn(self, *roots: Any) -> None:
        """Make a break of an instruction whose operand is different again and again."""
        for latest in self.variants.entries[:1]:
            verdict = latest.guard(*roots)
            if type(verdict) is int and (site := latest.site(verdict)) is not None:
                self.changes[site] += 1
                if self.changes[site] >= MAX_CHANGES:
                    reason = f"this uses a value that keeps changing: {latest.reason(verdict)}"
                    self.plan.volatile[site] = Event("changing-value", reason)


class _GiveUp(Exception):
    """The rest of this call runs as plain Python, and with `entirely` all later calls too."""

    def __init__(self, kind: str, reason: str, entirely: bool = True) -> None:
        self.kind, self.reason, self.entirely = kind, reason, entirely


class BytecodeRoute(Route):
    """One function's segments, keyed by resume point: the instruction that each frame is at."""

    def __init__(self, report: Report, backend: str, declare: Declare) -> None:
        super().__init__(report, backend, declare)
        self._start = _Point(self.variants)
        self._points: dict[Hashable, _Point] = {}
        self._plain = self._threaded = False
        self._thread: int | None = None

    def __call__(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if not self._plain:
            if self._thread != threading.get_ident() and not self._threaded:
                self._meet_thread()
            enabled = context.grad_enabled
            try:
                served = self.variants.serve(function, args, kwargs)
                segment, result = served or self._enter(function, args, kwargs)
                if segment.ending is None:
                    return result
                machine = Machine([Frame(*parts) for parts in result])
                del served, result
                return self._continue(function, segment, machine)
            except (GraphFailed, _GiveUp) as cause:
                self._fall_back(cause, function)
            except BaseException as error:
                # It may have come between a segment and the frames whose `with` would end the mode.
                if context.grad_enabled is not enabled and is_interruption(error):
                    context.grad_enabled = enabled
                raise
        return function(*args, **kwargs)

    def _meet_thread(self) -> None:
        # This also waits for a capture that has taken itself to be alone.
        with self.lock:
            self._threaded, self._thread = self._thread is not None, threading.get_ident()

    def _enter(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if not decoder.SUPPORTED:
            _warn_unsupported()
            raise _GiveUp("unsupported-bytecode", "this Python's bytecode is unknown")
        declared = self.prepare(function, args, kwargs)

        def start(machine: SegmentMachine) -> None:
            machine.capture.declared = declared
            own, given, named = load_call(machine.capture, function, args, kwargs)
            machine.frames.append(base_frame(own, NULL, given, named))

        return self._capture(self._start, start, function=function, args=args, kwargs=kwargs)

    def _continue(self, function: Any, segment: Segment, machine: Machine) -> Any:
        """Alternate between the instruction that broke and the segment after it."""
        count, work = 1, segment.work
        while True:
            machine.step_past_jumps()
            if not (frames := machine.frames):
                return machine.result
            try:
                point = segment.following.get((len(frames), frames[-1].index))
                point = point or self._point_after(segment, frames)
                segment, result = point.variants.serve(frames) or self._resume(point, frames)
            except (GraphFailed, _GiveUp) as cause:
                self._fall_back(cause, function, machine)
                break
            except BaseException as error:
                # The user's `with` blocks must end, also on an interrupt.
                if not machine.unwind(error):
                    raise
                break
            count, work = count + 1, work + segment.work
            for frame in reversed(frames):
                frame.release()
            if segment.ending is None:
                if count >= MANY_SEGMENTS and work < count * SEGMENT_COST:
                    self._stop_compiling(function, count)
                return result
            machine.frames = [Frame(*parts) for parts in result]
            del frames, result
        return machine.finish()

    def _stop_compiling(self, function: Any, count: int) -> None:
        if not SWITCHES.segment_steps:
            reason = f"a call had {count - 1} breaks, and too little between them to gain anything"
            self._fall_back(_GiveUp("no-gain", reason), function)

    def _point_after(self, segment: Segment, frames: list[Frame]) -> _Point:
        key = tuple([(frame.routine, frame.index) for frame in frames])
        full = len(self._points) >= MAX_RESUME_POINTS and not SWITCHES.segment_steps
        if full and key not in self._points:
            raise _GiveUp("recompile-limit", f"it breaks in over {MAX_RESUME_POINTS} places")
        point = self._points.setdefault(key, _Point(Variants(self.report)))
        segment.following[len(frames), frames[-1].index] = point
        return point

    def _resume(self, point: _Point, frames: list[Frame]) -> Any:
        return self._capture(point, lambda machine: machine.resume(frames), frames=frames)

    def _capture(self, point: _Point, start: Callable[[SegmentMachine], None], **roots: Any) -> Any:
        """Add a segment and run it, as `serve` does. `roots` are the guard's arguments."""
        while True:
            with self.lock:
                if not point.variants.fits(*roots.values()):
                    self._add_segment(point, start, roots)
            # Only another thread can have made the new segment unfit by now.
            if served := point.variants.serve(*roots.values()):
                return served

    @shielded
    def _add_segment(
        self, point: _Point, start: Callable[[SegmentMachine], None], roots: dict[str, Any]
    ) -> None:
        variants, values = point.variants, roots.values()
        if variants.captures >= MAX_VARIANTS:
            last = [f", last because {event.reason}" for event in self.report.recompiles[-1:]]
            reason = f"it was compiled {MAX_VARIANTS} times{''.join(last)}"
            # Calls that fit a variant of the first segment can still use it.
            raise _GiveUp("recompile-limit", reason, entirely=point is not self._start)
        point.learn(*values)
        point.plan.threaded = self._threaded
        try:
            segment, misfit = variants.captured(
                lambda: capture_segment(start, ", ".join(roots), point.plan, self.backend), *values
            )
        except Exception as error:
            raise _GiveUp("capture-failed", f"it cannot be guarded: {error!r}") from None
        if misfit is not None:
            raise _GiveUp("unstable-state", f"a call does not pass its own guard: {misfit}")
        if segment.ending is not None:
            self._note_break(segment.ending)
        frame = user_frame(roots.get("frames", []))
        # After a break, other lines are another branch and no recompilation.
        again = point is self._start or any(
            segment.graph and isinstance(old, Segment) and old.lines == segment.lines
            for old in variants.entries
        )
        place = frame.location if frame else self.report.location
        variants.add(segment, place, *values, recompiles=again)
        self.report.lines |= segment.lines

    def _note_break(self, ending: Ending) -> None:
        event, breaks = ending.event, self.report.breaks
        if event.kind == "fallback":
            if any(code in NO_FALLBACKS for code in ending.inside):
                raise _forbidden("a return to plain Python", event)
            raise _GiveUp(event.kind, event.reason)
        if SWITCHES.forbid_breaks or any(code in NO_BREAKS for code in ending.inside):
            raise _forbidden("a graph break", event)
        if not ending.quiet and all(old.location != event.location for old in breaks):
            self.report.note(breaks, event)

    def _fall_back(self, cause: Exception, function: Any, machine: Machine | None = None) -> None:
        """Report why the call goes on as plain Python."""
        if isinstance(cause, _GiveUp):
            event = Event(cause.kind, cause.reason, self.report.location)
        else:
            # Nothing has been committed, so Python raises what eager code raises, with its effects.
            reason = f"a graph failed ({type(cause.__cause__).__name__}: {cause.__cause__})"
            event = Event("graph-failed", reason, self.report.location)
        if getattr(function, "__code__", None) in NO_FALLBACKS:
            error = _forbidden("a return to plain Python", event)
            if machine is None or not machine.unwind(error):
                raise error from None
        self._plain |= isinstance(cause, _GiveUp) and cause.entirely
        self.report.note(self.report.fallbacks, event)


def _forbidden(what: str, event: Event) -> CaptureError:
    reason = f"{what} is forbidden here: {event.reason}"
    return CaptureError(event.kind, reason, event.hint, event.location)
