"""The interpreter under capture, for a whole function that must not break."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Generator
from typing import Any

from sampan.compiler.capture.interpreter.actions import Action
from sampan.compiler.capture.interpreter.decoder import Undecodable, decode
from sampan.compiler.capture.interpreter.instructions import Frame, base_frame
from sampan.compiler.capture.interpreter.machine import Machine, Suspended
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.protocols import calls, operations
from sampan.compiler.capture.recorder import Capture
from sampan.compiler.errors import CaptureError
from sampan.compiler.generated import load_function
from sampan.runtime.context import context

# Exceptions that no symbolic value can have caused.
_ORDINARY = (
    KeyError,
    AttributeError,
    IndexError,
    StopIteration,
    ImportError,
    GeneratorExit,
    NotImplementedError,
)
_PACKED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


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
        if not self._may_handle(error):
            return False
        while self.frames:
            if self.catch(self.frames[-1], error):
                return True
        return False

    def _may_handle(self, error: BaseException) -> bool:
        capture = self.capture
        if capture.refusal or isinstance(error, CaptureError) or capture.outside.source_of(error):
            return False
        if isinstance(error, _ORDINARY):
            return True
        # Where a break is possible, Python itself shows whether eager code raises this too.
        raised = self.frames[-1].instruction.op in ("raise", "reraise")
        return isinstance(error, Exception) and (raised or capture.graph_control)

    def known(self, value: Any) -> Any:
        return operations.narrowed(value)

    def operands(self, frame: Frame, count: int) -> list[Any]:
        return list(map(self.known, super().operands(frame, count)))

    def apply(self, frame: Frame, action: Action, count: int) -> Any:
        return action.captured(*self.operands(frame, count))

    def handling(self, function: Any, *args: Any) -> Any:
        return function(*args)

    def handled_by_caller(self) -> BaseException:
        raise self.capture.refuse("exception", "this raises what a caller is handling")

    def invoke(self, frame: Frame, function: Any, args: Any, kwargs: Any) -> bool:
        args, kwargs = self.unpacked(args, kwargs)
        frame.stack.append(self.capture.call(function, *args, **kwargs))
        return False

    def unpacked(self, args: Any, kwargs: Any) -> tuple[calls.Args, calls.Kwargs]:
        """Return the operands of `*` and `**`, guarding only those that the call did not build."""
        source_of = self.capture.outside.source_of
        if type(args) is not tuple or source_of(args):
            args = tuple(operations.iterate(args))
        if type(kwargs) is not dict or source_of(kwargs):
            kwargs = operations.as_mapping(kwargs)
        return args, {**kwargs}


def new_frame(capture: Capture, function: types.FunctionType, args: Any, kwargs: Any) -> Frame:
    """Return the frame in which a call starts."""
    try:
        routine = decode(function.__code__)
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
    packed = code.co_flags & _PACKED
    if len(args) == code.co_argcount and not (kwargs or packed or code.co_kwonlyargcount):
        return list(args)
    # CPython binds the arguments itself, errors included, for a function that only returns them.
    count = code.co_argcount + code.co_kwonlyargcount + packed.bit_count()
    template = _returning(count)
    binder = template.replace(
        co_argcount=code.co_argcount,
        co_posonlyargcount=code.co_posonlyargcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_flags=template.co_flags | packed,
        co_varnames=code.co_varnames[:count],
        co_qualname=code.co_qualname,
    )
    twin = types.FunctionType(binder, {}, None, function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin(*args, **kwargs)


@functools.cache
def _returning(count: int) -> types.CodeType:
    names = ", ".join(f"v{position}" for position in range(count))
    return load_function("bind", f"def bind({names}):\n    return [{names}]\n", {}).__code__


def interpret(capture: Capture, function: types.FunctionType, args: Any, kwargs: Any) -> Any:
    """Follow a call to its end by interpreting it."""
    return run_call(Recording(capture, [base_frame(), new_frame(capture, function, args, kwargs)]))


def run_call(machine: Recording) -> Any:
    """Return the result of the call that a machine is at the start of: a value or a generator."""
    frame = machine.frames[-1]
    return _generate(machine, frame) if frame.routine.is_generator else machine.finish()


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
            if frame.instruction.argument and machine.capture.graph_control:
                _close_delegate(machine.capture, frame.stack[-1], error)
            elif frame.instruction.argument:
                raise machine.capture.refuse("generator", _THROWN) from None
            if not machine.unwind(error):
                raise


_THROWN = "an exception is thrown into `yield from`"


def _close_delegate(capture: Capture, delegate: Any, error: BaseException) -> None:
    if not isinstance(error, GeneratorExit):
        raise capture.refuse("generator", _THROWN) from None
    if type(delegate) is types.GeneratorType:
        delegate.close()
