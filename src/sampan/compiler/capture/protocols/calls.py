"""Calls under capture: unwraps a callable and acts on its entry in the call table."""

import functools
import io
import operator
import os
import sys
import types
from typing import Any, NamedTuple, cast

from sampan.compiler.capture.control.branches import fork
from sampan.compiler.capture.control.uncertain import Uncertain, as_run, is_open_list
from sampan.compiler.capture.gradients.backward import GradientCapture
from sampan.compiler.capture.outside.history import History
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.objects import (
    ABSENT,
    CONTAINERS,
    MUTABLE,
    is_constant,
    is_singular,
)
from sampan.compiler.capture.outside.places import CELL, Slot
from sampan.compiler.capture.protocols import natives, table
from sampan.compiler.capture.protocols.attributes import class_lookup, get_attribute, special_method
from sampan.compiler.capture.protocols.builtin_handlers import HANDLERS
from sampan.compiler.capture.protocols.natives import Args, Kwargs
from sampan.compiler.capture.protocols.operations import about_to_change, with_certain
from sampan.compiler.capture.protocols.operations.items import as_operand
from sampan.compiler.capture.protocols.operations.text import snapshot
from sampan.compiler.capture.protocols.table import Kind
from sampan.compiler.capture.recorder import active
from sampan.compiler.graph import Graph
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.runtime import ops, symbolic
from sampan.runtime.context import call_user
from sampan.runtime.dtypes import default_dtype
from sampan.runtime.held_gradient import on_each_path
from sampan.runtime.tensor import Tensor


class Follow(NamedTuple):
    """The answer that a call is one of Python code, for the route to follow."""

    function: types.FunctionType
    args: Args
    kwargs: Kwargs


class Transparent:
    """The base of callables that a capture replaces by their `_callee`."""


class CallingCapture(GradientCapture):
    """A capture that knows how to make any call."""

    def __init__(self, history: History | None = None) -> None:
        super().__init__(history)
        unchanged = f"len({self.guards.constant(table.BREAKS)}) == {len(table.BREAKS)}"
        self.guards.require(unchanged, "more calls are listed as graph breaks")

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = dispatch(function, args, kwargs)
        return self.follow(*result) if type(result) is Follow else result

    def defer(self, function: Any, args: Args, kwargs: Kwargs) -> None:
        """Have a call made after the graph has run."""
        self.effects.append((function, args, tuple(kwargs.items())))


def dispatch(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Make a call and return its result, or return a Follow."""
    capture, kind = active(), type(function)
    if table.is_listed(function):
        name = getattr(function, "__qualname__", kind.__name__)
        raise capture.refuse("listed-break", f"{name} is listed as a graph break")
    if kind is types.MethodType:
        if function.__self__ is os.environ and function.__name__ == "get":
            return _query(os.getenv, args, kwargs)
        if function.__self__ is os.environ and function.__name__ in ("__getitem__", "__contains__"):
            return _query(function, args, kwargs)
        return dispatch(function.__func__, (function.__self__, *args), kwargs)
    if function is call_user:
        return dispatch(args[0], args[1:], kwargs)
    if function is on_each_path:
        if (choice := cast(GradientCapture, capture).undecided_grad(args[0])) is None:
            return dispatch(args[1], (), {})
        return fork(choice, lambda _: capture.call(function, *args))
    if isinstance(function, Uncertain):
        return with_certain(lambda plain: capture.call(plain, *args, **kwargs), function)
    if kind is functools.partial:
        inner, first, named = (
            get_attribute(function, name) for name in ("func", "args", "keywords")
        )
        capture.outside.read((first, named))
        return dispatch(inner, (*first, *args), {**named, **kwargs})
    if isinstance(function, Transparent):
        return dispatch(get_attribute(function, "_callee"), args, kwargs)
    if kind is staticmethod:
        return dispatch(get_attribute(function, "__wrapped__"), args, kwargs)
    if issubclass(kind, Graph):
        return _graph_api(function, args, kwargs)
    if kind is _CACHED:
        return _query(function, args, kwargs)
    if kind in _UNBOUND_METHODS and args:
        return natives.call_method(
            functools.partial(function, args[0]), function.__name__, args[0], args[1:], kwargs
        )
    if kind in _BOUND_METHODS and not is_singular(function):
        if isinstance(function.__self__, io.TextIOBase) and function.__name__ in ("write", "flush"):
            return _effect(function, args, kwargs)
        return natives.call_method(function, function.__name__, function.__self__, args, kwargs)
    if kind is not types.FunctionType and not is_singular(function):
        return _call_object(function, args, kwargs)
    handler = HANDLERS.get(function)
    if handler and (result := handler(*args, **kwargs)) is not NotImplemented:
        return result
    if kind is not types.BuiltinMethodType or not isinstance(function.__self__, type):
        return _by_kind(function, function, args, kwargs)
    # A class method of a built-in class goes by the entry of that class.
    if function.__name__ == "__new__":
        return function(*args, **kwargs)
    return _by_kind(function.__self__, function, args, kwargs)


_CACHED = type(functools.cache(id))
_UNBOUND_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_BOUND_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)


def _by_kind(subject: Any, function: Any, args: Args, kwargs: Kwargs) -> Any:
    kind = table.classify(subject, args, kwargs)
    if kind is Kind.GRAPH:
        return _graph_api(function, args, kwargs)
    if kind is Kind.PYTHON and isinstance(function, type):
        return _construct(function, args, kwargs)
    if kind is Kind.PYTHON and type(function) is types.FunctionType:
        return Follow(function, args, kwargs)
    if kind is Kind.EFFECT:
        return _effect(function, args, kwargs)
    if kind is Kind.QUERY:
        return _query(function, args, kwargs)
    if kind is Kind.BREAK:
        raise _unknown(function)
    if args and table.changes_receiver(function):
        about_to_change(args[0])
    return natives.call_pure(function, args, kwargs)


def _unknown(function: Any) -> Exception:
    capture = active()
    name = getattr(function, "__qualname__", type(function).__name__)
    home = table.home_of(function)
    name = name if home in ("builtins", "None", "") else f"{home.lstrip('_')}.{name}"
    reason = f"{name}() may read or change state that a graph cannot follow"
    hint = USE_BYTECODE if capture.graph_control else "Move the call out of the compiled function."
    return capture.refuse("unknown-call", reason, hint)


def _call_object(function: Any, args: Args, kwargs: Kwargs) -> Any:
    home = type(function).__module__.lstrip("_")
    if home == "operator":
        HANDLERS[id](function)  # What it gets or calls is hidden inside it.
    if type(function) is operator.methodcaller and len(args) == 1:
        maker, given = cast(Any, function).__reduce__()
        name, *rest = maker.args + given if type(maker) is functools.partial else given
        return dispatch(get_attribute(args[0], name), tuple(rest), getattr(maker, "keywords", {}))
    if home in ("operator", "sampan.runtime.sizes"):
        return natives.call_pure(function, args, kwargs)
    if method := special_method(function, "__call__"):
        return dispatch(method, args, kwargs)
    if callable(function):
        raise _unknown(function)
    return function(*args, **kwargs)


def _graph_api(function: Any, args: Args, kwargs: Kwargs) -> Any:
    capture, name = active(), getattr(function, "__name__", "")
    first = args[0] if args else kwargs.get("x")
    if name in table.BREAK_METHODS and isinstance(first, Tensor) and not capture.graph_control:
        given = "gradient" if name == "register_hook" else "data"
        reason = f"{name}() gives a tensor's {given} to Python"
        raise capture.refuse("tensor-data", reason, "Keep the value in a tensor.")
    if name in _ON_OPEN_LISTS and is_open_list(first):
        return _on_open_list(function, first, args[1:], kwargs)
    if name in _GRADIENT_READERS:
        listed = args[0] if args else kwargs.get("parameters")
        tensors = listed if isinstance(listed, (list, tuple)) else [listed]
        if (choice := cast(GradientCapture, capture).undecided_grad(tensors)) is not None:
            return fork(choice, lambda _: _graph_api(function, args, kwargs))
    if name in _CONVERTERS and args:
        args = (as_operand(first), *args[1:])
    capture.outside.read((args, kwargs))
    return with_certain(lambda args, kwargs: function(*args, **kwargs), args, kwargs, depth=4)


def _on_open_list(function: Any, items: Any, rest: Args, kwargs: Kwargs) -> Tensor:
    run, name = as_run(items), function.__name__
    symbolic.require(run.count > 0, ValueError(f"{name} of an empty list"))
    if name == "to_tensor":
        # Python's floats are held as float64, but make a tensor of the default dtype.
        untyped = not rest and kwargs.get("dtype") is None
        floats = run.numbers and run.item.dtype.is_floating_point and untyped
        return function(
            run.stacked(), *rest, **kwargs | ({"dtype": default_dtype()} if floats else {})
        )
    if name == "add_n":
        return run.stacked().sum(0, dtype=run.item.dtype)
    axis = ops.as_int(rest[0] if rest else kwargs.get("axis", kwargs.get("dim", 0)))
    return run.joined(axis) if name == "concat" else ops.copy(ops.move_axis(run.stacked(), 0, axis))


# The APIs that take their first argument as data alone, so that an array can be a graph input.
_CONVERTERS = {"to_tensor", "to_variable", "as_tensor"}
_GRADIENT_READERS = {"clip_grad_norm_", "clip_grad_value_"}
_ON_OPEN_LISTS = {"add_n", "concat", "stack", "to_tensor"}


def _construct(cls: type, args: Args, kwargs: Kwargs) -> Any:
    capture = active()
    if hook := special_method(cls, "__call__"):
        return dispatch(hook, args, kwargs)
    if class_lookup(cls, "__del__") is not ABSENT:
        reason = f"a {cls.__name__} has a __del__, which must run in its turn"
        raise capture.refuse("side-effect", reason, USE_BYTECODE)
    new = class_lookup(cls, "__new__")
    if isinstance(new, staticmethod):
        instance = capture.call(get_attribute(cls, "__new__"), cls, *args, **kwargs)
    elif new is object.__new__ or issubclass(cls, (*MUTABLE, types.SimpleNamespace)):
        instance = new(cls)
    elif issubclass(cls, BaseException):
        instance = new(cls, *args, **kwargs)
    elif issubclass(cls, (*CONTAINERS, str, int, float)):
        instance = natives.call_pure(functools.partial(new, cls), args, kwargs)
    else:
        raise _unknown(cls)
    if isinstance(instance, cls):
        initializer = class_lookup(type(instance), "__init__")
        if initializer is not object.__init__:
            capture.call(initializer, instance, *args, **kwargs)
        elif new is object.__new__ and (args or kwargs):
            raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def _effect(function: Any, args: Args, kwargs: Kwargs) -> None:
    capture = active()
    if not capture.graph_control:
        reason = f"{function.__name__}() has an effect that must happen in its turn"
        raise capture.refuse("side-effect", reason, "Move it out of the compiled function.")
    file = kwargs.get("file") or (get_attribute(sys, "stdout") if function is print else None)
    named = {**snapshot({**kwargs, "file": None}), "file": file}
    if file is None:
        del named["file"]
    cast(CallingCapture, capture).defer(function, tuple(map(snapshot, args)), named)


def _query(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call something whose answer for constant arguments the guard can ask for again."""
    capture = active()
    if not is_constant((*args, *kwargs.values())):
        raise _unknown(function)
    if type(function) is types.FunctionType:
        HANDLERS[id](function)  # The guard must ask this very closure.
    with eagerly():
        value = function(*args, **kwargs)
    call = "{}(*{}, **{})".format(*map(capture.guards.constant, (function, args, kwargs)))
    return capture.outside.fetch(value, call, f"{function.__name__}{args!r:.60}")


def environment_of(function: types.FunctionType) -> tuple[types.CellType, ...]:
    """Guard the defaults and the closure of a function to follow. Return the cells to use."""
    capture, cells = active(), function.__closure__ or ()
    outside = capture.outside
    outside.namespace(function.__globals__)
    source = outside.source_of(function)
    if source is None:
        return cells
    if not table.is_ours(function):
        outside.guards.require_code(function, source)
    for name in ("__defaults__", "__kwdefaults__"):
        defaults = getattr(function, name)
        if defaults is not None and not table.is_ours(function):
            outside.read(
                outside.fetch(defaults, f"{source.name}.{name}", f"the defaults of {source.label}")
            )
    twins = []
    for position, (name, cell) in enumerate(zip(function.__code__.co_freevars, cells)):
        if name != "__class__" or source.name not in capture.guards.namespace:
            cell = outside.cell(
                cell, f"{source.name}.__closure__[{position}]", f"{name} of {function.__name__}"
            )
            for region in capture.regions:
                region.journal.note(Slot(cell, CELL, name))
        twins.append(cell)
    return tuple(twins)


def global_value(names: dict[str, Any], name: str) -> Any:
    """Return a global or a built-in."""
    outside = active().outside
    value = outside.entry(outside.namespace(names), name)
    if value is ABSENT:
        builtins = names.get("__builtins__", {})
        value = outside.entry(
            outside.namespace(builtins if isinstance(builtins, dict) else vars(builtins)), name
        )
    if value is ABSENT:
        raise NameError(f"name {name!r} is not defined")
    return value
