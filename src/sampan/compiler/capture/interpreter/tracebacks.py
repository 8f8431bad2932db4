"""Real frames that pose as interpreted ones, for tracebacks, warnings and callees that look up."""

from __future__ import annotations

import functools
import sys
import threading
import types
from collections.abc import Iterable
from typing import Any

from sampan.compiler.capture.interpreter.instructions import Frame
from sampan.compiler.generated import load_function

_OWN_FRAME = (lambda sys: sys._getframe()).__code__
_INTERNAL = (f"{__package__}.", "sampan.compiler.capture.bytecode.", "sampan.compiler.generated")

# A function that poses as a caller, and the values of its variables.
Caller = tuple[types.FunctionType, Iterable[Any]]


class _Pending(threading.local):
    """The parts of the calls to make. A caller has no variable for them, which would show."""

    def __init__(self) -> None:
        self.parts: list[Any] = []


_pending = _Pending()


@functools.cache
def _calling(count: int) -> types.CodeType:
    names, part = ", ".join(f"v{position}" for position in range(count)), "'pending'.parts.pop()"
    source = f"def call({names}): return {part}(*{part}, **{part})\n"
    code = load_function("call", source, {}).__code__
    return code.replace(co_consts=tuple(_pending if x == "pending" else x for x in code.co_consts))


def _posing(template: types.CodeType, code: types.CodeType, line: int) -> types.CodeType:
    return template.replace(
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=max(line, 1),
    )


def caller(frame: Frame, variables: dict[str, Any]) -> Caller:
    """Return a caller with the file, line and globals of a frame, and with these variables."""
    known, key = frame.routine.imitations, (frame.index, *variables)
    if key not in known:
        template = _calling(len(variables)).replace(co_varnames=tuple(variables))
        known[key] = _posing(template, frame.routine.code, frame.instruction.line)
    return types.FunctionType(known[key], frame.globals), variables.values()


def real_caller(frame: types.FrameType) -> Caller:
    """Return a caller with the file, present line and globals of a real frame."""
    code = _posing(_calling(0), frame.f_code, frame.f_lineno or 0)
    return types.FunctionType(code, frame.f_globals), ()


def call_from(callers: Iterable[Caller], function: Any, args: Any, kwargs: Any) -> Any:
    """Make a call as if from these callers, the innermost first."""
    parts = _pending.parts
    depth = len(parts)
    try:
        for imitation, values in callers:
            parts += kwargs, args, function
            function, args, kwargs = imitation, values, {}
        return function(*args, **kwargs)
    finally:
        del parts[depth:]


def through(frame: Frame, traceback: types.TracebackType | None) -> types.TracebackType:
    """Return a traceback with one more entry, for the instruction that `frame` is at."""
    known, line = frame.routine.imitations, frame.instruction.line
    if frame.index not in known:
        known[frame.index] = _posing(_OWN_FRAME, frame.routine.code, line)
    real = types.FunctionType(known[frame.index], frame.globals)(sys)
    return types.TracebackType(traceback, real, -1, line)


def without_interpreter(traceback: types.TracebackType | None) -> types.TracebackType | None:
    """Drop the interpreter's own frames from the start of a traceback."""
    while traceback and _is_internal(traceback.tb_frame):
        traceback = traceback.tb_next
    return traceback


def _is_internal(frame: types.FrameType) -> bool:
    poses = any(constant is _pending for constant in frame.f_code.co_consts)
    return poses or str(frame.f_globals.get("__name__")).startswith(_INTERNAL)
