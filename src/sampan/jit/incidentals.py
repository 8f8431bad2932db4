"""Calls that no model file can make, and that a model may not need: logs, clocks and draws.

Messages are dropped. Clocks and draws are answered, low in one capture and high in a second, and
the two programs are the same unless an answer reaches an output.
"""

import copy
import datetime
import logging
import numbers
import random
import threading
import types
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.objects import is_constant
from sampan.compiler.capture.protocols import table
from sampan.compiler.ir import Program, Value
from sampan.compiler.ir.program import map_scalars
from sampan.runtime import symbolic

# Reading an attribute of any other callable could run the user's code.
ROUTINES = {types.FunctionType, types.MethodType, types.BuiltinFunctionType, type}
ROUTINES |= {type(np.random.RandomState.rand), type(np.random.rand)}
_LOGGERS = (logging.Logger, logging.LoggerAdapter)
_MESSAGES = {"debug", "info", "warning", "warn", "error", "critical", "fatal", "exception", "log"}
_SILENCED = {
    *(f"logging.{name}" for name in _MESSAGES),
    *("builtins.print", "pprint.pprint", "pprint.pp", "time.sleep"),
    *("traceback.print_stack", "traceback.print_exc", "warnings.warn", "warnings.warn_explicit"),
    *("warnings.filterwarnings", "warnings.simplefilter", "warnings.resetwarnings"),
}
_CLOCKS = (datetime.datetime, datetime.date)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_UNREPEATABLE = {"uuid.uuid1", "uuid.uuid4", "posix.getpid", "posix.urandom", "posix.times"}
_UNREPEATABLE |= {"thread.get_ident", "thread.get_native_id", "secrets.token_hex"}
# Messages often say in which thread, or for which request, they were written.
_LABELS = (threading.Thread, uuid.UUID)
_READERS = {"logging.basicConfig", "threading.current_thread", "threading.name", "uuid.hex"}
# The lowest and the highest of so many draws fall on both sides of any usual threshold.
_SAMPLES = 1000


def full_name(function: Any) -> str:
    """Return the module and the name of a function; `_warnings` counts as `warnings`."""
    return f"{table.home_of(function).lstrip('_')}.{getattr(function, '__name__', '')}"


def is_message(function: Any) -> bool:
    """Whether a call only tells people something, or waits."""
    if isinstance(getattr(function, "__self__", None), _LOGGERS):
        return function.__name__ in _MESSAGES
    return full_name(function) in _SILENCED


def is_setting(function: Any) -> bool:
    """Whether a call reads or sets something that is the same in each capture."""
    owner = getattr(function, "__self__", None)
    return isinstance(owner, _LOGGERS) or full_name(function) in _READERS


def varies(function: Any) -> bool:
    """Whether a call reads a clock or draws from a generator that is not Sampan's."""
    owner, name = getattr(function, "__self__", None), full_name(function)
    if any(owner is clock for clock in _CLOCKS):
        return function.__name__ in ("now", "utcnow", "today")
    if isinstance(owner, _GENERATORS) or name.startswith(("time.", "numpy.random.")):
        return True
    return function is random.Random or name in _UNREPEATABLE


def is_plain(value: Any) -> bool:
    """Whether a value exists already, and does not wait for the graph."""
    if isinstance(value, (list, tuple)):
        return all(map(is_plain, value))
    return is_constant(value) or isinstance(value, (np.ndarray, range, *_LABELS))


def answer(function: Callable[..., Any], args: Any, kwargs: Any, high: bool) -> Any:
    """Make a call that `varies`, and move a number to one end of its range."""
    value, owner = function(*args, **kwargs), getattr(function, "__self__", None)
    if not isinstance(value, (numbers.Real, np.bool_, str)):
        return value
    if type(owner) in _GENERATORS:
        # A copy, so that a seeded generator goes on as in eager code.
        draw = getattr(copy.deepcopy(owner), function.__name__)
        samples = [draw(*args, **kwargs) for _ in range(_SAMPLES)]
        return (max if high else min)(samples, key=lambda x: (isinstance(x, str), _rank(x)))
    return value * 2 if high and not isinstance(value, str) else value


def _rank(value: Any) -> Any:
    return value if isinstance(value, (numbers.Real, np.bool_, str)) else 0


def same_program(a: Program, b: Program) -> bool:
    """Whether two captures have the same ops, wiring and constants."""
    return _outline(a) == _outline(b)


def _outline(program: Program) -> list[Any]:
    # Inputs go by name and first use, since a second call has its own among those of the first.
    names = {value: value.name for value in program.inputs}
    numbered: dict[Value, Any] = {}

    def number(value: Value) -> Any:
        return numbered.setdefault(value, (len(numbered), names.get(value)))

    lines: list[Any] = []
    for node in program.nodes:
        # The message of a check is not written, and may well hold the time.
        attrs = {name: _shown(attr) for name, attr in node.attrs.items() if name != "message"}
        lines.append((node.op.name, attrs, [*map(number, node.inputs + node.outputs)]))
    return [*lines, [*map(number, program.outputs)]]


def _shown(attr: Any) -> Any:
    if isinstance(attr, Program):
        return _outline(attr)
    if isinstance(attr, np.ndarray):
        return attr.shape, attr.tobytes()
    return repr(map_scalars(attr, _formula))


def _formula(scalar: Any) -> str:
    return symbolic.source(scalar, lambda unknown: "?")
