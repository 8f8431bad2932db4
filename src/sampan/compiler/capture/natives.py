"""Calls of native code under capture: built-in functions, pure libraries and built-in methods."""

import collections
import copy
import functools
import itertools
import math
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture import attributes, operations, polyfills
from sampan.compiler.capture.attributes import get_attribute, special_method
from sampan.compiler.capture.branches import branch
from sampan.compiler.capture.objects import ABSENT, CONTAINERS, is_constant, is_python_class
from sampan.compiler.capture.operations import indexed, iterate, with_certain
from sampan.compiler.capture.places import Contents, pending
from sampan.compiler.capture.recorder import active
from sampan.compiler.capture.uncertain import (
    Either,
    Indexed,
    OpenRange,
    Text,
    Uncertain,
    is_open_list,
)
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import ops, symbolic
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

# Takes the arguments of a call, and gives its result or NotImplemented to leave it to `call_pure`.
HANDLERS: dict[Any, Callable[..., Any]] = {}

# These only store or pass on the objects that they get, and iterate over those that are iterable.
_ITERATING = {list, tuple, set, frozenset, zip, enumerate, reversed, map, filter, sorted, dict, sum}
_ITERATING |= {functools.reduce, collections.deque, collections.OrderedDict, min, max, any, all}
_STORING = {functools.partial, super, slice, isinstance, issubclass, callable, object, property}
_STORING |= {types.SimpleNamespace, types.MethodType, collections.defaultdict, staticmethod}
_CALLING = {map, filter, sorted, functools.reduce, min, max, iter}
_READ_ONLY = {"get", "keys", "values", "items", "copy", "index", "count", "__getitem__", "__len__"}
_READ_ONLY |= {"__contains__", "__iter__", "__reversed__", "__eq__", "__ne__", "__repr__"}


def _handles(*functions: Any) -> Callable[[Callable[..., Any]], Any]:
    def register(handler: Callable[..., Any]) -> Any:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def call_pure(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call native code that has no effects, once all that it could read is guarded."""
    storing = function in _STORING or (
        isinstance(function, type)
        and function not in _ITERATING
        and issubclass(function, (BaseException, tuple))
    )
    if storing:
        return function(*args, **kwargs)
    iterating = function in _ITERATING or getattr(function, "__module__", "") == "itertools"

    def proceed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        prepare = functools.partial(_prepare, function, iterating)
        return function(
            *map(prepare, args), **{name: prepare(value) for name, value in kwargs.items()}
        )

    return with_certain(
        proceed, args, kwargs, depth=2 if iterating and not any(map(is_open_list, args)) else 4
    )


def _prepare(function: Any, iterating: bool, value: Any) -> Any:
    capture = active()
    if isinstance(value, Sym):
        return value if iterating else symbolic.concrete(value)
    if isinstance(value, Iterator) and not special_method(value, "__next__"):
        operations.check_iterator(value)
    calls_back = (
        function in _CALLING or (iterating and function not in _ITERATING) or function is list.sort
    )
    if (
        iterating
        and function is not dict
        and (
            special_method(value, "__iter__")
            or (special_method(value, "__getitem__") and not isinstance(value, CONTAINERS))
        )
    ):
        return list(iterate(value)) if function is reversed else iterate(value)
    if calls_back and callable(value) and not isinstance(value, int):
        return lambda *args: capture.call(value, *args)
    if (
        iterating
        and capture.outside.source_of(value)
        and hasattr(value, "__iter__")
        and not isinstance(value, Tensor)
    ):
        iterate(value)
    capture.outside.read(
        value,
        deep=not iterating
        or function in (sorted, set, frozenset)
        or (function is dict and not isinstance(value, CONTAINERS)),
    )
    return value


def call_method(
    method: Any, name: str, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a method of a built-in class. `method` takes the arguments after the receiver."""
    capture = active()
    source = capture.outside.source_of(receiver)
    if (
        name in _PROTOCOL
        and not kwargs
        and (result := _PROTOCOL[name](receiver, *args)) is not ABSENT
    ):
        return result
    if type(receiver) is str and name == "format":
        return operations.late_text(_format, receiver, args, kwargs)
    if pending(receiver) is not None:
        again = functools.partial(call_method, method, name, receiver, args, kwargs)
        return operations.with_settled(receiver, again)
    if isinstance(receiver, CONTAINERS):
        return _container_method(method, name, receiver, args, kwargs)
    if isinstance(receiver, Iterator):
        operations.check_iterator(receiver)
        if type(receiver) is types.GeneratorType:
            return method(*args, **kwargs)
    elif (
        name == "tofile"
        or name == "dump"
        or (
            source
            and not is_constant(receiver)
            and not isinstance(receiver, np.ndarray)
            and name not in _OBJECT_METHODS
        )
    ):
        reason = f"{type(receiver).__name__}.{name}() is called on an object from outside, with effects that a graph cannot repeat"
        raise capture.refuse("unknown-call", reason, USE_BYTECODE if capture.graph_control else "")
    capture.outside.read(receiver)
    if name in ("__init__", "__new__"):
        return method(*args, **kwargs)
    if name == "join" and len(args) == 1:
        return operations.late_text(method, list(iterate(args[0])))
    return call_pure(method, args, kwargs)


def _format(text: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return text.format(*args, **kwargs)


def _container_method(
    method: Any, name: str, receiver: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    capture = active()
    if name == "extend" and len(args) == 1:
        args = (list(iterate(args[0])),)
    appends = isinstance(receiver, list) and name in ("append", "extend")
    if is_open_list(receiver) and not (
        appends or name == "copy" or (name == "pop" and not args and len(receiver) > 1)
    ):
        receiver[0].refuse()
    if appends and not capture.regions:
        # An outside list that is only appended to needs no guard on what it holds.
        if capture.outside.source_of(receiver):
            capture.touch(Contents(receiver))
    elif name in _READ_ONLY or isinstance(receiver, (tuple, frozenset)):
        capture.outside.read(receiver, deep=name in ("index", "count", "__repr__"))
    else:
        operations.about_to_change(receiver)
    if appends or name == "insert":
        return method(*args, **kwargs)
    if name == "sort":
        kwargs = {key: _prepare(list.sort, False, value) for key, value in kwargs.items()}
    elif (
        name in ("update", "__init__")
        and args
        and special_method(args[0], "__iter__")
        and not hasattr(args[0], "keys")
    ):
        args = (iterate(args[0]),)
    capture.outside.read(args[:1] if name in ("get", "pop", "setdefault") else args)
    return with_certain(lambda first: method(*first, *args[1:], **kwargs), args[:1], depth=2)


def _get(receiver: Any, key: Any, default: Any = None) -> Any:
    if not is_constant(key):
        return ABSENT
    present = active().outside.has_key(receiver, key)
    return branch(present, lambda: active().outside.entry(receiver, key), lambda: default)


def _on_containers(function: Callable[..., Any], *extra: Any) -> Callable[..., Any]:
    return lambda receiver, *args: (
        function(receiver, *args, *extra)
        if isinstance(receiver, CONTAINERS) and not is_open_list(receiver)
        else ABSENT
    )


# Built-in methods that are steps of a protocol. ABSENT leaves the call to the general rule.
_PROTOCOL: dict[str, Callable[..., Any]] = {
    "__getattribute__": attributes.plain_attribute,
    "__setattr__": attributes.set_plain_attribute,
    "__delattr__": lambda receiver, name: attributes.set_plain_attribute(receiver, name, ABSENT),
    "__getitem__": _on_containers(operations.plain_item),
    "__setitem__": _on_containers(operations.set_plain_item),
    "__delitem__": _on_containers(operations.set_plain_item, ABSENT),
    "get": lambda receiver, *args: _get(receiver, *args) if isinstance(receiver, dict) else ABSENT,
}
_OBJECT_METHODS = {"__init__", "__eq__", "__ne__", "__repr__", "__dir__", "__init_subclass__"}

HANDLERS[len] = operations.length
HANDLERS[bool] = lambda value=False: operations.truth(value)
HANDLERS[abs] = functools.partial(operations.unary, "abs")
HANDLERS[setattr] = lambda owner, name, value: attributes.set_attribute(owner, _name(name), value)
HANDLERS[delattr] = lambda owner, name: attributes.set_attribute(owner, _name(name), ABSENT)
HANDLERS[vars] = lambda *owner: (
    get_attribute(owner[0], "__dict__") if owner else active().call(locals)
)
HANDLERS[iter] = lambda value, *end: (
    NotImplemented
    if end
    else value
    if special_method(value, "__next__") and type(value) is not Indexed
    else iterate(value)
)
HANDLERS[str] = lambda *args, **kwargs: (
    operations.late_text(str, *args) if len(args) == 1 and not kwargs else NotImplemented
)
HANDLERS[repr] = functools.partial(operations.late_text, repr)
HANDLERS[format] = functools.partial(operations.late_text, format)
HANDLERS[list] = lambda *args: list(*args) if args and is_open_list(args[0]) else NotImplemented
HANDLERS[operator.getitem] = operations.get_item
HANDLERS[operator.setitem] = operations.set_item
HANDLERS[operator.delitem] = lambda owner, key: operations.set_item(owner, key, ABSENT)
HANDLERS[operator.not_] = lambda value: symbolic.negate(operations.truth(value))
HANDLERS[operator.neg] = functools.partial(operations.unary, "neg")
HANDLERS[copy.copy] = lambda value: (
    value.copy()
    if type(value) is list and not active().outside.source_of(value)
    else NotImplemented
)
for _operator in (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
):
    for _form in (_operator, f"i{_operator}"):
        HANDLERS[getattr(operator, f"__{_form}__")] = functools.partial(operations.binary, _form)
for _form in ("eq", "ne", "lt", "le", "gt", "ge"):
    HANDLERS[getattr(operator, _form)] = functools.partial(operations.binary, _form)
HANDLERS[pow] = lambda *args, **kwargs: (
    operations.binary("pow", *args) if len(args) == 2 else NotImplemented
)


def _name(name: Any) -> Any:
    return name.now() if type(name) is Text else name


@_handles(getattr)
def _getattr(owner: Any, name: Any, default: Any = ABSENT) -> Any:
    if type(owner) is Either or type(name) is Either:
        return with_certain(lambda owner, name: _getattr(owner, name, default), owner, name)
    try:
        return get_attribute(owner, _name(name))
    except AttributeError:
        if default is ABSENT:
            raise
        return default


@_handles(hasattr)
def _hasattr(owner: Any, name: Any) -> Any:
    return with_certain(lambda owner: _getattr(owner, name, _hasattr) is not _hasattr, owner)


def _on_types(function: Callable[..., Any]) -> Callable[..., Any]:
    """Answer a question about a type for the value that a stand-in stands for."""

    def handler(value: Any, *rest: Any, **kwargs: Any) -> Any:
        if type(value) is Either:
            return with_certain(handler, value, *rest)
        sample = {Text: "", OpenRange: range(0)}.get(type(value), value)
        if isinstance(sample, Uncertain):
            sample.refuse()
        active().outside.read(rest)
        return function(sample.kind() if isinstance(sample, Sym) else sample, *rest, **kwargs)

    return handler


HANDLERS.update({function: _on_types(function) for function in (isinstance, type, callable)})


@_handles(functools.update_wrapper)
def _update_wrapper(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
    if active().outside.source_of(wrapper):
        raise active().refuse("side-effect", "a function from outside is changed in place")
    return NotImplemented


@_handles(id)
def _id(value: Any) -> int:
    capture = active()
    if source := capture.outside.source_of(value):
        same = f"{source.name} is {capture.guards.constant(value)}"
        capture.guards.require(same, f"{source.label} is another object")
    return id(value)


@_handles(next)
def _next(iterator: Any, *default: Any) -> Any:
    if type(iterator) is not Indexed and special_method(iterator, "__next__"):
        iterator = iterate(iterator)
    elif isinstance(iterator, Iterator):
        operations.check_iterator(iterator)
    return next(iterator, *default)


def _numeric(function: Callable[..., Any], compute: Callable[..., Any]) -> None:
    """Let a function of numbers take tensors and symbols, and give a symbol."""

    def handler(*args: Any, **kwargs: Any) -> Any:
        if any(type(arg) is Either for arg in args):
            return with_certain(lambda *plain: active().call(function, *plain, **kwargs), *args)
        if len(args) == 1 and (method := special_method(args[0], f"__{function.__name__}__")):
            return active().call(method)
        if kwargs or len(args) != 1 or not isinstance(args[0], (Tensor, Sym)):
            return NotImplemented
        number = args[0]
        if isinstance(number, Tensor) and function is not round:
            number = operations.number_of(number, f"{function.__name__}()")
        return compute(number) if isinstance(number, Sym) else function(number)

    HANDLERS[function] = handler


def _domain(name: str, holds: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def compute(number: Any) -> Any:
        symbolic.require(holds(number), ValueError("math domain error"))
        return symbolic.build(name, number)

    return compute


def _finite(number: Any) -> Any:
    return number.kind is not float or abs(number) < 2.0**63


for _function in (int, round, math.floor, math.ceil):
    _numeric(_function, _domain(_function.__name__, _finite))
for _function in (float, math.sin, math.cos, math.tanh):
    _numeric(_function, functools.partial(symbolic.build, _function.__name__))
_numeric(math.sqrt, _domain("sqrt", lambda number: number >= 0))
_numeric(math.log, _domain("log", lambda number: number > 0))
_numeric(math.exp, _domain("exp", lambda number: number < 709))
_numeric(math.isnan, lambda number: symbolic.negate(number == number))
HANDLERS[divmod] = lambda a, b: (
    divmod(a, b) if isinstance(a, Sym) or isinstance(b, Sym) else NotImplemented
)


@_handles(math.prod, np.prod)
def _product(*args: Any, **kwargs: Any) -> Any:
    sizes = len(args) == 1 and not kwargs and isinstance(args[0], (list, tuple))
    if (
        sizes
        and all(isinstance(x, int) for x in args[0])
        and any(isinstance(x, Sym) for x in args[0])
    ):
        active().outside.read(args)
        return math.prod(args[0])
    return NotImplemented


def _is_simple(items: Any) -> bool:
    """Whether native code can go through an iterable without needing a value of the graph."""
    active().outside.read(items)
    return not active().graph_control or (
        isinstance(items, (*CONTAINERS, range)) and is_constant(tuple(items))
    )


def _with_polyfill(function: Any, polyfill: Callable[..., Any]) -> None:
    def handler(items: Any, /, *rest: Any, **kwargs: Any) -> Any:
        return (
            NotImplemented if _is_simple(items) else active().call(polyfill, items, *rest, **kwargs)
        )

    HANDLERS[function] = handler


_with_polyfill(any, polyfills.some)
_with_polyfill(all, polyfills.every)


@_handles(sum)
def _sum(items: Any, /, *rest: Any, **kwargs: Any) -> Any:
    # Python sums floats more exactly than a loop does, so the native one is used where it can be.
    if not (is_open_list(items) or indexed(items)):
        items = list(iterate(items))
        if not any(
            isinstance(item, Uncertain)
            or (is_python_class(type(item)) and not isinstance(item, (Tensor, Sym)))
            for item in items
        ):
            return call_pure(sum, (items, *rest), kwargs)
    return active().call(polyfills.total, items, *rest, **kwargs)


def _extreme(largest: bool, *args: Any, **kwargs: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    active().outside.read(items)
    if (
        isinstance(items, (list, tuple))
        and items
        and not kwargs
        and all(isinstance(x, (int, float)) for x in items)
    ):
        if len({symbolic.kind_of(item) for item in items}) == 1 and not isinstance(items[0], bool):
            return functools.reduce(symbolic.maximum if largest else symbolic.minimum, items)
    if (_is_simple(items) and "key" not in kwargs) or not active().graph_control:
        return NotImplemented
    return active().call(polyfills.extreme, largest, items, **kwargs)


HANDLERS[max], HANDLERS[min] = functools.partial(_extreme, True), functools.partial(_extreme, False)


@_handles(range)
def _range(*args: Any) -> Any:
    if any(type(arg) is Either for arg in args):
        return with_certain(_range, *args)
    if (
        not active().graph_control
        or not 1 <= len(args) <= 3
        or not any(isinstance(arg, (Tensor, Sym)) for arg in args)
    ):
        return NotImplemented
    active().tensor_tests += 1
    bounds = [
        ops.as_int(symbolic.build("int", ops.item(x)) if isinstance(x, Tensor) else x) for x in args
    ]
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if isinstance(start, Sym) or isinstance(stop, Sym):
        return OpenRange(start, stop, range(0, 0, step).step)
    return range(start, stop, step)


def _positions(items: Any) -> Indexed | None:
    if not active().graph_control:
        return None
    if (
        isinstance(items, (list, tuple))
        and type(items).__module__ == "builtins"
        and not is_open_list(items)
    ):
        return None
    return indexed(items)


@_handles(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    items = _positions(iterable)
    if items is None:
        return (
            NotImplemented
            if type(start) is int
            else zip(Indexed(None, lambda n: start + n), iterate(iterable))
        )
    return Indexed(items.length, lambda position: (start + position, items.at(position)))


@_handles(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    columns: list[Any] = list(map(_positions, iterables))
    if not columns or None in columns:
        return NotImplemented
    lengths = [column.length for column in columns if column.length is not None]
    for other in lengths[1:] if strict else ():
        symbolic.require(other == lengths[0], ValueError("zip() arguments differ in length"))
    shortest = functools.reduce(symbolic.minimum, lengths) if lengths else None
    return Indexed(shortest, lambda position: tuple([column.at(position) for column in columns]))


@_handles(reversed)
def _reversed(sequence: Any) -> Any:
    if method := special_method(sequence, "__reversed__"):
        return active().call(method)
    items = None if type(sequence) is Indexed else _positions(sequence)
    return (
        Indexed(items.length, lambda n: items.at(items.length - 1 - n)) if items else NotImplemented
    )


@_handles(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    integers = isinstance(start, int) and isinstance(step, int) and active().graph_control
    return Indexed(None, lambda position: start + position * step) if integers else NotImplemented
