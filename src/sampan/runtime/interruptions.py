"""What a signal does to Sampan's own work: its exception reaches the caller, and no mode stays on.

Python runs a handler between any two instructions of the main thread, also inside code that takes
an exception for the failure of an attempt, and just before the end of a `with` block.
"""

import contextlib
import functools
import gc
import signal
import threading
import traceback
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from sampan.runtime.context import context

P = ParamSpec("P")
R = TypeVar("R")

_SIGNALS = sorted(signal.valid_signals())


def is_interruption(error: BaseException) -> bool:
    """Whether an exception is Ctrl-C or a signal handler's, and so no failure of what was run."""
    if not isinstance(error, Exception):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in _SIGNALS]
    return any(frame.f_code in handlers or _holds_its_caller(frame) for frame in frames[1:])


def _holds_its_caller(frame: types.FrameType) -> bool:
    """Whether a frame has the arguments of a handler, which may be wrapped or have been removed."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return frame.f_back is not None and any(value is frame.f_back for value in values)


def _set_modes(modes: dict[str, Any]) -> None:
    vars(context).clear()
    vars(context).update(modes)


def _end_blocks(error: BaseException) -> None:
    """End a `contextmanager` that was cut short, which would otherwise set a mode when freed."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals is vars(contextlib):
            block = getattr(frame.f_locals.get("self"), "gen", None)
            if type(block) is types.GeneratorType:
                block.close()


def keeps_modes(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function that raises leave the recorder, the grad mode and the device as they were."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        modes, collects = vars(context).copy(), gc.isenabled()
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            _end_blocks(error)
            _set_modes(modes)
            if collects:
                gc.enable()
            raise

    return call


class _Carried(BaseException):
    """Stands for a handler's exception on its way past each `except Exception`."""


class _Shield:
    """Stands between the signals and their Python handlers."""

    current: "_Shield | None" = None

    def __init__(self) -> None:
        self.modes, self.is_up = vars(context).copy(), True
        self.error: BaseException | None = None
        self.handlers: dict[int, Any] = {}

    def install(self) -> None:
        for number in _SIGNALS:
            handler = signal.getsignal(number)
            if callable(handler) and handler is not signal.default_int_handler:
                self.handlers[number] = handler
                signal.signal(number, self)

    def remove(self) -> None:
        for number, handler in self.handlers.items():
            if signal.getsignal(number) is self:
                signal.signal(number, handler)

    def __call__(self, number: int, frame: types.FrameType | None) -> None:
        if not self.is_up:
            self.handlers[number](number, frame)
            return
        inside = vars(context).copy()
        try:
            # What the handler computes or saves is no part of a graph.
            _set_modes(self.modes)
            self.handlers[number](number, frame)
        except BaseException as error:
            self.error = error
            raise _Carried from None
        finally:
            _set_modes(inside)


def shielded(function: Callable[P, R]) -> Callable[P, R]:
    """Like `keeps_modes`, for code that catches exceptions: a signal handler's gets through it."""

    @keeps_modes
    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        in_main = threading.current_thread() is threading.main_thread()
        if not in_main or (_Shield.current and _Shield.current.is_up):
            return function(*args, **kwargs)
        shield = _Shield()
        try:
            try:
                _Shield.current = shield
                shield.install()
                result = function(*args, **kwargs)
            finally:
                shield.is_up, _Shield.current = False, None
                see_through(shield.remove)
        except BaseException as error:
            if shield.error is None:
                raise
            _end_blocks(error)
        if shield.error is not None:
            raise shield.error
        return result

    return call


def see_through(cleanup: Callable[[], None]) -> None:
    """Call something that can be repeated, and once more if an interruption cuts it short."""
    try:
        cleanup()
    except BaseException:
        cleanup()
        raise
