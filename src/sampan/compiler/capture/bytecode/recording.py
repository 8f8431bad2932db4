"""The interpreter under capture, for a whole function that must not break."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Generator
from typing import Any

from sampan.compiler.capture import calls, operations
from sampan.compiler.capture.bytecode.actions import SEND, Action
from sampan.compiler.capture.bytecode.decoder import Undecodable, decode
from sampan.compiler.capture.bytecode.machine import Frame, Machine, Suspended, base_frame
from sampan.compiler.capture.objects import ABSENT, slot_value
from sampan.compiler.capture.places import CELL
from sampan.compiler.capture.recorder import Capture
from sampan.compiler.errors import CaptureError
from sampan.compiler.generated import load_function
from sampan.runtime.context import context


class Recording(Machine):
    """Runs frames whose loads, calls and operators go through a capture."""

    def __init__(self, capture: Capture, frames: list[Frame]) -> None:
        super().__init__(frames)
        self.capture = capture

    def finish(self) -> Any:
        self.capture.machines.append(self)
        try:
            return super().finish()
        finally:
            self.capture.machines.pop()

    def unwind(self, error: BaseException) -> bool:
        if (
            self.capture.refusal
            or isinstance(error, CaptureError)
            or not isinstance(error, (Exception, GeneratorExit))
        ):
            return False
        while self.frames:
            if self.catch(self.frames[-1], error):
                return True
        return False

    def known(self, value: Any) -> Any:
        return operations.narrowed(value)

    def operands(self, frame: Frame, count: int) -> list[Any]:
        return list(map(self.known, super().operands(frame, count)))

    def perform(self, action: Action, operands: list[Any]) -> Any:
        return action.captured(*operands)

    def _handling(self, function: Any, *args: Any) -> Any:
        return function(*args)

    def _variables(self, frame: Frame) -> dict[str, Any]:
        code = frame.routine.code
        cells = (*code.co_cellvars, *code.co_freevars)
        pairs = zip(frame.routine.names, frame.locals)
        values = {name: slot_value(CELL, x) if name in cells else x for name, x in pairs}
        return {name: value for name, value in values.items() if value is not ABSENT}

    def invoke(self, frame: Frame, function: Any, args: Any, kwargs: Any) -> bool:
        if function is locals:
            frame.stack.append(self._variables(frame))
            return False
        frame.stack.append(
            self.capture.call(function, *operations.iterate(args), **operations.as_mapping(kwargs))
        )
        return False


def new_frame(capture: Capture, function: types.FunctionType, args: Any, kwargs: Any) -> Frame:
    """Return the frame in which a call starts."""
    code = function.__code__
    try:
        routine = decode(code)
    except Undecodable as error:
        reason = f"{function.__qualname__} uses {error}, which the interpreter does not have"
        raise capture.refuse("unsupported-bytecode", reason) from None
    cells = calls.environment_of(function)
    values = _bind(function, args, kwargs)
    empty = [ABSENT] * (len(routine.names) - len(values) - len(cells))
    return Frame(routine, function.__globals__, [*values, *empty, *cells], [])


def _bind(function: types.FunctionType, args: Any, kwargs: Any) -> list[Any]:
    """Return the values of the parameters, in the order of their slots."""
    code = function.__code__
    simple = (
        not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        and not code.co_kwonlyargcount
    )
    if simple and not kwargs and len(args) == code.co_argcount:
        return list(args)
    # CPython binds the arguments itself, errors included, for a function that only returns them.
    flags = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    count = code.co_argcount + code.co_kwonlyargcount + flags.bit_count()
    template = _returning(count)
    binder = template.replace(
        co_argcount=code.co_argcount,
        co_posonlyargcount=code.co_posonlyargcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_flags=template.co_flags | flags,
        co_varnames=code.co_varnames[:count],
        co_qualname=code.co_qualname,
    )
    twin = types.FunctionType(binder, {}, None, function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin(*args, **kwargs)  # type: ignore[no-any-return]


@functools.cache
def _returning(count: int) -> types.CodeType:
    names = ", ".join(f"v{position}" for position in range(count))
    return load_function("bind", f"def bind({names}):\n    return [{names}]\n", {}).__code__


def interpret(capture: Capture, function: types.FunctionType, args: Any, kwargs: Any) -> Any:
    """Follow a call to its end by interpreting it."""
    frame = new_frame(capture, function, args, kwargs)
    machine = Recording(capture, [base_frame(), frame])
    return (
        _generate(machine, frame)
        if function.__code__.co_flags & inspect.CO_GENERATOR
        else machine.finish()
    )


def _generate(machine: Recording, frame: Frame) -> Generator[Any, Any, Any]:
    while True:
        try:
            return machine.finish()
        except Suspended:
            value = frame.stack.pop()
        try:
            frame.stack.append((yield value))
            frame.index += 1
        except BaseException as error:
            if context.recorder is not machine.capture:
                raise
            previous = frame.routine.instructions[max(frame.index - 6, 0) : frame.index]
            if not isinstance(error, GeneratorExit) and any(
                x.op == "spread" and x.argument[0] is SEND for x in previous
            ):
                raise machine.capture.refuse(
                    "generator", "an exception is thrown into `yield from`"
                ) from None
            if not machine.unwind(error):
                raise
