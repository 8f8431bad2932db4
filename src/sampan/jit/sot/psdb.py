"""For tests and debugging: forcing graph breaks, and forbidding them."""

import builtins
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeVar

from sampan.compiler.capture.bytecode.capture import BytecodeCapture
from sampan.compiler.capture.bytecode.route import NO_BREAKS, NO_FALLBACKS
from sampan.runtime.context import context

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Both are graph breaks, and need nothing more.
print, breakpoint = builtins.print, builtins.breakpoint


def in_sot() -> bool:
    """Whether the bytecode route is capturing this line."""
    return isinstance(context.recorder, BytecodeCapture)


def breakgraph() -> None:
    """End the graph here. Outside the bytecode route this does nothing."""
    _refuse("forced", "psdb.breakgraph() asks for a break")


def fallback(recursive: bool = False) -> None:
    """Make the compiled function run as plain Python, with all that it calls in either case."""
    _refuse("fallback", "psdb.fallback() asks for plain Python")


def _refuse(kind: str, reason: str) -> None:
    if isinstance(context.recorder, BytecodeCapture):
        raise context.recorder.refuse(kind, reason)


def assert_true(input: bool) -> None:
    """Raise AssertionError unless `input` holds."""
    if not input:
        raise AssertionError("psdb.assert_true got a false value")


def check_no_breakgraph(fn: _Function) -> _Function:
    """Make a break inside `fn`, or inside what it calls, a CaptureError. Return `fn`."""
    NO_BREAKS.add(_code_of(fn))
    return fn


def check_no_fallback(fn: _Function) -> _Function:
    """Make it a CaptureError for the compiled `fn` to go back to plain Python. Return `fn`."""
    NO_FALLBACKS.add(_code_of(fn))
    return fn


def _code_of(fn: Any) -> types.CodeType:
    code = getattr(inspect.unwrap(fn), "__code__", None)
    if code is None:
        raise TypeError(f"psdb checks a Python function or method, but got {fn!r}")
    return code
