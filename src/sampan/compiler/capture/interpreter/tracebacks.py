"""Real frames that pose as interpreted ones, so that tracebacks and warnings cite their lines."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable

from sampan.compiler.capture.interpreter.instructions import Frame

# An imitation takes a frame's file, line and globals, and the code of one of these.
_CALLER = (lambda function, args, kwargs: function(*args, **kwargs)).__code__
_OWN_FRAME = (lambda sys: sys._getframe()).__code__
_INTERNAL = (f"{__package__}.", "sampan.compiler.capture.bytecode.", "sampan.compiler.generated")


def _imitation(template: types.CodeType, frame: Frame) -> types.FunctionType:
    key, known = (template is _CALLER, frame.index), frame.routine.imitations
    if key not in known:
        code = frame.routine.code
        known[key] = template.replace(
            co_filename=code.co_filename,
            co_name=code.co_name,
            co_qualname=code.co_qualname,
            co_firstlineno=max(frame.instruction.line, 1),
        )
    return types.FunctionType(known[key], frame.globals)


def caller(frame: Frame) -> Callable[..., object]:
    """Return a function of (function, args, kwargs) that makes the call as if from `frame`."""
    return _imitation(_CALLER, frame)


def through(frame: Frame, traceback: types.TracebackType | None) -> types.TracebackType:
    """Return a traceback with one more entry, for the instruction that `frame` is at."""
    real = _imitation(_OWN_FRAME, frame)(sys)
    return types.TracebackType(traceback, real, -1, frame.instruction.line)


def without_interpreter(traceback: types.TracebackType | None) -> types.TracebackType | None:
    """Drop the interpreter's own frames from the start of a traceback."""
    while traceback and _is_internal(traceback.tb_frame):
        traceback = traceback.tb_next
    return traceback


def _is_internal(frame: types.FrameType) -> bool:
    code = frame.f_code
    if code.co_code == _CALLER.co_code and code.co_varnames == _CALLER.co_varnames:
        return True
    return str(frame.f_globals.get("__name__")).startswith(_INTERNAL)
