"""The capture of the bytecode route, and what it learns of a resume point."""

from __future__ import annotations

import dataclasses
import inspect
import types
from collections.abc import Generator, Hashable
from typing import Any

from sampan.compiler.capture.interpreter.instructions import Frame, base_frame, user_frame
from sampan.compiler.capture.interpreter.recording import Recording, new_frame, run_call
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.places import Place
from sampan.compiler.capture.protocols import table
from sampan.compiler.capture.recorder import Restart
from sampan.compiler.capture.source.route import SourceCapture
from sampan.compiler.capture.variants.report import Event
from sampan.compiler.errors import CaptureError, Location


@dataclasses.dataclass
class Plan:
    """What is known of one resume point."""

    history: History
    # Instructions to break at, since what they read keeps changing.
    volatile: dict[Hashable, Event] = dataclasses.field(default_factory=dict)
    # Sampan's own functions that loop over an open size, and whether that can be a graph loop.
    loops: dict[types.CodeType, bool] = dataclasses.field(default_factory=dict)
    # Variables that no instruction will read, and that cannot be made again for a callee to see.
    unkept: set[Hashable] = dataclasses.field(default_factory=set)
    # Several threads call the function.
    threaded: bool = False


class _Tracked(Recording):
    """Notes the lines that it runs."""

    capture: BytecodeCapture

    def step(self) -> None:
        self.capture.visit(self.frames[-1])
        super().step()


class BytecodeCapture(SourceCapture):
    """Follows functions by interpreting them. A branch on a tensor is refused."""

    graph_control = False

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.history)
        self.plan = plan
        # How many instructions the segment has, not counting those of nested machines.
        self.steps = 0
        self.lines: set[tuple[str, int]] = set()
        # Each generator that was made, with its frame and the step that made it.
        self.generators: list[tuple[Generator[Any, Any, Any], Frame, int]] = []
        # The functions that were running when something was refused.
        self.interrupted: set[types.CodeType] = set()

    def visit(self, frame: Frame) -> None:
        """Note that the line of a frame is captured."""
        self.lines.add((frame.routine.code.co_filename, frame.instruction.line))

    def frames(self) -> list[Frame]:
        """Return the frames of all the machines, the innermost last."""
        return [frame for machine in self.machines for frame in machine.frames]

    def locate(self) -> Location | None:
        frame = user_frame(self.frames())
        return super().locate() if frame is None else frame.location

    def refuse(self, kind: str, reason: str, hint: str = "") -> CaptureError:
        self.interrupted.update(frame.routine.code for frame in self.frames())
        return super().refuse(kind, reason, hint)

    def touch(self, place: Place) -> None:
        # A capture makes its changes for real and takes them back, which another thread could see.
        if self.plan.threaded and self.outside.source_of(place.owner):
            raise self.refuse("shared-state", "this changes an object that threads may share")
        super().touch(place)

    def frame_for(self, function: types.FunctionType, args: Any, kwargs: Any) -> Frame:
        """Return the frame in which a call starts, unless it is to run as Python."""
        try:
            if table.is_ignored(function):
                reason = f"{function.__qualname__} is in a module that is to run as Python"
                raise self.refuse("not-to-static", reason)
            return new_frame(self, function, args, kwargs)
        except CaptureError:
            self.interrupted.add(function.__code__)
            raise

    def follow(self, function: Any, args: Any, kwargs: Any) -> Any:
        if self.graph_control:
            return super().follow(function, args, kwargs)
        if self.plan.loops.get(function.__code__):
            return self._with_graph_loops(function, args, kwargs)
        return self.finish_call(self.frame_for(function, args, kwargs))

    def finish_call(self, frame: Frame) -> Any:
        """Run a call in a machine of its own, inside which the segment cannot end."""
        result = run_call(_Tracked(self, [base_frame(), frame]))
        if frame.routine.is_generator:
            self.generators.append((result, frame, self.steps))
        return result

    def wants_graph_loop(self, frame: Frame) -> None:
        """Learn that a frame is about to loop over an open size, as a recurrent layer does."""
        code = frame.routine.code
        ours = frame.module.startswith("sampan.") and not code.co_flags & inspect.CO_GENERATOR
        if ours and code not in self.plan.loops:
            self.plan.loops[code] = True
            raise Restart

    def _with_graph_loops(self, function: Any, args: Any, kwargs: Any) -> Any:
        self.graph_control = True
        try:
            result = super().follow(function, args, kwargs)
        except Exception as error:
            self.refusal = self.refusal or CaptureError("capture-failed", str(error))
        finally:
            self.graph_control = False
        if self.refusal is not None:
            # Unrolled, the loop can have breaks inside.
            self.plan.loops[function.__code__] = False
            raise Restart
        return result
