"""Serves calls under `full_graph=False`: cached segments, with Python running each break."""

import collections
import functools
import math
import sys
import warnings
from collections.abc import Hashable
from typing import Any

from sampan.compiler.capture.bytecode import decoder
from sampan.compiler.capture.bytecode.instructions import NULL
from sampan.compiler.capture.bytecode.machine import Frame, Machine, base_frame
from sampan.compiler.capture.bytecode.segments import (
    BytecodeCapture,
    Plan,
    Segment,
    capture_segment,
)
from sampan.compiler.capture.cache import MAX_VARIANTS, Variants
from sampan.compiler.capture.calls import Args, Kwargs
from sampan.compiler.capture.compiled import GraphFailed
from sampan.compiler.capture.report import Event, Report
from sampan.compiler.capture.route import Declare, Route, load_call
from sampan.compiler.capture.switches import SWITCHES
from sampan.compiler.errors import CaptureError

MAX_RESUME_POINTS = 512
# An instruction whose operand has forced this many recompilations becomes a break.
MAX_CHANGES = 3
# A call with this many segments must gain from them, or the function goes back to plain Python.
# A segment costs as much as SEGMENT_COST small eager ops, and a small op is SMALL_OP elements.
MANY_SEGMENTS, SEGMENT_COST, SMALL_OP = 32, 10, 10_000


@functools.cache
def _warn_unsupported() -> None:
    version = sys.version.split()[0]
    warnings.warn(
        f"to_static does not know the bytecode of Python {version}, so functions run as plain Python; full_graph=True still compiles them",
        stacklevel=4,
    )


class _Point:
    """The segments that start at one place."""

    def __init__(self, variants: Variants) -> None:
        self.variants, self.plan = variants, Plan(variants.history)
        self.changes: collections.Counter[Hashable] = collections.Counter()


class BytecodeRoute(Route):
    """One function's segments, keyed by resume point: the instruction that each frame is at."""

    def __init__(self, report: Report, backend: str, declare: Declare) -> None:
        super().__init__(report, backend, declare)
        self._start, self._points = _Point(self.variants), dict[Hashable, _Point]()
        self._plain = False

    def __call__(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if self._plain:
            return function(*args, **kwargs)
        found: Any = self.variants.find(function, args, kwargs) or self._enter(
            function, args, kwargs
        )
        try:
            result = found and found[0].run(*found[1])
        except GraphFailed as failed:
            found = self._note_failure(failed)
        if found is None:
            return function(*args, **kwargs)
        return result if found[0].ending is None else self._continue(found[0], result)

    def _enter(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if not decoder.SUPPORTED:
            _warn_unsupported()
            return self._give_up("unsupported-bytecode", "this Python's bytecode is unknown")
        declared = self.prepare(function, args, kwargs)

        def start(capture: BytecodeCapture, machine: Any) -> None:
            capture.declared = declared
            own, given, named = load_call(capture, function, args, kwargs)
            machine.frames.append(base_frame(own, NULL, given, named))

        return self._capture(self._start, start, "function, args, kwargs", function, args, kwargs)

    def _continue(self, segment: Segment, state: Any) -> Any:
        """Alternate between the instruction that broke and the segment after it."""
        machine = Machine([])
        count, work = 1, _work(segment)
        while segment.ending is not None:
            if SWITCHES.forbid_breaks:
                ending = segment.ending
                raise CaptureError(
                    ending.kind,
                    f"graph breaks are forbidden here, but {ending.reason}",
                    ending.hint,
                    ending.location,
                )
            frames = machine.frames = [Frame(*parts) for parts in state]
            del state
            machine.step()
            if not frames:
                return machine.result
            found = self._resume(frames)
            try:
                state = found and found[0].run(*found[1])
            except GraphFailed as failed:
                found = self._note_failure(failed)
            if found is None:
                return machine.finish()
            segment, found = found[0], None
            count, work = count + 1, work + _work(segment)
        if count >= MANY_SEGMENTS and work < count * SEGMENT_COST and not SWITCHES.segment_steps:
            self._give_up(
                "no-gain",
                f"a call had {count - 1} breaks and too little between them to gain from compiling",
            )
        return state

    def _resume(self, frames: list[Frame]) -> Any:
        key = tuple([(frame.routine, frame.index) for frame in frames])
        point = self._points.get(key)
        if point is None:
            if len(self._points) >= MAX_RESUME_POINTS:
                return self._give_up(
                    "recompile-limit", f"it breaks in over {MAX_RESUME_POINTS} places"
                )
            point = self._points.setdefault(key, _Point(Variants(self.report)))
        return point.variants.find(frames) or self._capture(
            point, lambda capture, machine: machine.resume(frames), "frames", frames
        )

    def _capture(self, point: _Point, start: Any, parameters: str, *roots: Any) -> Any:
        """Return a new segment and what its guard fetched, or None to go on as plain Python."""
        variants = point.variants
        with self.lock:
            if found := variants.find(*roots):
                return found
            if variants.captures >= MAX_VARIANTS:
                reason = (
                    f"it was recompiled {MAX_VARIANTS} times, last because {self.report.recompiles[-1].reason}"
                    if self.report.recompiles
                    else "it keeps recompiling"
                )
                # Calls that fit a variant of the first segment can still use it.
                return self._give_up("recompile-limit", reason, entirely=point is not self._start)
            self._learn(point, roots)
            try:
                segment, lines = capture_segment(start, parameters, point.plan, self.backend)
            except Exception as error:
                return self._give_up(
                    "capture-failed", f"its arguments cannot be guarded: {error!r}"
                )
            fetched = segment.guard(*roots)
            if type(fetched) is not tuple:
                return self._give_up(
                    "unstable-state",
                    f"a call does not pass its own guard: {segment.reason(fetched)}",
                )
            place = (
                roots[0][-1].location
                if parameters == "frames" and len(roots[0]) > 1
                else self.report.location
            )
            variants.add(segment, place, *roots)
            self.report.lines |= lines
            if segment.ending is not None and not segment.quiet:
                self.report.note(self.report.breaks, segment.ending)
            return segment, fetched

    def _learn(self, point: _Point, roots: tuple[Any, ...]) -> None:
        """Make a break of an instruction whose operand is different again and again."""
        for latest in point.variants.entries[:1]:
            verdict = latest.guard(*roots)
            if type(verdict) is int and (site := latest.site(verdict)) is not None:
                point.changes[site] += 1
                if point.changes[site] >= MAX_CHANGES:
                    reason = f"this uses a value that keeps changing: {latest.reason(verdict)}"
                    point.plan.volatile[site] = Event(
                        "changing-value", reason, None, "Pass it as a tensor."
                    )

    def _note_failure(self, failed: GraphFailed) -> None:
        # Nothing has been committed, so Python raises what eager code raises, with its effects.
        cause = f"{type(failed.__cause__).__name__}: {failed.__cause__}"
        self._give_up("graph-failed", f"a graph failed ({cause})", entirely=False)

    def _give_up(self, kind: str, reason: str, entirely: bool = True) -> None:
        self._plain = self._plain or entirely
        self.report.note(self.report.fallbacks, Event(kind, reason, self.report.location))


def _work(segment: Segment) -> float:
    """Estimate what a segment's graph would cost eagerly, in small ops."""
    if segment.work is None:
        values = (
            [value for node in segment.graph.program.nodes if node.inputs for value in node.outputs]
            if segment.graph
            else []
        )
        sizes = ([getattr(size, "hint", size) or 1 for size in value.shape] for value in values)
        segment.work = sum(1 + math.prod(shape) / SMALL_OP for shape in sizes)
    return segment.work
