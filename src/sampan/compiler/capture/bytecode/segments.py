"""Captures one segment: the instructions from a resume point to the next break or the end.

Nothing really happens while a segment is captured. When an instruction cannot be captured, the
capture is dropped and made again, stopping just before that instruction.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from sampan.compiler.capture.bytecode.capture import BytecodeCapture, Plan
from sampan.compiler.capture.bytecode.stepping import SegmentMachine
from sampan.compiler.capture.effects.epilogue import Unbuildable
from sampan.compiler.capture.interpreter.actions import ITERATE, NEXT
from sampan.compiler.capture.interpreter.instructions import BASE, Frame
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.guards import Source
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.outside.places import CELL
from sampan.compiler.capture.recorder import Restart
from sampan.compiler.capture.variants.cache import Variant
from sampan.compiler.capture.variants.report import Event
from sampan.compiler.capture.variants.switches import SWITCHES
from sampan.compiler.collector import collector_paused
from sampan.compiler.errors import CaptureError
from sampan.runtime.interruptions import see_through
from sampan.runtime.ops.convolution import CONV
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# A segment ends after this many instructions, so that a long Python loop makes no huge graph.
MAX_STEPS = 100_000
# An eager convolution makes about this many elements in the time of one small op.
SMALL_OP = 1000
_HINTS = {
    "changing-value": "Pass it as a tensor.",
    "eager-only": "Move the call out of the compiled function.",
    "escaping-object": "Make it outside the compiled function, or remove the break while it lives.",
    "exception": "Test for the case with `if`, where it is a common one.",
    "generator": "Use a list instead.",
    "iterator": "Pass a list or a tuple instead.",
    "shared-state": "Return the value, and store it outside the compiled function.",
    "side-effect": "Move it out of the compiled function.",
    "tensor-data": "Keep the value in a tensor (paddle.where, say).",
    "too-deep": "Use a loop instead of recursion.",
    "too-long": "Compile the body of the loop, or use full_graph=True with a tensor as its bound.",
    "unknown-call": "Move the call out of the compiled function.",
    "unsupported-bytecode": "Move that construct into a small function of its own.",
}


@dataclasses.dataclass
class Ending:
    """Why a segment stops before its function has returned."""

    event: Event
    # Whether it only follows from another break, and so is not worth reporting.
    quiet: bool = False
    # The functions that it interrupts.
    inside: set[types.CodeType] = dataclasses.field(default_factory=set)


class Segment(Variant):
    """A captured stretch. With an `ending`, its result is the frames in which Python goes on."""

    def __init__(
        self, capture: BytecodeCapture, result: Any, parameters: str, backend: str
    ) -> None:
        super().__init__(capture, result, parameters, backend)
        self.lines = capture.lines
        self.ending: Ending | None = None
        # The route's resume points after the ending, by the depth and index of the top frame.
        self.following: dict[tuple[int, int], Any] = {}

    @functools.cached_property
    def work(self) -> float:
        """What the graph saves, counted in small eager ops."""
        nodes = [node for node in self.graph.program.nodes if node.inputs] if self.graph else []
        # Of the work on elements, only a convolution's is sure to be much faster on an engine.
        shapes = [node.outputs[0].shape for node in nodes if node.op is CONV]
        return len(nodes) + sum(math.prod(map(_likely, shape)) for shape in shapes) / SMALL_OP


def _likely(size: Any) -> int:
    return (size.hint or 1) if isinstance(size, Sym) else size


class _Retreat(Exception):
    """The segment has to end before the step `limit`."""

    def __init__(self, limit: int, ending: Ending) -> None:
        self.limit, self.ending = limit, ending


@collector_paused()
def capture_segment(
    start: Callable[[SegmentMachine], None], parameters: str, plan: Plan, backend: str
) -> Segment:
    """Capture from the frames that `start` sets up, for a guard that takes `parameters`."""
    limit, ending = SWITCHES.segment_steps or MAX_STEPS, None
    while True:
        machine = SegmentMachine(capture := BytecodeCapture(plan))
        try:
            with capture:
                start(machine)
                return _Attempt(machine, ending).capture(limit, parameters, backend)
        except Restart:
            continue
        except _Retreat as retreat:
            if limit == 0:
                raise retreat.__cause__ or retreat from None
            limit, ending = min(retreat.limit, limit - 1), retreat.ending
        finally:
            see_through(capture.close)
            # They refer to each other, and the user's objects must not wait for the collector.
            vars(machine).clear()
            vars(capture).clear()


class _Attempt:
    """One try at a segment. `ending` is what has stopped the try before it."""

    def __init__(self, machine: SegmentMachine, ending: Ending | None) -> None:
        self.machine, self.ending = machine, ending
        # The variables that are kept only for callees that look at their caller's frame.
        self._spare: dict[Hashable, Any] = {}

    def capture(self, limit: int, parameters: str, backend: str) -> Segment:
        machine, capture = self.machine, self.machine.capture
        try:
            self._run(limit)
        except _Retreat:
            raise
        except Exception as error:
            raise _Retreat(capture.steps, self._explain(capture.refusal or error)) from error
        self._check_generators()
        if machine.frames:
            self._check_library()
        try:
            result = self._state() if machine.frames else machine.result
            segment = Segment(capture, result, parameters, backend)
        except Exception as error:
            self._drop_spare(capture.refusal or error)
            raise self._unbuildable(capture.refusal or error) from error
        if machine.frames:
            segment.ending = self._located()
        return segment

    def _run(self, limit: int) -> None:
        machine, capture = self.machine, self.machine.capture
        frames, guards, volatile = machine.frames, capture.guards, capture.plan.volatile
        while frames and capture.steps < limit:
            frame, pins, machine.used_passing = frames[-1], len(guards.sites), False
            guards.site = frame.routine, frame.index
            if volatile and guards.site in volatile:
                self.ending = Ending(volatile[guards.site])
                break
            if machine.unread and machine.drops_finaliser(frame):
                self.ending = Ending(Event("side-effect", "an object may end here"), quiet=True)
                break
            capture.visit(frame)
            machine.step()
            if capture.refusal is not None:
                raise capture.refusal
            if machine.used_passing and len(guards.sites) > pins and frames[-1] is frame:
                event = Event("changing-value", "this needs the value that a break has given")
                raise _Retreat(capture.steps, Ending(event, quiet=True))
            capture.steps += 1
        guards.site = None
        if frames and self.ending is None:
            kind = "forced" if SWITCHES.segment_steps else "too-long"
            self.ending = Ending(Event(kind, f"a segment has reached {limit} instructions"))

    def _explain(self, cause: Exception) -> Ending:
        if not isinstance(cause, CaptureError):
            return Ending(Event("exception", f"this raises {type(cause).__name__}"))
        # Where an object is to blame, the break is at the line that makes it.
        place = None if isinstance(cause, Unbuildable) else cause.location
        hint = "" if "full_graph=False" in cause.hint else cause.hint
        event = Event(cause.kind, cause.reason, place, hint)
        return Ending(event, inside=self.machine.capture.interrupted)

    def _drop_spare(self, cause: Exception) -> None:
        """Start again without the spare variables that may be to blame for a failure."""
        culprits = cause.culprits if isinstance(cause, Unbuildable) else []
        guilty = [key for key, x in self._spare.items() if any(x is one for one in culprits)]
        if self._spare:
            self.machine.capture.plan.unkept.update(guilty or self._spare)
            raise Restart

    def _unbuildable(self, cause: Exception) -> _Retreat:
        """Go back to before the object that cannot be made again, or else half of the way."""
        births, ending = self.machine.births, self._explain(cause)
        culprits = cause.culprits if isinstance(cause, Unbuildable) else []
        steps = [births[id(culprit)][1] for culprit in culprits if id(culprit) in births]
        # The break that the object would cross is reported in its turn. Only a generator is news,
        # since its body is now lost to the graph.
        follows = steps and self.machine.frames and type(culprits[0]) is not types.GeneratorType
        if follows and self.ending:
            ending = dataclasses.replace(self.ending, quiet=True)
        return _Retreat(steps[0] if steps else self.machine.capture.steps // 2, ending)

    def _check_generators(self) -> None:
        """A generator that waits inside `try` or `with` must be real, to be closed in its time."""
        for generator, frame, step in self.machine.capture.generators:
            if generator.gi_suspended and frame.instruction.handler:  # type: ignore[attr-defined]
                name = frame.routine.code.co_name
                reason = f"the generator {name} waits inside `try` or `with` when the graph ends"
                raise _Retreat(step, Ending(Event("escaping-object", reason)))

    def _check_library(self) -> None:
        """Leave a call into the standard library to Python whole, if it breaks anyway."""
        machine, ending = self.machine, self.ending
        inner = list(itertools.takewhile(lambda frame: frame.is_library, machine.frames[::-1]))
        if ending and inner and id(inner[-1]) in machine.births and not SWITCHES.segment_steps:
            ending.quiet |= ending.event.kind == "iterator" and bool(machine.unread)
            raise _Retreat(machine.births[id(inner[-1])][1], ending)

    def _parts(self, value: Any, depth: int = 3) -> Iterator[Any]:
        """Yield a value, and what it holds if the segment has made it."""
        yield value
        if type(value) is types.CellType:
            yield from self._parts(objects.slot_value(CELL, value), depth - 1)
        elif depth > 0 and id(value) in self.machine.births:
            apart = not self.machine.capture.outside.source_of(value) and objects.take_apart(value)
            for part in apart[1] if apart else ():
                yield from self._parts(part, depth - 1)

    def _keeps_alive(self, value: Any) -> bool:
        """Whether dropping a variable could finalise something, such as a temporary file."""
        source_of = self.machine.capture.outside.source_of
        parts = (part for part in self._parts(value) if not isinstance(part, Tensor))
        return any(type(part) is Source or source_of(part) for part in parts)

    def _is_kept(self, frame: Frame, slot: int, value: Any) -> bool:
        if value is ABSENT or _is_live(frame, slot) or self._keeps_alive(value):
            return True
        key = frame.routine, frame.index, slot
        if frame.module.startswith("sampan.") or key in self.machine.capture.plan.unkept:
            return False
        self._spare[key] = value
        return True

    def _state(self) -> list[Any]:
        """Return the arguments of each frame, without the variables that no longer matter."""
        outside, state = self.machine.capture.outside, []
        for frame in self.machine.frames:
            outside.pin(frame.routine, "")
            outside.namespace(frame.globals)
            variables = [
                value if self._is_kept(frame, slot, value) else ABSENT
                for slot, value in enumerate(frame.locals)
            ]
            state.append((frame.routine, frame.globals, variables, frame.stack, frame.index))
        return state

    def _located(self) -> Ending:
        """Return the ending as the user is told of it."""
        assert self.ending is not None
        machine, event = self.machine, self.ending.event
        location = event.location or machine.capture.locate()
        event = Event(event.kind, event.reason, location, event.hint or _HINTS.get(event.kind, ""))
        frame = machine.frames[-1]
        op, argument = frame.instruction[:2]
        action = argument[0] if op == "compute" else None
        resumed = (action is ITERATE or op == "reraise") and type(frame.stack[-1]) is Source
        goes_on = resumed or (action is NEXT and event.kind == "iterator")
        inside = self.ending.inside | {one.routine.code for one in machine.frames}
        return Ending(event, self.ending.quiet or goes_on, inside)


def _is_live(frame: Frame, slot: int) -> bool:
    return frame.routine is BASE or frame.routine.is_live(frame.index, slot)
