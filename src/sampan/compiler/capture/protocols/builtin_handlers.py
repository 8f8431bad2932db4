"""Built-in functions that a capture carries out itself, since they may meet symbolic values."""

import functools
import itertools
import math
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan.compiler.capture import numbers
from sampan.compiler.capture.control.uncertain import (
    Either,
    Indexed,
    OpenRange,
    Text,
    Uncertain,
    is_open_list,
)
from sampan.compiler.capture.outside.inputs import eagerly
from sampan.compiler.capture.outside.objects import ABSENT, CONTAINERS, is_constant, is_python_class
from sampan.compiler.capture.protocols import operations, polyfills
from sampan.compiler.capture.protocols.attributes import (
    get_attribute,
    set_attribute,
    special_method,
)
from sampan.compiler.capture.protocols.natives import call_pure
from sampan.compiler.capture.protocols.operations import arithmetic, indexed, iterate, with_certain
from sampan.compiler.capture.protocols.operations.items import is_unknown
from sampan.compiler.capture.recorder import active
from sampan.runtime import numpy_scalars, ops, symbolic
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

Handler = Callable[..., Any]
# Each takes the arguments of a call, and gives its result, or NotImplemented for a native call.
HANDLERS: dict[Any, Handler] = {
    len: operations.length,
    bool: lambda value=False: operations.truth(value),
    abs: functools.partial(operations.unary, "abs"),
    repr: functools.partial(operations.late_text, repr),
    format: functools.partial(operations.late_text, format),
    operator.neg: functools.partial(operations.unary, "neg"),
    operator.not_: lambda value: symbolic.negate(operations.truth(value)),
    operator.getitem: operations.get_item,
    operator.setitem: operations.set_item,
    operator.delitem: lambda owner, key: operations.set_item(owner, key, ABSENT),
    **{
        getattr(operator, f"__{name}__"): functools.partial(operations.binary, name)
        for name in (*arithmetic.ARITHMETIC, *arithmetic.IN_PLACE, *arithmetic.COMPARISONS)
    },
}


def _handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


# Attributes and types.


@_handles(getattr)
def _getattr(owner: Any, name: Any, default: Any = ABSENT) -> Any:
    if type(owner) is Either or isinstance(name, Uncertain):
        return with_certain(lambda owner, name: _getattr(owner, name, default), owner, name)
    if default is not ABSENT and isinstance(owner, types.ModuleType) and name not in vars(owner):
        with eagerly():
            # Paddle's modules hide their placeholders from this question alone.
            if not hasattr(owner, name):
                return default
    try:
        return get_attribute(owner, name)
    except AttributeError:
        if default is ABSENT:
            raise
        return default


@_handles(hasattr)
def _hasattr(owner: Any, name: Any) -> Any:
    missing = object()
    return with_certain(lambda owner: _getattr(owner, name, missing) is not missing, owner)


@_handles(setattr, delattr)
def _setattr(owner: Any, name: Any, value: Any = ABSENT) -> None:
    with_certain(lambda name: set_attribute(owner, name, value), name)


@_handles(vars)
def _vars(owner: Any = ABSENT) -> Any:
    return active().call(locals) if owner is ABSENT else get_attribute(owner, "__dict__")


def _about_type(function: Handler, value: Any, *rest: Any) -> Any:
    """Answer a question about a type for the value that a stand-in stands for."""
    if type(value) is Either:
        return with_certain(functools.partial(_about_type, function), value, *rest)
    sample = {Text: "", OpenRange: range(0)}.get(type(value), numpy_scalars.sample(value))
    if isinstance(sample, Uncertain):
        sample.refuse()
    active().outside.read(rest)
    return function(sample, *rest)


HANDLERS |= {asks: functools.partial(_about_type, asks) for asks in (isinstance, type, callable)}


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
        capture.guards.require(same, f"{source.label} is another object", pins=True)
    return id(value)


@_handles(str)
def _str(*args: Any, **kwargs: Any) -> Any:
    return operations.late_text(str, *args) if len(args) == 1 and not kwargs else NotImplemented


# Numbers.


def _of_number(function: Any, domain: Handler, *args: Any, **kwargs: Any) -> Any:
    """Apply a function of one number, whose argument must meet `domain`, to a tensor or symbol."""
    if len(args) != 1 or kwargs:
        return NotImplemented
    (number,), name = args, function.__name__
    if type(number) is Either:
        return with_certain(functools.partial(active().call, function), number)
    if method := special_method(number, f"__{name}__"):
        return active().call(method)
    if isinstance(number, Tensor) and function is not round:
        number = arithmetic.number_of(number, f"{name}()")
    elif not isinstance(number, Sym):
        return NotImplemented
    if not isinstance(number, Sym):
        return function(number)
    if numbers.is_special(number := numpy_scalars.untyped(number)):
        return numbers.by_guard(function, [number])
    symbolic.require(domain(number), ValueError(f"a number is outside the domain of {name}()"))
    return _FORMULAS[function](number) if function in _FORMULAS else symbolic.build(name, number)


def _fits_int64(number: Any) -> Any:
    return number.kind is not float or abs(number) < 2.0**63


_FORMULAS: dict[Any, Handler] = {
    math.isnan: lambda number: number != number,
    math.isinf: lambda number: abs(number * 1.0) == math.inf,
    math.isfinite: lambda number: abs(number * 1.0) < math.inf,
    math.fabs: lambda number: abs(number * 1.0),
}
_DOMAINS: dict[Any, Handler] = {
    **dict.fromkeys((int, round, math.floor, math.ceil), _fits_int64),
    **dict.fromkeys((float, math.sin, math.cos, math.tanh, *_FORMULAS), lambda number: True),
    math.sqrt: lambda number: number >= 0,
    math.log: lambda number: number > 0,
    math.exp: lambda number: number < 709,
}
HANDLERS |= {pair[0]: functools.partial(_of_number, *pair) for pair in _DOMAINS.items()}


def _classify(function: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy's `isnan` and its like, of a number that only the graph knows."""
    if len(args) != 1 or kwargs or not is_unknown(args[0]):
        return NotImplemented
    return numpy_scalars.typed(_FORMULAS[function](args[0]), np.bool_)


HANDLERS |= {
    getattr(np, test.__name__): functools.partial(_classify, test)
    for test in (math.isnan, math.isinf, math.isfinite)
}


@_handles(pow)
def _pow(*args: Any, **kwargs: Any) -> Any:
    return operations.binary("pow", *args) if len(args) == 2 and not kwargs else NotImplemented


@_handles(math.pow)
def _float_power(*args: Any) -> Any:
    open_numbers = len(args) == 2 and all(isinstance(x, (int, float)) for x in args)
    if not (open_numbers and any(map(is_unknown, args))):
        return NotImplemented
    base, exponent = map(numpy_scalars.untyped, args)
    return symbolic.build("float", base) ** exponent


@_handles(divmod)
def _divmod(a: Any, b: Any) -> Any:
    if not (isinstance(a, Sym) or isinstance(b, Sym)):
        return NotImplemented
    return operations.binary("floordiv", a, b), operations.binary("mod", a, b)


def _symbolic_kind(items: Any) -> type | None:
    """Return int or float for a list or tuple of such numbers among which is a symbol."""
    if not isinstance(items, (list, tuple)) or not any(isinstance(x, Sym) for x in items):
        return None
    kinds = {type(numpy_scalars.sample(x)) for x in items}
    plain = kinds in ({int}, {float}) and not any(map(numbers.is_special, items))
    return kinds.pop() if plain else None


@_handles(math.prod, np.prod)
def _product(*args: Any, **kwargs: Any) -> Any:
    sizes = len(args) == 1 and not kwargs and _symbolic_kind(args[0]) is int
    multiply = functools.partial(operations.binary, "mul")
    return functools.reduce(multiply, args[0]) if sizes else NotImplemented


# Iterables.


@_handles(iter)
def _iter(value: Any, *end: Any) -> Any:
    if end:
        return NotImplemented
    return value if special_method(value, "__next__") else iterate(value)


@_handles(next)
def _next(iterator: Any, *default: Any) -> Any:
    if method := special_method(iterator, "__next__"):
        try:
            return active().call(method)
        except StopIteration:
            iterator = iter(())
    return next(iterate(iterator) if isinstance(iterator, Iterator) else iterator, *default)


def _sequence(cls: type, *args: Any) -> Any:
    return cls(*args) if args and is_open_list(args[0]) else NotImplemented


HANDLERS |= {cls: functools.partial(_sequence, cls) for cls in (list, tuple)}


def _needs_polyfill(items: Any) -> bool:
    """Whether going through an iterable may need a decision that only the graph can make."""
    active().outside.read(items)
    constant = isinstance(items, (*CONTAINERS, range)) and is_constant(tuple(items))
    return active().graph_control and not constant


def _quantified(polyfill: Handler, items: Any) -> Any:
    return active().call(polyfill, items) if _needs_polyfill(items) else NotImplemented


def _extreme(largest: bool, *args: Any, **kwargs: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    if not kwargs and _symbolic_kind(items):
        return functools.reduce(functools.partial(numbers.extreme, largest), items)
    if type(items) in (list, tuple) and len(items) > 1 and not kwargs:
        active().outside.read(items)
        if (found := numbers.by_guard(max if largest else min, items)) is not NotImplemented:
            return found
    if _needs_polyfill(items) or (active().graph_control and "key" in kwargs):
        return active().call(polyfills.extreme, largest, items, **kwargs)
    return NotImplemented


HANDLERS[any] = functools.partial(_quantified, polyfills.some)
HANDLERS[all] = functools.partial(_quantified, polyfills.every)
HANDLERS[max], HANDLERS[min] = (functools.partial(_extreme, largest) for largest in (True, False))


@_handles(sum)
def _sum(items: Any, /, *rest: Any, **kwargs: Any) -> Any:
    # Python sums floats more exactly than a loop does, so the native one is used where it can be.
    if not indexed(items):
        items = list(iterate(items))
        if not any(is_python_class(type(x)) and not isinstance(x, Tensor) for x in items):
            return call_pure(sum, (items, *rest), kwargs)
    return active().call(polyfills.total, items, *rest, **kwargs)


@_handles(range)
def _range(*args: Any) -> Any:
    if any(type(arg) is Either for arg in args):
        return with_certain(functools.partial(active().call, range), *args)
    dynamic = any(isinstance(arg, (Tensor, Sym)) for arg in args)
    if not (dynamic and active().graph_control and len(args) <= 3):
        return NotImplemented
    bounds = [symbolic.build("int", ops.item(x)) if isinstance(x, Tensor) else x for x in args]
    start, stop, step = map(ops.as_int, (0, *bounds, 1) if len(args) == 1 else (*bounds, 1)[:3])
    if isinstance(start, Sym) or isinstance(stop, Sym):
        return OpenRange(start, stop, range(0, 0, step).step)
    return range(start, stop, step)


def _positions(items: Any) -> Indexed | None:
    return indexed(items) if active().graph_control else None


@_handles(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if items := _positions(iterable):
        return Indexed(
            items.length, lambda position: (_counted(start, position), items.at(position))
        )
    return NotImplemented if type(start) is int else zip(_count(start), iterate(iterable))


@_handles(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    columns: list[Any] = list(map(_positions, iterables))
    if not columns or None in columns or len({*map(id, columns)}) < len(columns):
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
    if not isinstance(sequence, Iterator) and (items := _positions(sequence)):
        return Indexed(items.length, lambda position: items.at(items.length - 1 - position))
    return NotImplemented


@_handles(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Any:
    symbolic_start = active().graph_control or isinstance(start, Sym)
    if symbolic_start and isinstance(start, int) and isinstance(step, int):
        return Indexed(None, lambda position: _counted(start, position, step))
    return NotImplemented


def _counted(start: Any, position: Any, step: Any = 1) -> Any:
    return operations.binary("add", start, operations.binary("mul", position, step))
