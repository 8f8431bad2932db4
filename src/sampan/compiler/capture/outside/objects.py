"""Python objects as a capture sees them: constants, things known by identity, and structures."""

import collections
import enum
import functools
import logging
import pathlib
import re
import types
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.graph import Graph
from sampan.runtime.context import context
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Op
from sampan.runtime.place import Place
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


class Marker(enum.Enum):
    """Takes the place of a value that is not there."""

    ABSENT = "a missing key or attribute, or an unbound variable"
    DEAD = "a value that nothing can read any more"


ABSENT, DEAD = Marker.ABSENT, Marker.DEAD

CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, types.MappingProxyType)
MUTABLE = (list, dict, set, collections.deque)
_VALUES = (int, float, complex, str, bytes, range, np.generic, np.dtype, pathlib.PurePath, Place)
_SINGULAR = (
    *(type, types.ModuleType, types.CodeType, types.NoneType, types.EllipsisType, enum.Enum),
    *(types.NotImplementedType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.ClassMethodDescriptorType),
    *(types.UnionType, types.GenericAlias, property, staticmethod, classmethod, re.Pattern),
    *(np.ufunc, type(np.sum), np.finfo, np.iinfo, logging.Logger, type(functools.cache(id))),
    *(DType, Op, Graph, type(context)),
)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class Alternatives:
    """One of several values, which a tensor branch chooses between."""

    choice: Any
    options: list[Any]


def presence(value: Any) -> Any:
    """Whether the variable or the entry that holds `value` is set, which a branch may decide."""
    options = value.options if issubclass(type(value), Alternatives) else ()
    absent = [i for i, option in enumerate(options) if option is ABSENT]
    return value.choice != absent[0] if absent else True


def is_python_class(cls: type) -> bool:
    """Whether a class was made by a `class` statement, and so can be changed."""
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_singular(value: Any) -> bool:
    """Whether a value is known by its identity alone, like a class, a module or None."""
    kind = type(value)
    if kind is types.BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, (type, types.ModuleType))
    return issubclass(kind, _SINGULAR) or kind is object or kind.__module__ == "typing"


def is_constant(value: Any) -> bool:
    """Whether a value is immutable through and through."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return all(map(is_constant, value))
    if kind is slice:
        return is_constant((value.start, value.stop, value.step))
    return issubclass(kind, _VALUES) or is_singular(value)


def same_constant(a: Any, b: Any) -> bool:
    """Whether no program could tell `a` from the constant `b`: 1, 1.0 and True all differ."""
    if a is b or type(a) is not type(b) or is_singular(b):
        return a is b
    if type(b) is tuple:
        return len(a) == len(b) and all(map(same_constant, a, b))
    inexact = isinstance(b, (float, complex, slice, np.inexact, frozenset))
    return repr(a) == repr(b) if inexact else bool(a == b)


def instance_dict(value: Any) -> dict[str, Any] | None:
    """Return the dict of an object's attributes, without running its code."""
    if not type(value).__dictoffset__ or isinstance(value, type):
        return None
    return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]


def slots_of(cls: type) -> list[Any]:
    """Return the descriptors of the `__slots__` of a class and its bases."""
    members = [
        item for base in filter(is_python_class, cls.__mro__) for item in vars(base).values()
    ]
    return [member for member in members if type(member) is types.MemberDescriptorType]


def native_base(cls: type) -> Any:
    """Return the built-in class that lays out the instances of `cls`."""
    while is_python_class(cls):
        cls = cls.__base__ or object
    return cls


class Form(NamedTuple):
    """All of a structure but its parts, which are its items and then its attributes."""

    cls: type
    keys: tuple[Any, ...] | int
    attributes: tuple[Any, ...] = ()


_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
_SEQUENCES = (list, tuple, set, frozenset)
_RECORDS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    types.MethodType: ("__func__", "__self__"),
    super: ("__thisclass__", "__self__"),
}


def take_apart(value: Any) -> tuple[Form, list[Any]] | None:
    """Split a container or a plain object into what `put_together` needs, if that is possible."""
    cls = type(value)
    base = native_base(cls)
    if cls in _RECORDS:
        return Form(cls, 0), [getattr(value, name) for name in _RECORDS[cls]]
    keys: tuple[Any, ...] | int
    if base in _MAPPINGS:
        keys, parts = tuple(base.keys(value)), list(base.values(value))
        if not is_constant(keys):
            keys, parts = len(parts), [*base.keys(value), *parts]
        parts += [value.default_factory] if base is collections.defaultdict else []
    elif base in _SEQUENCES:
        parts = list(base.__iter__(value))
        keys = len(parts)
    elif base in (object, types.SimpleNamespace) and not issubclass(cls, (Tensor, Sym)):
        keys, parts = 0, []
    else:
        return None
    attributes: dict[Any, Any] = dict(instance_dict(value) or {})
    for slot in slots_of(cls):
        attributes[slot] = slot_value(slot, value)
    return Form(cls, keys, tuple(attributes)), [*parts, *attributes.values()]


def slot_value(slot: Any, owner: Any) -> Any:
    """Return the content of a slot or cell descriptor, or ABSENT."""
    try:
        return slot.__get__(owner)
    except (AttributeError, ValueError):
        return ABSENT


def put_together(form: Form, parts: list[Any]) -> Any:
    """Make a new object of the given form, without running its class's code."""
    cls, base, keys = form.cls, native_base(form.cls), form.keys
    if cls in _RECORDS:
        return cls(*parts)
    count = len(parts) - len(form.attributes)
    items, value = parts[:count], None
    if base in (tuple, frozenset):
        value = base.__new__(cls, items)
    elif base in _SEQUENCES:
        base.__init__(value := base.__new__(cls), items)
    else:
        value = base.__new__(cls)
        if base is collections.defaultdict:
            value.default_factory = items.pop()
        pairs = zip(items[:keys], items[keys:]) if isinstance(keys, int) else zip(keys, items)
        for key, item in pairs:
            base.__setitem__(value, key, item)
    for name, item in zip(form.attributes, parts[count:]):
        if isinstance(name, str):
            object.__getattribute__(value, "__dict__")[name] = item
        elif item is not ABSENT:
            name.__set__(value, item)
    return value
