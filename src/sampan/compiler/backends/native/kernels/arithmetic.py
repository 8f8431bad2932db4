"""The elementwise ops: each is one row, from the vectors of its operands to a vector."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.loops import F32, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels import functions, half_floats

ALL, NUMBERS, EXACT, INTEGERS, FLOATS = "biuf", "iuf", "biu", "iu", "f"
# What a call of the C library costs for one element.
_LIBRARY_COST = 600


class Row(NamedTuple):
    """`kinds` are those of the last operand. `cost` counts multiply-adds of a matrix product."""

    kinds: str
    compute: Callable[..., Expr]
    cost: int = 1


def is_finite(x: Expr) -> Expr:
    """Whether a float is neither infinite nor NaN."""
    return x.kernel.function("fabs", x) < math.inf  # type: ignore[no-any-return]


def floor_divmod(k: Kernel, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Return Python's quotient and remainder. The run fails for an integer divisor of 0."""
    a, b = k.alike(a, b)
    if a.type.kind != "f":
        k.fail_if(b.equals(0))
        # The processor traps where the smallest integer is divided by -1.
        negates = b.equals(-1) if a.type.kind == "i" else b.equals(0)
        divisor = (negates | b.equals(0)).where(1, b)
        quotient, rest = negates.where(-a, a // divisor), a % divisor
        wraps = rest.differs(0) & ((rest < 0) ^ (b < 0))
        return wraps.where(quotient - 1, quotient), wraps.where(rest + b, rest)
    rest = k.function("fmod", a, b)
    wraps = rest.differs(0) & ((rest < 0) ^ (b < 0))
    quotient = wraps.where((a - rest) / b - 1, (a - rest) / b)
    whole = k.function("floor", quotient)
    whole = (quotient - whole > 0.5).where(whole + 1, whole)
    whole = quotient.equals(0).where(k.function("copysign", 0, a / b), whole)
    rest = rest.equals(0).where(k.function("copysign", 0, b), wraps.where(rest + b, rest))
    return b.equals(0).where(a / b, whole), rest


def cast(k: Kernel, x: Expr, type: Type) -> Expr:
    """Convert. What NumPy gives for a float that does not fit is the platform's, so it decides."""
    if x.type.kind == "f" and type.kind in INTEGERS:
        top = 2.0 ** (type.bits - (type.kind == "i"))
        fits = (x < top) & (x >= -top if type.kind == "i" else x > -1)
        k.fail_if(~fits)
        x = fits.where(x, 0)
    return x.to(type)


def _plain(kinds: str, function: Callable[..., Any], cost: int = 1) -> Row:
    return Row(kinds, lambda k, *operands: function(*operands), cost)


def _or_logical(function: Callable[..., Any], logical: Callable[..., Any]) -> Row:
    return Row(ALL, lambda k, a, b: (logical if a.type.kind == "b" else function)(a, b))


def _extreme(beats: Callable[[Expr, Expr], Expr]) -> Row:
    def compute(k: Kernel, a: Expr, b: Expr) -> Expr:
        result = beats(a, b).where(a, b)
        return a.differs(a).where(a, result) if a.type.kind == "f" else result

    return Row(ALL, compute, 2)


def _library(name: str, own: Callable[..., Expr] | None = None) -> Row:
    def compute(k: Kernel, *operands: Expr) -> Expr:
        if own is not None and operands[0].type.times(1) == F32:
            return own(k, *operands)
        return k.function(name, *operands)

    return Row(FLOATS, compute, 25 if own else _LIBRARY_COST)


def _rounding(name: str) -> Row:
    return Row(ALL, lambda k, x: k.function(name, x) if x.type.kind == "f" else x)


def _absolute(k: Kernel, x: Expr) -> Expr:
    if x.type.kind == "f":
        return k.function("fabs", x)
    return (x < 0).where(-x, x) if x.type.kind == "i" else x


def _power(k: Kernel, x: Expr, y: Expr) -> Expr:
    if x.type.kind == "f":
        return functions.power(k, x, y) if x.type.bits == 32 else k.function("pow", x, y)
    x, y = k.alike(x, y)
    unsigned = Type("u", y.type.bits)
    result, base = k.variable(1, x.type), k.variable(x)
    left = k.variable(_absolute(k, y).bits_as(unsigned))
    with k.forever():
        with k.when(~k.any(left.value.differs(0))):
            k.leave()
        result.value = (left.value & 1).equals(0).where(result.value, result.value * base.value)
        base.value *= base.value
        left.value >>= 1
    # A negative power truncates, so only 1 and -1 keep a value.
    return ((y < 0) & _absolute(k, x).differs(1)).where(0, result.value)


def _gcd(k: Kernel, x: Expr, y: Expr) -> Expr:
    a, b = (k.variable(_absolute(k, z).bits_as(Type("u", z.type.bits))) for z in k.alike(x, y))
    with k.forever():
        is_done = b.value.equals(0)
        with k.when(~k.any(~is_done)):
            k.leave()
        a.value, b.value = is_done.where(a.value, b.value), a.value % is_done.where(1, b.value)
    return a.value.bits_as(x.type)


def _shift(shift: Callable[[Expr, Any], Expr]) -> Row:
    def compute(k: Kernel, x: Expr, count: Expr) -> Expr:
        fits = count.within(x.type.bits)
        return fits.where(shift(x, fits.where(count, 0)), shift(shift(x, x.type.bits - 1), 1))

    return Row(INTEGERS, compute, 4)


def _sigmoid(k: Kernel, x: Expr) -> Expr:
    return functions.sigmoid(k, x) if x.type.bits == 32 else 1 / (1 + k.function("exp", -x))


def _gelu(k: Kernel, x: Expr) -> Expr:
    if x.type.bits == 32:
        return functions.gelu(k, x)
    return (k.function("erf", x * math.sqrt(0.5)) + 1) * x * 0.5  # type: ignore[no-any-return]


_MAXIMUM, _MINIMUM = _extreme(operator.gt), _extreme(operator.lt)
_FROM_LIBRARY = ("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "nextafter")

ROWS: dict[str, Row] = {
    "add": _or_logical(operator.add, operator.or_),
    "subtract": _plain(NUMBERS, operator.sub),
    "multiply": _or_logical(operator.mul, operator.and_),
    "divide": _plain(FLOATS, operator.truediv, 8),
    "floor_divide": Row(NUMBERS, lambda k, a, b: floor_divmod(k, a, b)[0], 200),
    "remainder": Row(NUMBERS, lambda k, a, b: floor_divmod(k, a, b)[1], 200),
    "power": Row(NUMBERS, _power, _LIBRARY_COST),
    "gcd": Row(INTEGERS, _gcd, _LIBRARY_COST),
    "maximum": _MAXIMUM,
    "minimum": _MINIMUM,
    "clip": Row(ALL, lambda k, x, low, top: _MINIMUM.compute(k, _MAXIMUM.compute(k, x, low), top)),
    "relu": _plain(ALL, lambda x: x.at_least(0)),
    "equal": _plain(ALL, Expr.equals),
    "not_equal": _plain(ALL, Expr.differs),
    "less": _plain(ALL, operator.lt),
    "less_equal": _plain(ALL, operator.le),
    "greater": _plain(ALL, operator.gt),
    "greater_equal": _plain(ALL, operator.ge),
    "bitwise_and": _plain(EXACT, operator.and_),
    "bitwise_or": _plain(EXACT, operator.or_),
    "bitwise_xor": _plain(EXACT, operator.xor),
    "bitwise_not": _plain(EXACT, operator.invert),
    "left_shift": _shift(operator.lshift),
    "right_shift": _shift(operator.rshift),
    "negative": _plain(NUMBERS, operator.neg),
    "abs": Row(ALL, _absolute),
    "sign": _plain(NUMBERS, lambda x: (x > 0).where(1, (x < 0).where(-1, x.equals(0).where(0, x)))),
    "where": _plain(ALL, Expr.where),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "round": _rounding("rint"),
    "sqrt": Row(FLOATS, lambda k, x: k.function("sqrt", x), 10),
    "copysign": Row(FLOATS, lambda k, x, y: k.function("copysign", x, y)),
    "sigmoid": Row(FLOATS, _sigmoid, 25),
    # The form with tanh is decomposed.
    "gelu": Row(FLOATS, _gelu, 25),
    **{name: _library(name, getattr(functions, name)) for name in ("exp", "expm1", "tanh")},
    **{name: _library(name, getattr(functions, name)) for name in ("sin", "cos")},
    **{name: _library(name, getattr(functions, name)) for name in ("log", "log1p", "erf")},
    **{name: _library(name) for name in (*_FROM_LIBRARY, "asinh", "acosh", "atanh")},
}
# These are no ops. "maximum", "minimum" and "clip" become the first two for a constant bound.
INTERNAL = {
    "at_least": _plain(ALL, Expr.at_least),
    "at_most": _plain(ALL, Expr.at_most),
    "second": _plain(ALL, lambda first, second: second),
    **{convert.__name__: Row(NUMBERS, convert, 6) for convert in half_floats.CONVERSIONS},
}
