"""The program's own dataclasses, named tuples and enums, rebuilt without calling their code.

Nothing is imported, and names are looked up in dicts, where no `__getattr__` or property runs.
"""

import enum
import inspect
import sys
import types
from typing import Any

from sampan.formats.unpickling.placeholder import attributes_in

_PLAIN = (int, float, complex, bool, str, bytes, type(None))


def _static(owner: Any, name: str) -> Any:
    return inspect.getattr_static(owner, name, None)


def imported(module: str, qualname: str) -> type | None:
    """Return the class of that name, if the program has it and it is of one of these kinds."""
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = _static(found, part)
    if not issubclass(type(found), type):
        return None
    known = is_enum(found) or is_named_tuple(found) or _is_plain_dataclass(found)
    return found if known else None


def is_enum(kind: type) -> bool:
    """Whether a class is an enum."""
    return issubclass(type(kind), enum.EnumType)


def is_named_tuple(kind: type) -> bool:
    """Whether a class is a named tuple."""
    return issubclass(kind, tuple) and type(_static(kind, "_fields")) is tuple and _is_quiet(kind)


def _is_plain_dataclass(kind: type) -> bool:
    return type(_static(kind, "__dataclass_fields__")) is dict and _is_quiet(kind)


def _is_quiet(kind: type) -> bool:
    """Whether merely having an instance, and asking for its type, runs none of its code."""
    lookup = _static(kind, "__getattribute__")
    return _static(kind, "__del__") is None and type(lookup) is types.WrapperDescriptorType


def _same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) in (tuple, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return a is b or (type(a) in _PLAIN and a == b)


def member(kind: Any, value: Any) -> Any:
    """Return the member of an enum that has this value."""
    for candidate in _static(kind, "_member_map_").values():
        if _same(_static(candidate, "_value_"), value):
            return candidate
    if issubclass(kind, enum.Flag) and type(value) is int:
        return vars(enum.Flag)["_missing_"].__func__(kind, value)
    raise ValueError("the enum has no such member")


def member_named(kind: Any, name: str) -> Any:
    """Return the member of an enum that has this name."""
    return _static(kind, "_member_map_")[name]


def named_tuple(kind: Any, items: tuple[Any, ...]) -> Any:
    """Return a named tuple of these items."""
    if len(items) != len(_static(kind, "_fields")):
        raise ValueError("the named tuple has other fields")
    return tuple.__new__(kind, items)


def _fields(kind: type) -> list[str]:
    # Class variables and arguments of `__post_init__` are listed there too.
    fields = _static(kind, "__dataclass_fields__").items()
    return [name for name, field in fields if field._field_type.name == "_FIELD"]


def can_fill(kind: type, state: Any) -> bool:
    """Whether a dataclass has its fields in `state`, so that its `__setstate__` is not needed."""
    restorer = _static(kind, "__setstate__")
    if restorer is None:
        return state is None or type(state) in (dict, tuple)
    if type(state) is list and getattr(restorer, "__module__", "") == "dataclasses":
        return len(state) == len(_fields(kind))
    return attributes_in(state).keys() >= set(_fields(kind))


def fill(made: Any, state: Any) -> None:
    """Set the attributes of a dataclass, past any property or `__setattr__`."""
    kind = type(made)
    pairs = zip(_fields(kind), state) if type(state) is list else attributes_in(state).items()
    for name, value in pairs:
        slot = _static(kind, name)
        if type(slot) is types.MemberDescriptorType:
            slot.__set__(made, value)
        elif kind.__dictoffset__:
            vars(made)[name] = value


def hashes_quietly(value: Any) -> bool:
    """Whether a value can be a key without a `__hash__` or `__eq__` that the program wrote."""
    kind = type(value)
    if kind in _PLAIN:
        return True
    is_dataclass = _static(kind, "__dataclass_fields__") is not None
    if is_dataclass or issubclass(kind, (tuple, enum.Enum)):
        for name in ("__hash__", "__eq__"):
            method = _static(kind, name)
            if type(method) is types.FunctionType and not _is_standard(method):
                return False
    if is_dataclass:
        held = [(_static(value, name), name) for name in _fields(kind)]
        slot = types.MemberDescriptorType
        parts = [getattr(value, name, None) if type(x) is slot else x for x, name in held]
        return all(not isinstance(x, property) and hashes_quietly(x) for x in parts)
    return not issubclass(kind, tuple) or all(map(hashes_quietly, tuple.__iter__(value)))


def _is_standard(method: types.FunctionType) -> bool:
    return method.__module__ == "enum" or method.__code__.co_qualname.startswith("__create_fn__")
