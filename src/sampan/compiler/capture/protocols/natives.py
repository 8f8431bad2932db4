"""Calls of native code under capture: pure functions, and the methods of built-in classes."""

import collections
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture import numbers
from sampan.compiler.capture.control.branches import branch
from sampan.compiler.capture.control.choices import with_settled
from sampan.compiler.capture.control.uncertain import is_open_list
from sampan.compiler.capture.outside.objects import ABSENT, CONTAINERS, is_constant, is_singular
from sampan.compiler.capture.outside.places import Contents, pending
from sampan.compiler.capture.protocols import attributes, polyfills
from sampan.compiler.capture.protocols.attributes import special_method
from sampan.compiler.capture.protocols.operations import (
    about_to_change,
    binary,
    iterate,
    late_text,
    with_certain,
)
from sampan.compiler.capture.protocols.operations.items import plain_item, set_plain_item
from sampan.compiler.capture.protocols.operations.iteration import check_iterator
from sampan.compiler.capture.recorder import active
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import symbolic
from sampan.runtime.numpy_scalars import NumPyScalar
from sampan.runtime.tensor import Tensor

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# These only keep their arguments.
_STORING = {functools.partial, super, slice, issubclass, object, property, staticmethod}
_STORING |= {types.SimpleNamespace, types.MethodType, collections.defaultdict}
# These go through an iterable and pass its items on, as all of itertools does.
_ITERATING = {list, tuple, zip, enumerate, reversed, collections.deque, sum, any, all}
# These do too, and may call a function that they are given.
_CALLING = {map, filter, functools.reduce, min, max, sorted, iter}
# These look into the items that they get, to hash or order them.
_INSPECTING = {set, frozenset, sorted}
_MAPPINGS = {dict, collections.OrderedDict}

_READ_ONLY = {"get", "keys", "values", "items", "copy", "index", "count", "__getitem__", "__len__"}
_READ_ONLY |= {"__contains__", "__iter__", "__reversed__", "__eq__", "__ne__", "__repr__"}
# What `object` itself offers, which reads no state.
_OBJECT_METHODS = {"__init__", "__eq__", "__ne__", "__repr__", "__dir__", "__init_subclass__"}


class Callback:
    """A callable for native code, whose calls the capture follows."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return active().call(self.function, *args)


def call_pure(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call native code that has no effects, once all that it could read is guarded."""
    if function in _STORING or (isinstance(function, type) and issubclass(function, BaseException)):
        return function(*args, **kwargs)
    calling = function in _CALLING or getattr(function, "__module__", "") == "itertools"
    passes_on = calling or function in _ITERATING or function in _INSPECTING | _MAPPINGS

    fixed = not passes_on and (is_singular(function) or type(function) is types.FunctionType)
    if fixed and (result := numbers.by_guard(function, args, kwargs)) is not NotImplemented:
        return result
    substitutes = getattr(function, "__name__", "") in ("sub", "subn")

    def prepare(value: Any) -> Any:
        if substitutes and callable(value):
            return Callback(value)
        return _as_iterable(function, calling, value) if passes_on else _as_inspected(value)

    def proceed(args: Args, kwargs: Kwargs) -> Any:
        return function(*map(prepare, args), **{key: prepare(x) for key, x in kwargs.items()})

    shallow = passes_on and not any(map(is_open_list, args))
    return with_certain(proceed, args, kwargs, depth=2 if shallow else 4)


def _as_inspected(value: Any) -> Any:
    if isinstance(value, Iterator):
        return iterate(value)
    active().outside.read(value, deep=True)
    return symbolic.concrete(value)


def _as_iterable(function: Any, calling: bool, value: Any) -> Any:
    outside = active().outside
    if function in _MAPPINGS and hasattr(type(value), "keys"):
        outside.read(value, deep=not isinstance(value, CONTAINERS))
        return value
    own_items = special_method(value, "__getitem__") and not isinstance(value, CONTAINERS)
    if own_items or special_method(value, "__iter__"):
        return list(iterate(value)) if function is reversed else iterate(value)
    if calling and callable(value) and not isinstance(value, int):
        return Callback(value)
    if hasattr(type(value), "__iter__") and not isinstance(value, Tensor):
        iterate(value)
    outside.read(value, deep=function in _INSPECTING)
    return value


def call_method(method: Any, name: str, receiver: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call a method of a built-in class. `method` takes the arguments after the receiver."""
    capture = active()
    if type(receiver) is NumPyScalar:
        if name in ("item", "tolist") and not args:
            return receiver.original
        return call_pure(getattr(receiver.cls, name), (receiver, *args), kwargs)
    if name in _ATTRIBUTE_STEPS:
        return _ATTRIBUTE_STEPS[name](receiver, *args)
    if name == "__get__" and type(receiver) is types.FunctionType:
        return method(*args)
    if pending(receiver) is not None:
        return with_settled(receiver, lambda: call_method(method, name, receiver, args, kwargs))
    if isinstance(receiver, CONTAINERS):
        return _container_method(method, name, receiver, args, kwargs)
    if type(receiver) is str and name == "format":
        return late_text(_format, receiver, args, kwargs)
    if type(receiver) is str and name == "join" and len(args) == 1:
        return late_text(method, list(iterate(args[0])))
    if isinstance(receiver, Iterator):
        check_iterator(receiver)
        return method(*args, **kwargs)
    guardable = is_constant(receiver) or isinstance(receiver, np.ndarray) or name in _OBJECT_METHODS
    if name in ("tofile", "dump") or (capture.outside.source_of(receiver) and not guardable):
        reason = f"{type(receiver).__name__}.{name}() has effects that a graph cannot repeat"
        raise capture.refuse("unknown-call", reason, USE_BYTECODE)
    capture.outside.read(receiver)
    return method(*args, **kwargs) if name == "__init__" else call_pure(method, args, kwargs)


def _format(text: str, args: Args, kwargs: Kwargs) -> str:
    return text.format(*args, **kwargs)


def _container_method(method: Any, name: str, receiver: Any, args: Args, kwargs: Kwargs) -> Any:
    capture = active()
    if type(receiver) is list and name == "extend" and len(args) == 1 and is_open_list(args[0]):
        binary("iadd", receiver, args[0])
        return None
    if isinstance(receiver, list) and name in ("append", "extend") and len(args) == 1:
        items = args if name == "append" else list(iterate(args[0]))
        if capture.regions:
            about_to_change(receiver)
        elif capture.outside.source_of(receiver):
            # An outside list that is only appended to needs no guard on what it holds.
            capture.touch(Contents(receiver))
        return list.extend(receiver, items)
    if is_open_list(receiver):
        if name != "copy" and not (name == "pop" and not args and len(receiver) > 1):
            polyfill = _OPEN_LIST_METHODS.get(name) or receiver[0].refuse()
            return capture.call(polyfill, receiver, *args, **kwargs)
    elif name in _ITEM_STEPS:
        return _ITEM_STEPS[name](receiver, *args)
    if isinstance(receiver, dict) and name == "get" and args and is_constant(args[0]):
        return _get(receiver, *args)
    if name in _READ_ONLY or isinstance(receiver, (tuple, frozenset)):
        capture.outside.read(receiver, deep=name in ("index", "count", "__repr__"))
    else:
        about_to_change(receiver)
    if name == "sort" and kwargs.get("key") is not None:
        kwargs = {**kwargs, "key": Callback(kwargs["key"])}
    if name in ("update", "__init__") and args:
        args = (_as_iterable(dict, False, args[0]), *args[1:])
    # A later argument is a default or an item, which is stored or returned but not looked at.
    capture.outside.read(args[:1])
    return with_certain(lambda first: method(*first, *args[1:], **kwargs), args[:1], depth=2)


def _get(mapping: dict[Any, Any], key: Any, default: Any = None) -> Any:
    present = active().outside.has_key(mapping, key)
    return branch(present, lambda: active().outside.entry(mapping, key), lambda: default)


_OPEN_LIST_METHODS = {
    name: getattr(polyfills, name) for name in ("pop", "insert", "reverse", "clear")
}
# Built-in methods that Python code calls, often through `super()`, as one step of a protocol.
_ATTRIBUTE_STEPS: dict[str, Callable[..., Any]] = {
    "__getattribute__": attributes.plain_attribute,
    "__setattr__": attributes.set_plain_attribute,
    "__delattr__": lambda receiver, name: attributes.set_plain_attribute(receiver, name, ABSENT),
}
_ITEM_STEPS: dict[str, Callable[..., Any]] = {
    "__getitem__": plain_item,
    "__setitem__": set_plain_item,
    "__delitem__": set_plain_item,
}
