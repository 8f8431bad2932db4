"""What instructions compute, each as plain Python and as a capture does it."""

import builtins
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.protocols import attributes, calls, operations
from sampan.compiler.capture.protocols.builtin_handlers import HANDLERS
from sampan.compiler.capture.recorder import active
from sampan.compiler.generated import load_function
from sampan.runtime import symbolic


class Action(NamedTuple):
    """A function of the operands on the stack."""

    plain: Callable[..., Any]
    captured: Callable[..., Any]
    # For an assignment to several targets, none of them starred, their number.
    unpacks: int | None = None


def _everywhere(function: Callable[..., Any]) -> Action:
    return Action(function, function)


def _method(name: str) -> Action:
    """A method of a container that a display or a comprehension is building."""

    def captured(container: Any, *args: Any) -> Any:
        return active().call(getattr(container, name), *args)

    return Action(lambda container, *args: getattr(container, name)(*args), captured)


_SYMBOLS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "@": "matmul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "<<": "lshift",
    ">>": "rshift",
    "&": "and",
    "|": "or",
    "^": "xor",
}
_SYMBOLS |= {f"{symbol}=": f"i{name}" for symbol, name in _SYMBOLS.items()}
_SYMBOLS |= {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

BINARY = {
    symbol: Action(getattr(operator, f"__{name}__"), functools.partial(operations.binary, name))
    for symbol, name in _SYMBOLS.items()
}
BINARY["[]"] = Action(operator.getitem, operations.get_item)
BINARY["is"] = Action(operator.is_, operations.identical)
BINARY["in"] = Action(lambda a, b: a in b, lambda a, b: operations.contains(b, a))
UNARY = {
    name: Action(getattr(operator, name), functools.partial(operations.unary, name))
    for name in ("neg", "pos", "invert")
}

TRUTH = Action(bool, operations.truth)
NOT = Action(operator.not_, lambda value: symbolic.negate(operations.truth(value)))
LENGTH = Action(len, operations.length)
ITERATE = Action(iter, HANDLERS[iter])
NEXT = Action(
    lambda iterator: next(iterator, ABSENT),
    lambda iterator: HANDLERS[next](iterator, ABSENT),
)
GET_ATTRIBUTE = Action(getattr, attributes.get_attribute)
SET_ATTRIBUTE = Action(
    lambda value, owner, name: setattr(owner, name, value),
    lambda value, owner, name: attributes.set_attribute(owner, name, value),
)
DELETE_ATTRIBUTE = Action(delattr, HANDLERS[delattr])
SET_ITEM = Action(
    lambda value, owner, key: operator.setitem(owner, key, value),
    lambda value, owner, key: operations.set_item(owner, key, value),
)
DELETE_ITEM = Action(operator.delitem, HANDLERS[operator.delitem])


def _global(names: dict[str, Any], name: str) -> Any:
    shared = names.get("__builtins__", builtins)
    for scope in (names, shared if isinstance(shared, dict) else vars(shared)):
        if name in scope:
            return scope[name]
    raise NameError(f"name {name!r} is not defined", name=name)


def _delete_global(names: dict[str, Any], name: str) -> None:
    if names.pop(name, ABSENT) is ABSENT:
        raise NameError(f"name {name!r} is not defined", name=name)


GET_GLOBAL = Action(_global, calls.global_value)
SET_GLOBAL = Action(
    lambda value, names, name: names.__setitem__(name, value),
    lambda value, names, name: attributes.set_entry(names, name, value),
)
DELETE_GLOBAL = Action(_delete_global, DELETE_ITEM.captured)

TUPLE = _everywhere(lambda *items: items)
LIST = _everywhere(lambda *items: list(items))
SET = Action(lambda *items: set(items), lambda *items: active().call(set, items))
SLICE = _everywhere(slice)
DICT = _everywhere(lambda *items: dict(zip(items[::2], items[1::2])))
KEYED_DICT = _everywhere(lambda *items: dict(zip(items[-1], items)))
AS_TUPLE = Action(tuple, lambda items: tuple(operations.iterate(items)))
APPEND, EXTEND, ADD, UPDATE, PUT = map(
    _method, ("append", "extend", "add", "update", "__setitem__")
)


def _merge(keywords: dict[str, Any], more: Any) -> None:
    for name, value in {**more}.items():
        if name in keywords:
            raise TypeError(f"got multiple values for keyword argument {name!r}")
        keywords[name] = value


def _captured_merge(keywords: dict[str, Any], more: Any) -> None:
    operations.about_to_change(keywords)
    _merge(keywords, operations.as_mapping(more))


MERGE = Action(_merge, _captured_merge)
UPDATE_DICT = Action(
    lambda target, more: target.update({**more}),
    lambda target, more: UPDATE.captured(target, {**operations.as_mapping(more)}),
)
JOIN = Action(
    operations.concatenate, functools.partial(operations.late_text, operations.concatenate)
)
FORMAT = Action(format, functools.partial(operations.late_text, format))
CONVERT = {
    number: Action(function, functools.partial(operations.late_text, function))
    for number, function in enumerate((str, repr, ascii), 1)
}


@functools.cache
def unpacking(before: int, after: int | None = None) -> Action:
    """Give the targets' values, the last first. With `after`, a starred target takes the rest."""
    names = [f"v{position}" for position in range(before + (0 if after is None else after + 1))]
    targets = [f"*{name}" if position == before else name for position, name in enumerate(names)]
    body = f"[{', '.join(targets)}] = value\n    return [{', '.join(reversed(names))}]"
    unpack = load_function("unpack", f"def unpack(value):\n    {body}\n", {})
    count = before if after is None else None
    return Action(unpack, lambda value: unpack(operations.iterate(value)), count)


def _special(owner: Any, name: str) -> Any:
    cls = type(owner)
    found: Any = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if found is None:
        # Python raises its own error, before it has called anything.
        with owner:
            pass
    return found.__get__(owner, cls) if hasattr(type(found), "__get__") else found


SPECIAL = Action(
    _special, lambda owner, name: attributes.special_method(owner, name) or _special(owner, name)
)


def _import(level: int, names: Any, scope: dict[str, Any], name: str) -> Any:
    return builtins.__import__(name, scope, None, names, level)


def _captured_import(*args: Any) -> Any:
    # Importing again does nothing, so once is the same as on every call.
    with eagerly():
        return _import(*args)


def _import_from(get: Callable[[Any, str], Any], module: Any, name: str) -> Any:
    try:
        return get(module, name)
    except AttributeError:
        if (found := sys.modules.get(f"{module.__name__}.{name}")) is not None:
            return found
    raise ImportError(f"cannot import name {name!r} from {module.__name__!r}", name=module.__name__)


IMPORT = Action(_import, _captured_import)
IMPORT_FROM = Action(
    functools.partial(_import_from, getattr),
    functools.partial(_import_from, attributes.get_attribute),
)


def _with_part(function: types.FunctionType, value: Any, flag: int) -> types.FunctionType:
    """Return a function with the defaults, annotations or closure that CPython's flag names."""
    if flag == 8:
        # The closure always comes first.
        return types.FunctionType(function.__code__, function.__globals__, None, None, value)
    name = {1: "__defaults__", 2: "__kwdefaults__", 4: "__annotations__", 16: "__annotate__"}[flag]
    setattr(function, name, dict(zip(value[::2], value[1::2])) if flag == 4 else value)
    return function


def _function(code: types.CodeType, names: dict[str, Any]) -> types.FunctionType:
    cells = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, names, None, None, cells)


def _captured_with_part(value: Any, function: types.FunctionType, flag: int) -> Any:
    if active().outside.source_of(function):
        raise active().refuse("unknown-call", "a function is being defined")
    active().outside.read(value)
    return _with_part(function, value, flag)


FUNCTION = _everywhere(_function)
FUNCTION_PART = Action(
    lambda value, function, flag: _with_part(function, value, flag), _captured_with_part
)

_SEQUENCE_FLAG, _MAPPING_FLAG, _MATCH_SELF_FLAG = 1 << 5, 1 << 6, 1 << 22
IS_SEQUENCE = _everywhere(lambda value: bool(type(value).__flags__ & _SEQUENCE_FLAG))
IS_MAPPING = _everywhere(lambda value: bool(type(value).__flags__ & _MAPPING_FLAG))


def _plain_call(function: Any, *args: Any) -> Any:
    return function(*args)


def _match_keys(call: Callable[..., Any], subject: Any, keys: tuple[Any, ...]) -> Any:
    values = []
    for key in keys:
        values.append(call(call(getattr, subject, "get"), key, _MISSING))
        if values[-1] is _MISSING:
            return None
    return tuple(values)


def _match_class(call: Callable[..., Any], subject: Any, cls: Any, names: Any, count: int) -> Any:
    if not call(isinstance, subject, cls):
        return None
    positional = call(getattr, cls, "__match_args__", None) if count else ()
    itself = positional is None and cls.__flags__ & _MATCH_SELF_FLAG
    allowed = 1 if itself else len(positional or ())
    if count > allowed:
        patterns = f"{allowed} positional sub-pattern{'' if allowed == 1 else 's'}"
        raise TypeError(f"{cls.__name__}() accepts {patterns} ({count} given)")
    values = [subject] if itself else []
    for name in (*(positional or ())[:count], *names):
        values.append(call(getattr, subject, name, _MISSING))
        if values[-1] is _MISSING:
            return None
    return tuple(values)


_MISSING = object()


def _calling(function: Callable[..., Any]) -> Action:
    """An action that is written once, over a function that makes calls."""
    return Action(
        functools.partial(function, _plain_call),
        lambda *args: function(active().call, *args),
    )


MATCH_KEYS, MATCH_CLASS = _calling(_match_keys), _calling(_match_class)
CATCHES = _calling(lambda call, error, kinds: call(isinstance, error, kinds))
SUPER_ATTRIBUTE = _calling(
    lambda call, make, cls, owner, name: call(getattr, call(make, cls, owner), name)
)
EXIT_WITH = _calling(
    lambda call, error, method: call(method, type(error), error, error.__traceback__)
)


def _exception(call: Callable[..., Any], error: Any, *cause: Any) -> BaseException:
    error, *causes = (
        call(x) if isinstance(x, type) and issubclass(x, BaseException) else x
        for x in (error, *cause)
    )
    if not isinstance(error, BaseException):
        raise TypeError("exceptions must derive from BaseException")
    for one in causes:
        call(setattr, error, "__cause__", one)
    return error


EXCEPTION = _calling(_exception)


def _send(call: Callable[..., Any], receiver: Any, value: Any) -> tuple[Any, bool]:
    try:
        if value is None:
            return call(next, receiver), False
        return call(call(getattr, receiver, "send"), value), False
    except StopIteration as stop:
        return stop.value, True


SEND = _calling(_send)
