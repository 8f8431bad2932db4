"""The value types of the standard library, and the arguments that each may be made from."""

import collections
import pkgutil
import re
import types
from collections.abc import Callable
from typing import Any

from sampan.formats.unpickling.placeholder import attributes_in
from sampan.formats.unpickling.records import Parts

_NUMBER = int, float


def _of(*allowed: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in allowed


def _is_time_part(value: Any) -> bool:
    return type(value) in (bytes, str, int) or type(value).__module__ in ("datetime", "zoneinfo")


def _is_ratio(value: Any) -> bool:
    # An exponent could ask for a number that fills the memory.
    return type(value) is int or bool(type(value) is str and re.fullmatch(r"-?\d+(/\d+)?", value))


def _anything(value: Any) -> bool:
    return True


# These are called, if every argument passes. No argument is a count of memory to take.
_CALLED: dict[str, Callable[[Any], bool]] = {
    **{f"builtins.{name}": _of(*_NUMBER, str) for name in ("int", "float", "complex", "str")},
    **{f"builtins.{name}": _of(bytes, str) for name in ("bytes", "bytearray")},
    **{f"builtins.{name}": _of(list, tuple) for name in ("tuple", "list")},
    **{f"datetime.{name}": _is_time_part for name in ("date", "time", "datetime", "timezone")},
    **{f"pathlib.{name}": _of(str) for name in ("Path", "PurePath", "PosixPath", "PurePosixPath")},
    **{
        f"ipaddress.IPv{version}{kind}": _of(int, str)
        for version in "46"
        for kind in ("Address", "Network", "Interface")
    },
    "builtins.bool": _of(int),
    "builtins.range": _of(int),
    "builtins.slice": _anything,
    "datetime.timedelta": _of(int),
    "decimal.Decimal": _of(str),
    "fractions.Fraction": _is_ratio,
    "pathlib.PureWindowsPath": _of(str),
    "time.struct_time": _of(tuple, dict),
    "array.array": _of(str, list, bytes),
}
# These are made empty and then filled, so they can contain themselves.
_CONTAINERS = {"builtins.dict", "collections.OrderedDict", "collections.Counter"}
_CONTAINERS |= {"collections.defaultdict", "collections.deque"}
# These are nothing but their attributes.
_HOLDERS = {"argparse.Namespace", "types.SimpleNamespace", "collections.ChainMap"}
_HOLDERS |= {"collections.UserDict", "collections.UserList", "collections.UserString"}
SETS = {"builtins.set": set, "builtins.frozenset": frozenset}
_NAMED = {*_CALLED, *_CONTAINERS, *_HOLDERS, *SETS, "builtins.Ellipsis", "builtins.object"}


def named(name: str) -> Any:
    """Return what a name stands for if it is one of these types, and otherwise None."""
    return pkgutil.resolve_name(name.replace(".", ":")) if name in _NAMED else None


def _caller(name: str) -> Callable[[Parts], Any]:
    def call(parts: Parts) -> Any:
        is_bytes = name.startswith("builtins.byte")
        plain_codec = not is_bytes or parts.args[1:] in ((), ("latin-1",))
        if not (plain_codec and all(map(_CALLED[name], parts.args))):
            raise TypeError("unexpected arguments")
        return named(name)(*parts.args)

    return call


def _uuid(parts: Parts) -> Any:
    return pkgutil.resolve_name("uuid:UUID")(int=parts.state["int"])


def _random(parts: Parts) -> Any:
    made = pkgutil.resolve_name("random:Random")(0)
    made.setstate(parts.state)
    return made


def _array(parts: Parts) -> Any:
    rebuild = pkgutil.resolve_name("array:_array_reconstructor")
    return rebuild(named("array.array"), *parts.args[1:])


MAKERS: dict[str, Callable[[Parts], Any]] = {name: _caller(name) for name in _CALLED}
MAKERS |= {
    "_codecs.encode": lambda parts: str.encode(parts.args[0], "latin1"),
    "array._array_reconstructor": _array,
    "random.Random": _random,
    "re._compile": lambda parts: re.compile(parts.args[0], parts.args[1] & ~re.DEBUG),
    "uuid.UUID": _uuid,
}


def zone(key: str) -> Any:
    """Return the time zone of that name."""
    return pkgutil.resolve_name("zoneinfo:ZoneInfo")(key)


def blank(name: str, args: tuple[Any, ...]) -> Any:
    """Return an empty container or holder for `fill`, or None if the name is of neither."""
    if name == "collections.deque":
        return collections.deque(maxlen=args[1] if args[1:] and type(args[1]) is int else None)
    if name == "types.SimpleNamespace":
        return types.SimpleNamespace()
    if name in _HOLDERS:
        return object.__new__(named(name))
    return named(name)() if name in _CONTAINERS else None


def fill(made: Any, parts: Parts) -> None:
    """Give its content to what `blank` made."""
    first: Any = parts.args[0] if parts.args else None
    if isinstance(made, collections.deque):
        made.extend(first if type(first) in (list, tuple) else ())
        made.extend(parts.items)
    elif isinstance(made, dict):
        if isinstance(made, collections.defaultdict):
            made.default_factory = first if isinstance(first, type) else None
        for key, value in [*(first.items() if type(first) is dict else ()), *parts.entries]:
            made[key] = value
    else:
        vars(made).update(attributes_in(parts.state))
