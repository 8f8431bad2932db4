"""The operations on symbolic scalars: how each is computed and printed, and its range."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple


class Rule(NamedTuple):
    """How a scalar operation is computed, and how it reads as Python source."""

    compute: Callable[..., Any]
    source: str
    kind: type | None = None  # None: that of the operands


RULES: dict[str, Rule] = {
    "add": Rule(operator.add, "({} + {})"),
    "multiply": Rule(operator.mul, "({} * {})"),
    "divide": Rule(operator.truediv, "({} / {})", float),
    "floor_divide": Rule(operator.floordiv, "({} // {})"),
    "remainder": Rule(operator.mod, "({} % {})"),
    "power": Rule(operator.pow, "({} ** {})"),
    "minimum": Rule(min, "min({}, {})"),
    "maximum": Rule(max, "max({}, {})"),
    "broadcast": Rule(lambda a, b: b if a == 1 else a, "({1} if {0} == 1 else {0})"),
    "abs": Rule(abs, "abs({})"),
    "equal": Rule(operator.eq, "({} == {})", bool),
    "less": Rule(operator.lt, "({} < {})", bool),
    "less_equal": Rule(operator.le, "({} <= {})", bool),
    "and": Rule(operator.and_, "({} & {})"),
    "or": Rule(operator.or_, "({} | {})"),
    "xor": Rule(operator.xor, "({} ^ {})"),
    "not": Rule(operator.not_, "(not {})", bool),
    "select": Rule(lambda test, a, b: a if test else b, "({1} if {0} else {2})"),
    "float": Rule(float, "float({})", float),
    "int": Rule(int, "int({})", int),
    "round": Rule(round, "round({})", int),
    "floor": Rule(math.floor, "math.floor({})", int),
    "ceil": Rule(math.ceil, "math.ceil({})", int),
    **{
        name: Rule(getattr(math, name), f"math.{name}({{}})", float)
        for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")
    },
}

_DIVISIONS = {"divide", "floor_divide", "remainder"}
_PARTIAL = {"power", "int", "round", "floor", "ceil", "sqrt", "exp", "log", "sin", "cos"}


def can_fail(op: str, args: tuple[Any, ...]) -> bool:
    """Whether an operation raises for some values of its symbolic operands."""
    if op in _DIVISIONS:
        return type(args[1]) not in (int, float) or not args[1]
    return op in _PARTIAL


Range = tuple[float, float]
_ANY: Range = (-math.inf, math.inf)


def _product_bounds(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _quotient_bounds(a: Range, b: Range) -> Range:
    if b[0] == b[1] > 0:
        low, high = (x // b[0] if math.isfinite(x) else x for x in a)
        return low, high
    return (0, a[1]) if a[0] >= 0 and b[0] >= 0 else _ANY


# The range of an integer result, from the ranges of the operands.
BOUNDS: dict[str, Callable[..., Range]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "multiply": _product_bounds,
    "floor_divide": _quotient_bounds,
    "remainder": lambda _, b: (0, b[1] - 1) if b[0] >= 0 else _ANY,
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "broadcast": lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    "select": lambda _, a, b: (min(a[0], b[0]), max(a[1], b[1])),
    "abs": lambda _: (0, math.inf),
    "int": lambda a: (0, a[1]) if a[0] >= 0 else _ANY,
}
