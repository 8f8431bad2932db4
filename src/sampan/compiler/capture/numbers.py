"""Arithmetic on symbolic numbers that gives what Python and NumPy give.

A graph has 64-bit ints and none of NumPy's promotion rules. What it would get wrong is left to the
guard where the operands come from outside. Otherwise a run that would overflow fails, and the call
is repeated as Python.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.capture.outside.inputs import WIDE
from sampan.compiler.capture.outside.objects import is_constant
from sampan.compiler.capture.recorder import active
from sampan.runtime import dtypes, numpy_scalars, ops, symbolic
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.numpy_scalars import numpy_type, sample, typed, untyped
from sampan.runtime.symbolic import Sym

_INT64 = 2**63
# No tensor in memory has a longer axis.
_SIZE = 2**47
# A counter that grows by less than this on each turn cannot get from WIDE to 2**63 in weeks.
_SMALL_STEP = 2**16
# Engines compute a power as a float, which holds every int up to this one.
_EXACT_FLOAT = 2**53
_TOO_LARGE = "a Python int is too large for the 64 bits that it has in a graph"


def is_number(value: Any) -> bool:
    """Whether a value is a real Python number or a NumPy scalar, symbolic or not."""
    kind = type(value)
    return kind in (bool, int, float) or kind in numpy_scalars.KINDS or issubclass(kind, Sym)


def is_special(value: Any) -> bool:
    """Whether a value is a NumPy scalar, or an int that no graph can hold."""
    return numpy_type(value) is not None or _is_wide(value)


def _is_wide(value: Any) -> bool:
    if isinstance(value, Sym):
        return value.serial in active().wide
    return type(value) is int and not -_INT64 <= value < _INT64


def by_guard(function: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
    """Let the guard call a pure function of numbers from outside, whose result is then open too.

    Return NotImplemented for other arguments, and for a result that is no number.
    """
    capture, kwargs = active(), kwargs or {}
    given = [*args, *kwargs.values()]
    unknowns = [x for x in given if isinstance(x, Sym)]
    if not unknowns or not all(
        x.hint is not None if isinstance(x, Sym) else is_constant(x) for x in given
    ):
        return NotImplemented
    named = {name: _present(x) for name, x in kwargs.items()}
    result = _quietly(function, *map(_present, args), **named)
    if not is_number(result):
        return NotImplemented
    constant = capture.guards.constant
    parts = [constant(function), *map(_spelled, args)]
    parts += [f"**{{{name!r}: {_spelled(x)}}}" for name, x in kwargs.items()]
    names = ", ".join(map(capture.describe, unknowns))
    label = f"{getattr(function, '__name__', 'a function')} of {names:.80}"
    capture.outside.history.varying.add((label, None))
    return capture.outside.fetch(result, f"{constant(_quietly)}({', '.join(parts)})", label)


def _quietly(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # The guard also computes what only a path that the call does not take would have.
    return quiet_context().run(function, *args, **kwargs)


def _present(value: Any) -> Any:
    return type(sample(value))(value.hint) if isinstance(value, Sym) else value


def _spelled(value: Any) -> str:
    capture = active()
    if not isinstance(value, Sym):
        return capture.guards.literal(value)
    text, cls = capture.spell(value), numpy_type(value)
    return f"{capture.guards.constant(cls)}({text})" if cls else text


def calculate(name: str, *operands: Any) -> Any:
    """Apply the operator with this name to numbers, of which at least one is symbolic."""
    function = getattr(operator, f"__{name}__")
    if any(map(is_special, operands)):
        if (result := by_guard(function, operands)) is not NotImplemented:
            return result
        if any(map(numpy_type, operands)):
            return _as_numpy(name, function, operands)
    if not active().serves_calls or not all(isinstance(x, int) for x in operands):
        return function(*operands)
    if any(map(_is_wide, operands)):
        if name in ("eq", "ne", "lt", "le", "gt", "ge", "truediv"):
            return function(*(symbolic.build("float", x) for x in operands))
        return function(*map(carried, operands))
    if name in ("lshift", "rshift"):
        return _shifted(name, *operands)
    return _checked(name, function, operands) if name in _BOUNDS else function(*operands)


def _as_numpy(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Compute in Python's numbers, and convert to the type that NumPy's result has."""
    cls = type(_quietly(function, *map(sample, operands)))
    if cls is np.bool_ and name == "invert":
        return typed(symbolic.negate(untyped(operands[0])), cls)
    result, kind = calculate(name, *map(untyped, operands)), numpy_scalars.KINDS[cls]
    if kind is bool:
        result = symbolic.truth(result)
    elif kind is float:
        result = symbolic.build("float", result)
        if cls is not np.float64:
            result = ops.item(ops.scalar(result, dtypes.DTYPES[np.dtype(cls)]))
    elif cls is not np.int64:
        limits = np.iinfo(cls)
        fits = (result >= int(limits.min)) & (result <= min(int(limits.max), WIDE))
        symbolic.require(fits, OverflowError(f"a result does not fit a NumPy {cls.__name__}"))
    return typed(result, cls)


def _shifted(name: str, number: Any, count: Any) -> Any:
    symbolic.require(count >= 0, ValueError("negative shift count"))
    factor = calculate("pow", 2, count) if isinstance(count, Sym) else 2**count
    return calculate("mul" if name == "lshift" else "floordiv", number, factor)


# The largest magnitude of a result, from those of the operands.
_BOUNDS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("add", "sub"), operator.add),
    "mul": operator.mul,
    "floordiv": lambda a, b: a,
    "mod": lambda a, b: min(b, _INT64 - 1),
    "pow": lambda a, b: max(a, 1) ** b if b <= 64 else math.inf,
    **dict.fromkeys(("neg", "abs"), lambda a: a),
    **dict.fromkeys(("and", "or", "xor"), lambda a, b: min(2 * max(a, b), _INT64 - 1)),
    "invert": lambda a: min(a + 1, _INT64 - 1),
}


def _checked(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Apply an operator to ints, so that no graph sees a result that has wrapped."""
    result, bound = function(*operands), _BOUNDS[name](*map(_magnitude, operands))
    if not isinstance(result, Sym) or result.kind is not int:
        return result
    rounds = name == "pow" and result.op == "power" and not symbolic.same(operands[0], 2)
    limit = _EXACT_FLOAT if rounds else WIDE
    if bound > (limit if rounds else _INT64 - 1):
        if result.hint is None:
            _require_below(limit, _estimate(name, function, operands))
        elif not (abs(result.hint) < limit and abs(result) < limit):
            return by_guard(function, operands)
        bound = limit
    return bounded(result, bound) if result.op != "symbol" else result


def _estimate(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Return a float that is about as far from zero as the result, or further."""
    floats = [symbolic.build("float", x) for x in operands]
    if name == "pow":
        return symbolic.build("power", abs(floats[0]), floats[1])
    return function(*floats) if name in ("add", "sub", "mul") else floats[0]


def _require_below(limit: int, estimate: Any) -> None:
    symbolic.require(abs(estimate) < float(limit), OverflowError(_TOO_LARGE))


def _magnitude(number: Any) -> float:
    """Return a bound of the absolute value of an int."""
    if not isinstance(number, Sym):
        return abs(number)  # type: ignore[no-any-return]
    if number.kind is bool:
        return 1
    known = active().magnitudes.get(number.serial)
    if known is None:
        sizes = all(x.low == 0 and x.high == math.inf for x in symbolic.symbols_in(number))
        known = _SIZE if sizes and number.op not in ("int", "round", "floor", "ceil") else _INT64
    return min(known, max(-number.low, number.high))


def bounded(number: Any, bound: float = WIDE) -> Any:
    """Note that the absolute value of a number is at most `bound`, and return the number."""
    if isinstance(number, Sym):
        active().magnitudes.setdefault(number.serial, bound)
    return number


def extreme(largest: bool, a: Any, b: Any) -> Any:
    """Return the larger or the smaller of two Python numbers of one kind."""
    result = (symbolic.maximum if largest else symbolic.minimum)(a, b)
    return bounded(result, max(_magnitude(a), _magnitude(b))) if isinstance(a, int) else result


def carried(number: Any) -> Any:
    """Return the Python number that takes a number through a graph, or fail if none can."""
    capture, number = active(), untyped(number)
    if not capture.serves_calls or not isinstance(number, int):
        return number
    if _is_wide(number):
        capture.fail(OverflowError(_TOO_LARGE))
        return 1
    return number


def is_moderate(number: Any) -> bool:
    """Whether a number is a float, or an int so far from 2**63 that counting cannot get there."""
    number = untyped(number)
    return not isinstance(number, int) or _magnitude(number) <= WIDE + _SMALL_STEP
