"""The interpreter. As it stands it runs plain Python; `recording` makes it capture instead."""

from __future__ import annotations

import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.interpreter import tracebacks
from sampan.compiler.capture.interpreter.actions import Action
from sampan.compiler.capture.interpreter.instructions import BASE, JUMPS, NULL, Frame
from sampan.compiler.capture.outside.objects import ABSENT, is_python_class, slot_value
from sampan.compiler.capture.outside.places import CELL
from sampan.runtime.tensor import Tensor

# The native functions that look at the frames above them.
_PEEKING = (breakpoint, dir, eval, exec, locals, vars, sys._getframe, warnings.warn)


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

    def step_past_jumps(self) -> None:
        """Run one instruction and the jumps after it, so that each branch resumes by itself."""
        self.step()
        while self.frames and self.frames[-1].instruction.op in JUMPS:
            self.step()

    def finish(self) -> Any:
        """Run to the end."""
        while self.frames:
            self.step()
        return self.result

    def unwind(self, error: BaseException) -> bool:
        """Go to the handler of an exception. Return False if there is none."""
        traceback = tracebacks.without_interpreter(error.__traceback__)
        while self.frames:
            frame = self.frames[-1]
            if frame.routine is not BASE and frame.instruction.op != "reraise":
                traceback = tracebacks.through(frame, traceback)
            error.__traceback__ = traceback
            if self.catch(frame, error):
                return True
        return False

    def catch(self, frame: Frame, error: BaseException) -> bool:
        """Enter the frame's handler, or drop the frame if it has none."""
        handler = frame.instruction.handler
        if handler is None:
            self.frames.pop().release()
            return False
        frame.stack[handler.depth :] = [*[0] * handler.position, error]
        frame.index = handler.target
        return True

    # What a capture does differently.

    def known(self, value: Any) -> Any:
        """Return the value in a slot of the stack or of the variables."""
        return value

    def is_absent(self, value: Any) -> bool:
        """Return whether a slot is empty."""
        return value is ABSENT

    def operands(self, frame: Frame, count: int) -> list[Any]:
        """Pop values from the stack."""
        start = len(frame.stack) - count
        values = frame.stack[start:]
        del frame.stack[start:]
        return values

    def apply(self, frame: Frame, action: Action, count: int) -> Any:
        """Pop the operands of an action, and return its result."""
        operands = self.operands(frame, count)
        if any(is_python_class(type(x)) and not isinstance(x, Tensor) for x in operands):
            return self.handling(tracebacks.call_from, self._callers(), action.plain, operands, {})
        return self.handling(action.plain, *operands)

    def invoke(self, frame: Frame, function: Any, args: Any, kwargs: Any) -> bool:
        """Make a call and push its result, or push a frame and return True."""
        # Our own errors name the outermost API.
        alone = _is_incurious(function) and not frame.module.startswith("sampan.")
        callers = [tracebacks.caller(frame, {})] if alone else self._callers()
        frame.stack.append(self.handling(tracebacks.call_from, callers, function, args, kwargs))
        return False

    def _callers(self) -> list[tracebacks.Caller]:
        frames = self.frames[:0:-1] or self.frames
        return [tracebacks.caller(frame, self._variables(frame)) for frame in frames]

    def handled_by_caller(self) -> BaseException:
        """Return what a bare `raise` raises where none of our frames is handling an exception."""
        error = sys.exception()
        return RuntimeError("No active exception to reraise") if error is None else error

    def handling(self, function: Callable[..., Any], *args: Any) -> Any:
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

    # Variables.

    def _variable(self, frame: Frame, slot: int) -> Any:
        value = frame.locals[slot]
        if self.is_absent(value):
            raise _unbound(frame, slot)
        return value

    def _cell(self, frame: Frame, slot: int) -> types.CellType:
        return self.known(frame.locals[slot])

    def _cell_value(self, frame: Frame, slot: int) -> Any:
        value = slot_value(CELL, self._cell(frame, slot))
        if value is ABSENT:
            raise _unbound(frame, slot)
        return value

    def _variables(self, frame: Frame) -> dict[str, Any]:
        code, found = frame.routine.code, {}
        for name, value in zip(frame.routine.names, map(self.known, frame.locals)):
            in_cell = type(value) is types.CellType and name in code.co_cellvars + code.co_freevars
            found[name] = slot_value(CELL, value) if in_cell else value
        return {name: value for name, value in found.items() if value is not ABSENT}

    def _implicit_super(self, frame: Frame) -> list[Any]:
        """Return the arguments that a bare `super()` stands for."""
        names, cells = frame.routine.names, frame.routine.code.co_cellvars
        own = self._cell_value(frame, 0) if names[0] in cells else self._variable(frame, 0)
        return [self._cell_value(frame, names.index("__class__")), self.known(own)]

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
        frame.stack.append(self._variable(frame, slot))

    def op_take(self, frame: Frame, slot: int) -> None:
        frame.stack.append(frame.locals[slot])
        frame.locals[slot] = ABSENT

    def op_store(self, frame: Frame, slot: int) -> None:
        frame.locals[slot] = frame.stack.pop()

    def op_clear(self, frame: Frame, slot: int) -> None:
        self._variable(frame, slot)
        frame.locals[slot] = ABSENT

    def op_make_cell(self, frame: Frame, slot: int) -> None:
        value = self.known(frame.locals[slot])
        frame.locals[slot] = types.CellType() if value is ABSENT else types.CellType(value)

    def op_load_cell(self, frame: Frame, slot: int) -> None:
        frame.stack.append(self._cell_value(frame, slot))

    def op_store_cell(self, frame: Frame, slot: int) -> None:
        self._cell(frame, slot).cell_contents = self.known(frame.stack.pop())

    def op_clear_cell(self, frame: Frame, slot: int) -> None:
        self._cell_value(frame, slot)
        del self._cell(frame, slot).cell_contents

    def op_do(self, frame: Frame, argument: tuple[Action, int]) -> None:
        self.apply(frame, *argument)

    def op_compute(self, frame: Frame, argument: tuple[Action, int]) -> None:
        frame.stack.append(self.apply(frame, *argument))

    def op_spread(self, frame: Frame, argument: tuple[Action, int]) -> None:
        frame.stack += self.apply(frame, *argument)

    def op_call(self, frame: Frame, count: int) -> bool:
        first, second, *args, names = self.operands(frame, count + 3)
        if first is not NULL and second is not NULL:
            args.insert(0, second)
        function = second if first is NULL else first
        if function is locals and not args:
            frame.stack.append(self._variables(frame))
            return False
        if function is super and not args and "__class__" in frame.routine.names:
            args = self._implicit_super(frame)
        split = len(args) - len(names)
        kwargs = dict(zip(names, args[split:])) if names else {}
        return self.invoke(frame, function, tuple(args[:split]), kwargs)

    def op_call_packed(self, frame: Frame, _: None) -> bool:
        first, second, args, kwargs = self.operands(frame, 4)
        function = second if first is NULL else first
        return self.invoke(frame, function, args, {} if kwargs is NULL else kwargs)

    def op_jump(self, frame: Frame, target: int) -> bool:
        frame.index = target
        return True

    def op_jump_if(self, frame: Frame, target: int) -> bool:
        return bool(self.known(frame.stack.pop())) and self.op_jump(frame, target)

    def op_jump_unless(self, frame: Frame, target: int) -> bool:
        return not self.known(frame.stack.pop()) and self.op_jump(frame, target)

    def op_jump_absent(self, frame: Frame, target: int) -> bool:
        return self.is_absent(frame.stack[-1]) and self.op_jump(frame, target)

    def op_return(self, frame: Frame, _: None) -> bool:
        self.frames.pop()
        if self.frames:
            self.frames[-1].stack.append(frame.stack.pop())
            self.frames[-1].index += 1
        else:
            self.result = frame.stack.pop()
        frame.release()
        return True

    def op_yield(self, frame: Frame, delegating: bool) -> None:
        raise Suspended

    def op_raise(self, frame: Frame, _: None) -> None:
        self.handling(_throw, self.known(frame.stack.pop()))

    def op_reraise(self, frame: Frame, _: None) -> None:
        error = self.known(frame.stack.pop())
        context = error.__context__
        try:
            raise error
        finally:
            error.__context__ = context

    def op_enter_handler(self, frame: Frame, _: None) -> None:
        state = self.frames[0].locals
        frame.stack.insert(-1, state[0])
        state[0] = frame.stack[-1]

    def op_leave_handler(self, frame: Frame, _: None) -> None:
        self.frames[0].locals[0] = frame.stack.pop()

    def op_handled(self, frame: Frame, _: None) -> None:
        error = self.known(self.frames[0].locals[0])
        frame.stack.append(self.handled_by_caller() if error is None else error)


_HANDLERS: dict[str, Any] = {
    name.removeprefix("op_"): method
    for name, method in vars(Machine).items()
    if name.startswith("op_")
}


def _is_incurious(function: Any) -> bool:
    """Whether a callee is sure to look at no frame, which spares imitating them all."""
    if type(function) is types.BuiltinFunctionType:
        return function not in _PEEKING
    own = type(function) is types.MethodType and isinstance(function.__self__, Tensor)
    return own and str(getattr(function, "__module__", "")).startswith("sampan.")


def _throw(error: BaseException) -> None:
    raise error


def _unbound(frame: Frame, slot: int) -> NameError:
    name = frame.routine.names[slot]
    problem = f"variable {name!r} where it is not associated with a value"
    if name in frame.routine.code.co_freevars:
        return NameError(f"cannot access free {problem} in enclosing scope", name=name)
    return UnboundLocalError(f"cannot access local {problem}")
