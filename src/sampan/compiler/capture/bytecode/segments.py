"""Captures one segment: the instructions from a resume point to the next break or the end.

Nothing really happens while a segment is captured. When an instruction cannot be captured, the
capture is dropped and made again, stopping just before that instruction.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Hashable
from typing import Any

from sampan.compiler.capture import calls, objects, operations, table
from sampan.compiler.capture.bytecode.actions import NEXT, Action
from sampan.compiler.capture.bytecode.machine import BASE, Frame
from sampan.compiler.capture.bytecode.recording import Recording, interpret, new_frame
from sampan.compiler.capture.compiled import Compiled
from sampan.compiler.capture.epilogue import Unbuildable
from sampan.compiler.capture.guards import Source
from sampan.compiler.capture.objects import ABSENT
from sampan.compiler.capture.outside import History
from sampan.compiler.capture.recorder import Restart
from sampan.compiler.capture.report import Event
from sampan.compiler.capture.switches import SWITCHES
from sampan.compiler.errors import CaptureError
from sampan.runtime.tensor import Tensor

# A segment ends after this many instructions, so that a long Python loop makes no huge graph.
MAX_STEPS = 300_000
MAX_DEPTH = 400
# Exceptions that no symbolic value can have caused, which a segment may therefore handle itself.
_ORDINARY = (KeyError, AttributeError, IndexError, StopIteration, ImportError)


class BytecodeCapture(calls.CallingCapture):
    """Follows functions by interpreting them. A branch on a tensor is refused."""

    graph_control = False

    def follow(self, function: Any, args: Any, kwargs: Any) -> Any:
        self.check_followable(function)
        return interpret(self, function, args, kwargs)

    def check_followable(self, function: Any) -> None:
        """Refuse a function that the user has asked to leave alone."""
        if table.is_unconverted(function):
            raise self.refuse(
                "not-to-static", f"{function.__qualname__} is marked to run as Python"
            )


class Segment(Compiled):
    """A captured stretch. With an `ending`, its result is the frames in which Python goes on."""

    ending: Event | None = None
    # Whether the ending only follows from an earlier break, and so is not worth reporting.
    quiet = False
    work: float | None = None


class _SegmentRecording(Recording):
    """Pushes a frame for each call, so that it can stop inside one."""

    capture: BytecodeCapture

    def __init__(self, capture: BytecodeCapture) -> None:
        super().__init__(capture, [])
        self.steps, self.closing = 0, False
        # The real value behind each Source that stands in a slot and has not been looked at.
        self.unread: dict[str, Any] = {}
        # The step that made each object, in case the object cannot cross a break.
        self.births: dict[int, tuple[Any, int]] = {}
        self.lines: set[tuple[str, int]] = set()

    def resume(self, frames: list[Frame]) -> None:
        """Start from a copy of real frames, which the guard gets as `frames`."""
        guards = self.capture.guards
        for depth, frame in enumerate(frames):
            names, own = frame.routine.names, f"frames[{depth}]"
            home = f"{own}.globals is {guards.constant(frame.globals)}"
            guards.require(home, "a function belongs to another module")
            self.capture.outside.namespace(frame.globals)
            where = f"in {frame.routine.code.co_name}" + (f" at depth {depth}" if depth > 1 else "")
            variables = [
                self._unread(x, f"{own}.locals[{i}]", f"{names[i]} {where}")
                for i, x in enumerate(frame.locals)
            ]
            stack = [
                self._unread(x, f"{own}.stack[{i}]", f"temporary {i} {where}")
                for i, x in enumerate(frame.stack)
            ]
            self.frames.append(Frame(frame.routine, frame.globals, variables, stack, frame.index))

    def _unread(self, value: Any, expression: str, label: str) -> Source:
        self.unread[expression] = value
        return Source(expression, label)

    def known(self, value: Any) -> Any:
        if type(value) is not Source:
            return value
        real, outside = self.unread[value.name], self.capture.outside
        return outside.fetch(real, *value)

    def is_absent(self, value: Any) -> bool:
        if type(value) is not Source:
            return value is ABSENT
        absent, guards = self.unread[value.name] is ABSENT, self.capture.guards
        guards.require(f"({value.name} is {guards.constant(ABSENT)}) is {absent}", _LOOP_END)
        return absent

    def _born(self, value: Any) -> Any:
        if not isinstance(value, Tensor) and not objects.is_constant(value):
            self.births.setdefault(id(value), (value, self.steps))
        return value

    def perform(self, action: Action, operands: list[Any]) -> Any:
        return self._born(action.captured(*operands))

    def invoke(self, frame: Frame, function: Any, args: Any, kwargs: Any) -> bool:
        capture = self.capture
        result = calls.dispatch(
            function, tuple(operations.iterate(args)), dict(operations.as_mapping(kwargs))
        )
        if type(result) is calls.Follow:
            if not result.function.__code__.co_flags & inspect.CO_GENERATOR:
                capture.check_followable(result.function)
                if len(self.frames) > MAX_DEPTH:
                    raise capture.refuse("too-deep", f"calls nest more than {MAX_DEPTH} deep")
                if not (callee := new_frame(capture, *result)).routine.introspects:
                    self.frames.append(callee)
                    return True
            result = capture.follow(*result)
        frame.stack.append(self._born(result))
        return False

    def unwind(self, error: BaseException) -> bool:
        raised = self.frames[-1].instruction.op == "raise"
        self.births.setdefault(id(error), (error, self.steps))
        own = not self.capture.outside.source_of(error)
        return own and (raised or isinstance(error, _ORDINARY)) and super().unwind(error)

    def state(self) -> list[Any]:
        """Return the arguments of each frame, without the variables that nothing reads any more."""
        return [
            (
                frame.routine,
                frame.globals,
                [
                    x
                    if frame.routine is BASE or frame.routine.is_live(frame.index, slot)
                    else ABSENT
                    for slot, x in enumerate(frame.locals)
                ],
                frame.stack,
                frame.index,
            )
            for frame in self.frames
        ]


_LOOP_END = "a loop ends or goes on"


@dataclasses.dataclass
class Plan:
    """What is known of one resume point."""

    history: History
    # Instructions to break at, since what they read keeps changing.
    volatile: dict[Hashable, Event] = dataclasses.field(default_factory=dict)


def capture_segment(
    start: Callable[[BytecodeCapture, Any], None], parameters: str, plan: Plan, backend: str
) -> tuple[Segment, set[tuple[str, int]]]:
    """Capture from the frames that `start` sets up. Return the segment and the lines that it covers."""
    limit, ending = SWITCHES.segment_steps or MAX_STEPS, None
    while True:
        capture = BytecodeCapture(plan.history)
        machine = _SegmentRecording(capture)
        capture.machines.append(machine)
        try:
            with capture:
                start(capture, machine)
                ending = _run(machine, limit, plan) or ending
                segment = _close(machine, parameters, backend, ending)
                return segment, machine.lines
        except Restart:
            continue
        except Exception as error:
            cause = capture.refusal or error
            if limit == 0:
                raise
            limit, ending = _retreat(machine, cause, limit), _event(capture, cause)
        finally:
            capture.close()


def _run(machine: _SegmentRecording, limit: int, plan: Plan) -> Event | None:
    capture = machine.capture
    while machine.frames and machine.steps < limit:
        frame = machine.frames[-1]
        site = capture.guards.site = (frame.routine, frame.index)
        if site in plan.volatile:
            return plan.volatile[site]
        machine.lines.add((frame.routine.code.co_filename, frame.instruction.line))
        machine.step()
        if capture.refusal is not None:
            raise capture.refusal
        machine.steps += 1
    capture.guards.site = None
    return None


def _close(
    machine: _SegmentRecording, parameters: str, backend: str, ending: Event | None
) -> Segment:
    capture = machine.capture
    machine.closing = True
    if not machine.frames:
        return Segment(capture, machine.result, parameters, backend)
    for frame in machine.frames:
        capture.outside.pin(frame.routine, "")
        capture.outside.namespace(frame.globals)
    segment = Segment(capture, machine.state(), parameters, backend)
    kind = "forced" if SWITCHES.segment_steps else "too-long"
    ending = ending or Event(kind, f"the segment has reached {machine.steps} instructions")
    segment.ending = dataclasses.replace(ending, location=ending.location or capture.locate())
    op, argument, _, _ = machine.frames[-1].instruction
    resumed = (
        op == "compute" and argument[0] is NEXT and type(machine.frames[-1].stack[-1]) is Source
    )
    segment.quiet = resumed and ending.kind == "iterator"
    return segment


def _retreat(machine: _SegmentRecording, cause: Exception, limit: int) -> int:
    """Return the number of steps that the next attempt may take."""
    culprits = cause.culprits if isinstance(cause, Unbuildable) else [cause]
    births = [machine.births[id(x)][1] for x in culprits if id(x) in machine.births]
    fallback = machine.steps // 2 if machine.closing else machine.steps
    return min(births[0] if births else fallback, limit - 1)


def _event(capture: BytecodeCapture, cause: Exception) -> Event:
    if isinstance(cause, CaptureError):
        # Where an object is to blame, the break is at the line that makes it.
        place = None if isinstance(cause, Unbuildable) else cause.location
        hint = "" if "full_graph=False" in cause.hint else cause.hint
        return Event(cause.kind, cause.reason, place, hint)
    return Event("exception", f"this raises {type(cause).__name__}")
