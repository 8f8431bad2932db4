"""Lowerings of arithmetic, logic and activations, and of the same on symbolic scalars."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.onnx.emitter import SCALAR_RULES, Emitter, Wire, constant
from sampan.compiler.backends.onnx.table import FLOATS, SINGLE, lowers, widen
from sampan.runtime import dtypes, symbolic

Rule = Callable[..., Wire]


def _direct(op: str) -> Rule:
    return lambda g, *inputs: g(op, *_ranked(g, inputs))


def _ranked(g: Emitter, inputs: Sequence[Wire]) -> Sequence[Wire]:
    """Give a 0-D operand axes where the other's last is 1: the engine would go one by one."""
    shape = max((x.shape for x in inputs), key=len)
    if len(shape) < 2 or not symbolic.same(shape[-1], 1) or symbolic.same(math.prod(shape), 1):
        return inputs
    ones = (1,) * len(shape)
    return [
        x if x.shape else g.reshape(x, ones) if x.array is None else constant(x.array.reshape(ones))
        for x in inputs
    ]


_SAME_IN_ONNX = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "negative": "Neg",
    "abs": "Abs",
    "sign": "Sign",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "sin": "Sin",
    "cos": "Cos",
    "tanh": "Tanh",
}
for _name, _op in _SAME_IN_ONNX.items():
    lowers(_name)(_direct(_op))
    SCALAR_RULES[_name] = _direct(_op)

for _op in "Erf Softplus Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh".split():  # noqa: SIM905
    lowers(_op.lower(), only=SINGLE)(_direct(_op))


@lowers("log1p")
def _log1p(g: Emitter, x: Wire) -> Wire:
    # Scaling by x / ((1 + x) - 1) makes up for what the sum rounds away.
    total = g("Add", x, 1)
    logarithm = g("Log", total)
    exact = g("Mul", logarithm, g("Div", x, g("Sub", total, 1)))
    return g("Where", g("Equal", total, 1), x, g("Where", g("Less", total, 2), exact, logarithm))


@lowers("expm1")
def _expm1(g: Emitter, x: Wire) -> Wire:
    # The same near 0, where exp(x) - 1 cancels.
    power = g("Exp", x)
    plain = g("Sub", power, 1)
    exact = g("Mul", plain, g("Div", x, g("Log", power)))
    return g("Where", g("Equal", power, 1), x, g("Where", g("Less", g("Abs", x), 1), exact, plain))


@lowers("atan2", only=SINGLE)
def _atan2(g: Emitter, y: Wire, x: Wire) -> Wire:
    ratio = g("Div", y, x)
    g.leave_nan_to_numpy(g("Abs", ratio))
    left, below = (g("Less", g("Add", z, g("Reciprocal", z)), 0) for z in (x, y))
    turn = g("Where", below, g.wire(-math.pi, x.dtype), math.pi)
    return g("Add", g("Atan", ratio), g("Where", left, turn, 0))


def _rounding(op: str) -> Rule:
    return lambda g, x: g(op, x) if x.dtype.is_floating_point else x


for _name, _op in {"floor": "Floor", "ceil": "Ceil", "round": "Round"}.items():
    SCALAR_RULES[_name] = lowers(_name)(_rounding(_op))


def _logic(op: str) -> Rule:
    return lambda g, *inputs: g(op if inputs[0].dtype is dtypes.bool_ else f"Bitwise{op}", *inputs)


for _name in ("and", "or", "xor", "not"):
    SCALAR_RULES[_name] = lowers(f"bitwise_{_name}", widens=False)(_logic(_name.title()))


@lowers("not_equal")
def _not_equal(g: Emitter, x: Wire, y: Wire) -> Wire:
    return g("Not", g("Equal", x, y))


@lowers("where", widens=False)
def _where(g: Emitter, condition: Wire, x: Wire, y: Wire) -> Wire:
    return g("Where", condition, widen(g, x), widen(g, y))


@lowers("cast", widens=False)
def _cast(g: Emitter, x: Wire, dtype: dtypes.DType) -> Wire:
    return x


def _is_positive(y: Wire) -> bool:
    return y.array is not None and bool((y.array > 0).all())


def _harmless_divisor(g: Emitter, y: Wire) -> Wire:
    """Fail the run on 0, and put 1 for it and for -1: dividing by either can kill the process."""
    if _is_positive(y):
        return y
    g.fail_if(g("Equal", y, 0))
    return g("Where", g("Or", g("Equal", y, 0), g("Equal", y, -1)), 1, y)


def _truncated_remainder(g: Emitter, x: Wire, y: Wire) -> tuple[Wire, Wire]:
    """Return C's remainder of floats, and where Python's is one `y` further."""
    rest = g("Mod", x, y, fmod=1)
    return rest, g("Less", g("Mul", g("Sign", rest), g("Sign", y)), 0)


@lowers("remainder")
def remainder(g: Emitter, x: Wire, y: Wire) -> Wire:
    """Return `x % y` by Python's rule."""
    if x.dtype.is_integer:
        return g("Mod", x, _harmless_divisor(g, y))
    rest, short = _truncated_remainder(g, x, y)
    return g("Where", short, g("Add", rest, y), rest)


@lowers("floor_divide")
def floor_divide(g: Emitter, x: Wire, y: Wire) -> Wire:
    """Return `x // y` by Python's rule."""
    if x.dtype.is_floating_point:
        rest, short = _truncated_remainder(g, x, y)
        whole = g("Sub", g("Round", g("Div", g("Sub", x, rest), y)), g.cast(short, x.dtype))
        return g("Where", g("Equal", y, 0), g("Div", x, y), whole)
    divisor = _harmless_divisor(g, y)
    whole = g("Div", x, divisor)
    rest = g("Sub", x, g("Mul", whole, divisor))
    if _is_positive(y):
        return g("Sub", whole, g.cast(g("Less", rest, 0), x.dtype))
    short = g("Less", g("Mul", g("Sign", rest), g("Sign", y)), 0)
    return g("Where", g("Equal", y, -1), g("Neg", x), g("Sub", whole, g.cast(short, x.dtype)))


def exact_integers(g: Emitter, result: Wire, dtype: dtypes.DType) -> Wire:
    """Convert float64 results to integers, failing the run where they may have lost digits."""
    limit = min(2**53, np.iinfo(dtype.numpy).max)
    g.fail_if(g("Not", g("Less", g("Abs", result), limit)))
    return g.cast(result, dtype)


@lowers("power")
def _power(g: Emitter, x: Wire, y: Wire) -> Wire:
    exponent = y.array.item() if y.array is not None and not y.shape else None
    if exponent in (1, 2, 3):
        return functools.reduce(functools.partial(g, "Mul"), [x] * int(exponent))
    if x.dtype.is_integer:
        return exact_integers(g, g("Pow", *(g.cast(z, dtypes.float64) for z in (x, y))), x.dtype)
    return g("Sqrt", x) if exponent == 0.5 else g("Pow", x, y)


def _two_to_the(g: Emitter, y: Wire) -> Wire:
    # A count past the table fails the run, as a negative one must.
    g.fail_if(g("Less", y, 0))
    return g("Gather", constant(1 << np.arange(8 * y.dtype.itemsize - 1, dtype=y.dtype.numpy)), y)


lowers("left_shift")(lambda g, x, y: g("Mul", x, _two_to_the(g, y)))
lowers("right_shift")(lambda g, x, y: floor_divide(g, x, _two_to_the(g, y)))


@lowers("clip")
def _clip(g: Emitter, x: Wire, low: Wire, high: Wire) -> Wire:
    limits = low.array, high.array
    if all(z is not None and not z.shape for z in limits) and np.less_equal(*limits):  # type: ignore[arg-type]
        return g("Clip", x, low, high)
    return g("Min", g("Max", x, low), high)


@lowers("hardtanh")
def _hardtanh(g: Emitter, x: Wire, low: float, high: float) -> Wire:
    return _clip(g, x, g.wire(low, x.dtype), g.wire(high, x.dtype))


@lowers("sigmoid")
def _sigmoid(g: Emitter, x: Wire) -> Wire:
    # The engine's kernel rounds small results to 0: fine for a gate, but not for a probability.
    users = g.model.users.get(g.node.outputs[0])
    if g.model.portable or (users and all(user.op.name == "multiply" for user in users)):
        return g("Sigmoid", x)
    return g("Reciprocal", g("Add", g("Exp", g("Neg", x)), 1))


@lowers("relu")
def _relu(g: Emitter, x: Wire) -> Wire:
    return g("Relu", x) if x.dtype in FLOATS else g("Max", x, 0)


@lowers("leaky_relu")
def _leaky_relu(g: Emitter, x: Wire, alpha: float) -> Wire:
    if x.dtype in SINGLE:
        return g("LeakyRelu", x, alpha=float(alpha))
    return g("Where", g("Less", x, 0), g("Mul", x, alpha), x)


@lowers("hardsigmoid")
def _hardsigmoid(g: Emitter, x: Wire, alpha: float, beta: float) -> Wire:
    if x.dtype in SINGLE:
        return g("HardSigmoid", x, alpha=float(alpha), beta=float(beta))
    return g("Clip", g("Add", g("Mul", x, alpha), beta), 0, 1)


@lowers("hardswish")
def _hardswish(g: Emitter, x: Wire) -> Wire:
    return g("HardSwish", x) if x.dtype in SINGLE else g("Mul", x, _hardsigmoid(g, x, 1 / 6, 0.5))


@lowers("gelu", only=SINGLE)
def _gelu(g: Emitter, x: Wire, approximate: bool) -> Wire:
    return g("Gelu", x, approximate="tanh" if approximate else "none")


lowers("elu", only=SINGLE)(lambda g, x, alpha: g("Elu", x, alpha=float(alpha)))
lowers("silu")(lambda g, x: g("Mul", x, g("Sigmoid", x)))


def _whole(rounding: Rule) -> Rule:
    # Python's ints have no limit, and it refuses to round NaN and infinity.
    def convert(g: Emitter, x: Wire) -> Wire:
        return exact_integers(g, rounding(g, x), dtypes.int64) if x.dtype in FLOATS else x

    return convert


def _finite(rule: Rule) -> Rule:
    # Python raises where IEEE arithmetic gives NaN or infinity.
    def compute(g: Emitter, *inputs: Any) -> Wire:
        result = rule(g, *inputs)
        if result.dtype in FLOATS:
            g.fail_if(g("IsNaN", g("Mul", result, 0)))
        return result

    return compute


SCALAR_RULES.update(
    {name: _whole(SCALAR_RULES[name]) for name in ("floor", "ceil", "round")},
    **{name: _finite(SCALAR_RULES[name]) for name in ("sqrt", "exp", "log", "sin", "cos")},
    int=_whole(lambda g, x: x),
    float=lambda g, x: x,
    power=_finite(_power),
    floor_divide=floor_divide,
    remainder=remainder,
    select=lambda g, test, a, b: _where(g, test, a, g.cast(b, a.dtype)),
    broadcast=lambda g, a, b: g("Where", g("Equal", a, 1), b, a),
    # As Python's, these keep the first operand unless the second is beyond it.
    minimum=lambda g, a, b: g("Where", g("Less", b, a), b, a),
    maximum=lambda g, a, b: g("Where", g("Greater", b, a), b, a),
)
