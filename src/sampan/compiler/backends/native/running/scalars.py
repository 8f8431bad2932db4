"""The machine's arithmetic on sizes and other Python numbers. A register holds a float's bits.

Where Python would raise, or an int would pass 64 bits, the run fails, and Python decides.
"""

import operator
from collections.abc import Callable
from typing import Any

from sampan.compiler.backends.native.code.loops import BOOL, F32, F64, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.arithmetic import floor_divmod, is_finite

Rule = Callable[[Kernel, Expr, Expr], Any]


def _checked(op: str) -> Rule:
    def compute(k: Kernel, a: Expr, b: Expr) -> Expr:
        k.fail_if(k.overflows(op, a, b))
        return k.apply(op, a, b)

    return compute


def _dividing(part: int) -> Rule:
    def compute(k: Kernel, a: Expr, b: Expr) -> Expr:
        smallest = a.equals(-(2**63)) if a.type == I64 else k.literal(False, BOOL)
        k.fail_if(b.equals(0) | smallest)
        return floor_divmod(k, a, b)[part]

    return compute


def _integer_power(k: Kernel, base: Expr, exponent: Expr) -> Expr:
    k.fail_if(exponent < 0)
    # Past 64 turns only 0, 1 and -1 fit, and for those just the parity counts.
    turns, result = (exponent > 64).where(64 + (exponent & 1), exponent), k.variable(1)
    with k.loop(0, turns):
        result.value = _checked("*")(k, result.value, base)
    return result.value


def _finite(function: Callable[..., Expr]) -> Rule:
    def compute(k: Kernel, a: Expr, b: Expr) -> Expr:
        k.fail_if(~is_finite(result := function(k, a, b)))
        return result

    return compute


def _whole(rounding: str) -> Rule:
    def compute(k: Kernel, a: Expr, b: Expr) -> Expr:
        k.fail_if(~(k.function("fabs", a) < 2.0**63))
        return k.function(rounding, a).to(I64)

    return compute


def _quotient(k: Kernel, a: Expr, b: Expr) -> Expr:
    k.fail_if(b.equals(0))
    return a / b  # type: ignore[no-any-return]


def _plain(function: Callable[[Any, Any], Any]) -> Rule:
    return lambda k, a, b: function(a, b)


def _of_one(name: str) -> Rule:
    return _finite(lambda k, a, b: k.function(name, a))


_EITHER: dict[str, Rule] = {
    "floor_divide": _dividing(0),
    "remainder": _dividing(1),
    "minimum": _plain(Expr.at_most),
    "maximum": _plain(Expr.at_least),
    "equal": _plain(Expr.equals),
    "less": _plain(operator.lt),
    "less_equal": _plain(operator.le),
}
# By the names of `scalar_rules.RULES`, for operands that are ints or bools, and for floats.
ON_INTEGERS: dict[str, Rule] = {
    **_EITHER,
    "add": _checked("+"),
    "multiply": _checked("*"),
    "power": _integer_power,
    "broadcast": lambda k, a, b: a.equals(1).where(b, a),
    "abs": lambda k, a, b: _checked("*")(k, a, (a < 0).where(-1, 1)),
    "and": _plain(operator.and_),
    "or": _plain(operator.or_),
    "xor": _plain(operator.xor),
    "not": lambda k, a, b: a.equals(0),
    "int": lambda k, a, b: a,
    "float": lambda k, a, b: a.to(F64),
}
ON_FLOATS: dict[str, Rule] = {
    **_EITHER,
    "add": _plain(operator.add),
    "multiply": _plain(operator.mul),
    "divide": _quotient,
    "power": _finite(lambda k, a, b: k.function("pow", a, b)),
    "abs": lambda k, a, b: k.function("fabs", a),
    "int": _whole("trunc"),
    "round": _whole("rint"),
    "floor": _whole("floor"),
    "ceil": _whole("ceil"),
    **{name: _of_one(name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
}

# The dtypes of the elements that the machine itself reads and writes.
ELEMENTS = {
    "bool": BOOL,
    "uint8": Type("u", 8),
    **{f"int{bits}": Type("i", bits) for bits in (8, 16, 32, 64)},
    "float32": F32,
    "float64": F64,
}

# The ops on tensors of one element that are instructions. They round and wrap as kernels do.
_ADDITIVE = {"add": _plain(operator.add), "subtract": _plain(operator.sub)}
_ON_FLOAT_ELEMENTS: dict[str, Rule] = {
    **_ADDITIVE,
    "multiply": _plain(operator.mul),
    "divide": _plain(operator.truediv),
    "sqrt": lambda k, a, b: k.function("sqrt", a),
}
ON_ELEMENTS: dict[str, tuple[Rule, Type]] = {
    f"{name}.{label}": (rule, ELEMENTS[label])
    for label in ("float32", "float64", "int64")
    for name, rule in (_ADDITIVE if label == "int64" else _ON_FLOAT_ELEMENTS).items()
}
