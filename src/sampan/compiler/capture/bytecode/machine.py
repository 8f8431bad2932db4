"""The interpreter. As it stands it runs plain Python; `recording` makes it capture instead."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.bytecode.actions import Action
from sampan.compiler.capture.bytecode.instructions import NULL, Instruction, Routine
from sampan.compiler.capture.objects import ABSENT, slot_value
from sampan.compiler.capture.places import CELL
from sampan.compiler.errors import Location


class Frame:
    """One call in progress. `index` is the instruction to run next, or the call that is running."""

    __slots__ = ("globals", "index", "locals", "routine", "stack")

    def __init__(
        self,
        routine: Routine,
        globals: dict[str, Any],
        locals: list[Any],
        stack: list[Any],
        index: int = 0,
    ) -> None:
        self.routine, self.globals, self.locals, self.stack = routine, globals, locals, stack
        self.index = index

    @property
    def instruction(self) -> Instruction:
        return self.routine.instructions[self.index]

    @property
    def location(self) -> Location:
        code = self.routine.code
        return Location(
            code.co_filename, self.instruction.line, code.co_qualname.rpartition("<locals>.")[2]
        )


# The bottom frame of every machine. Its one variable is the exception being handled.
BASE = Routine(
    (lambda: None).__code__, [Instruction("call_packed"), Instruction("return")], ("handled",)
)


def base_frame(*stack: Any) -> Frame:
    """Return a bottom frame, which is about to make a call or waiting for one."""
    return Frame(BASE, globals(), [None], list(stack))


class Suspended(Exception):
    """The frame has yielded."""


class Machine:
    """Runs a stack of frames. When the last has returned, its value is in `result`."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames = frames
        self.result: Any = None

    def step(self) -> None:
        """Run one instruction. An exception that no frame handles is raised."""
        frame = self.frames[-1]
        op, argument, _, _ = frame.routine.instructions[frame.index]
        try:
            if not _HANDLERS[op](self, frame, argument):
                frame.index += 1
        except Suspended:
            raise
        except BaseException as error:
            if not self.unwind(error):
                raise

    def finish(self) -> Any:
        """Run to the end."""
        while self.frames:
            self.step()
        return self.result

    def unwind(self, error: BaseException) -> bool:
        """Go to the handler of an exception. Return False if there is none."""
        traceback = error.__traceback__
        while traceback and _is_internal(traceback.tb_frame):
            traceback = traceback.tb_next
        while self.frames:
            frame = self.frames[-1]
            if frame.routine is not BASE and not _is_at(traceback, frame):
                traceback = types.TracebackType(
                    traceback, _imitation(_own_frame, frame)(sys), -1, frame.instruction.line
                )
            error.__traceback__ = traceback
            if self.catch(frame, error):
                return True
        return False

    def catch(self, frame: Frame, error: BaseException) -> bool:
        """Enter the frame's handler, or drop the frame if it has none."""
        handler = frame.instruction.handler
        if handler is None:
            self.frames.pop()
            return False
        frame.stack[handler.depth :] = [*[0] * handler.position, error]
        frame.index = handler.target
        return True

    # What a capture does differently.

    def known(self, value: Any) -> Any:
        """Return the value in a slot of the stack or of the variables."""
        return value

    def perform(self, action: Action, operands: list[Any]) -> Any:
        return self._handling(action.plain, *operands)

    def invoke(self, frame: Frame, function: Any, args: Any, kwargs: Any) -> bool:
        """Make a call and push its result, or push a frame and return True."""
        frame.stack.append(self._handling(_imitation(_caller, frame), function, args, kwargs))
        return False

    def _handling(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call native code so that it sees the exception that our frames are handling."""
        error = self.frames[0].locals[0]
        if error is None:
            return function(*args)
        traceback, context = error.__traceback__, error.__context__
        try:
            raise error
        except BaseException:
            error.__traceback__, error.__context__ = traceback, context
            return function(*args)

    def operands(self, frame: Frame, count: int) -> list[Any]:
        start = len(frame.stack) - count
        values = frame.stack[start:]
        del frame.stack[start:]
        return values

    def variable(self, frame: Frame, slot: int) -> Any:
        value = frame.locals[slot] = self.known(frame.locals[slot])
        if value is ABSENT:
            name = frame.routine.names[slot]
            raise UnboundLocalError(
                f"cannot access local variable {name!r} where it is not associated with a value"
            )
        return value

    def cell_value(self, frame: Frame, slot: int) -> Any:
        value = slot_value(CELL, self.variable(frame, slot))
        if value is ABSENT:
            name = frame.routine.names[slot]
            kind = NameError if name in frame.routine.code.co_freevars else UnboundLocalError
            raise kind(f"cannot access variable {name!r} where it is not associated with a value")
        return value

    # The instructions. Each returns True if it has set the next one itself.

    def op_push(self, frame: Frame, value: Any) -> None:
        frame.stack.append(value)

    def op_globals(self, frame: Frame, _: None) -> None:
        frame.stack.append(frame.globals)

    def op_pop(self, frame: Frame, _: None) -> None:
        frame.stack.pop()

    def op_copy(self, frame: Frame, depth: int) -> None:
        frame.stack.append(frame.stack[-depth])

    def op_swap(self, frame: Frame, depth: int) -> None:
        stack = frame.stack
        stack[-1], stack[-depth] = stack[-depth], stack[-1]

    def op_load(self, frame: Frame, slot: int) -> None:
        frame.stack.append(self.variable(frame, slot))

    def op_take(self, frame: Frame, slot: int) -> None:
        frame.stack.append(frame.locals[slot])
        frame.locals[slot] = ABSENT

    def op_store(self, frame: Frame, slot: int) -> None:
        frame.locals[slot] = frame.stack.pop()

    def op_clear(self, frame: Frame, slot: int) -> None:
        self.variable(frame, slot)
        frame.locals[slot] = ABSENT

    def op_make_cell(self, frame: Frame, slot: int) -> None:
        value = self.known(frame.locals[slot])
        frame.locals[slot] = types.CellType() if value is ABSENT else types.CellType(value)

    def op_load_cell(self, frame: Frame, slot: int) -> None:
        frame.stack.append(self.cell_value(frame, slot))

    def op_store_cell(self, frame: Frame, slot: int) -> None:
        self.variable(frame, slot).cell_contents = self.known(frame.stack.pop())

    def op_clear_cell(self, frame: Frame, slot: int) -> None:
        self.cell_value(frame, slot)
        del self.variable(frame, slot).cell_contents

    def op_do(self, frame: Frame, argument: tuple[Action, int]) -> None:
        self.perform(argument[0], self.operands(frame, argument[1]))

    def op_compute(self, frame: Frame, argument: tuple[Action, int]) -> None:
        frame.stack.append(self.perform(argument[0], self.operands(frame, argument[1])))

    def op_spread(self, frame: Frame, argument: tuple[Action, int]) -> None:
        frame.stack += self.perform(argument[0], self.operands(frame, argument[1]))

    def op_call(self, frame: Frame, count: int) -> bool:
        first, second, *args, names = self.operands(frame, count + 3)
        function, *args = [*(slot for slot in (first, second) if slot is not NULL), *args]
        split = len(args) - len(names)
        if function is super and not args and "__class__" in frame.routine.names:
            own = self.variable(frame, 0)
            own = (
                own.cell_contents
                if frame.routine.names[0] in frame.routine.code.co_cellvars
                else own
            )
            args, split = [self.cell_value(frame, frame.routine.names.index("__class__")), own], 2
        return self.invoke(frame, function, tuple(args[:split]), dict(zip(names, args[split:])))

    def op_call_packed(self, frame: Frame, _: None) -> bool:
        first, second, args, kwargs = self.operands(frame, 4)
        return self.invoke(
            frame, second if first is NULL else first, args, {} if kwargs is NULL else kwargs
        )

    def op_jump(self, frame: Frame, target: int) -> bool:
        frame.index = target
        return True

    def op_jump_if(self, frame: Frame, target: int) -> bool:
        return bool(self.known(frame.stack.pop())) and self.op_jump(frame, target)

    def op_jump_unless(self, frame: Frame, target: int) -> bool:
        return not self.known(frame.stack.pop()) and self.op_jump(frame, target)

    def op_jump_absent(self, frame: Frame, target: int) -> bool:
        return self.is_absent(frame.stack[-1]) and self.op_jump(frame, target)

    def is_absent(self, value: Any) -> bool:
        return value is ABSENT

    def op_return(self, frame: Frame, _: None) -> bool:
        self.frames.pop()
        if self.frames:
            self.frames[-1].stack.append(frame.stack.pop())
            self.frames[-1].index += 1
        else:
            self.result = frame.stack.pop()
        return True

    def op_yield(self, frame: Frame, _: None) -> None:
        raise Suspended

    def op_raise(self, frame: Frame, _: None) -> None:
        error = self.known(frame.stack.pop())
        if error is self.frames[0].locals[0] or error.__traceback__ is not None:
            raise error
        self._handling(_throw, error)

    def op_enter_handler(self, frame: Frame, _: None) -> None:
        state = self.frames[0].locals
        frame.stack.insert(-1, state[0])
        state[0] = frame.stack[-1]

    def op_leave_handler(self, frame: Frame, _: None) -> None:
        self.frames[0].locals[0] = frame.stack.pop()

    def op_handled(self, frame: Frame, _: None) -> None:
        error = self.known(self.frames[0].locals[0]) or sys.exception()
        frame.stack.append(error or RuntimeError("No active exception to reraise"))


_HANDLERS: dict[str, Any] = {
    name.removeprefix("op_"): method
    for name, method in vars(Machine).items()
    if name.startswith("op_")
}


def _throw(error: BaseException) -> None:
    raise error


# These two borrow a frame's file, line and globals: the first for warnings and logging, which ask
# who called them, and the second for tracebacks.
_caller = (lambda function, args, kwargs: function(*args, **kwargs)).__code__
_own_frame = (lambda sys: sys._getframe()).__code__


def _imitation(template: types.CodeType, frame: Frame) -> Callable[..., Any]:
    key = (template is _caller, frame.index)
    code, known = frame.routine.code, frame.routine.imitations
    if key not in known:
        known[key] = template.replace(
            co_filename=code.co_filename,
            co_name=code.co_name,
            co_qualname=code.co_qualname,
            co_firstlineno=max(frame.instruction.line, 1),
        )
    return types.FunctionType(known[key], frame.globals)


def _is_internal(frame: types.FrameType) -> bool:
    home = frame.f_globals.get("__name__", "")
    return home.startswith(__package__) or (
        frame.f_code.co_code == _caller.co_code and frame.f_code.co_varnames == _caller.co_varnames
    )


def _is_at(traceback: types.TracebackType | None, frame: Frame) -> bool:
    """Whether the exception is only being raised again, by a frame that it has been through."""
    imitated = traceback and traceback.tb_lasti == -1 and traceback.tb_frame.f_code
    return frame.instruction.op == "raise" and any(
        imitated is code for code in frame.routine.imitations.values()
    )
