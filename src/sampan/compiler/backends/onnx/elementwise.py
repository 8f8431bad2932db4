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


def _number_in(x: Wire) -> Any:
    return x.array.item() if x.array is not None and x.array.size == 1 else None


# A stock session of ONNX Runtime makes the rewrites that `session` turns off. The next three
# lowerings spell an exported model's arithmetic so that those do not apply.
@lowers("add", "subtract")
def _add_or_subtract(g: Emitter, x: Wire, y: Wire) -> Wire:
    op = _SAME_IN_ONNX[g.node.op.name]
    if g.model.portable and x.dtype in FLOATS:
        if _number_in(y) == 0:
            return g("Sum", x, y if op == "Add" else g("Neg", y))
        if _number_in(x) == 0 and op == "Add":
            return g("Sum", x, y)
    return g(op, *_ranked(g, (x, y)))


def _scaling(g: Emitter, op: str, *inputs: Wire) -> Wire:
    result = g(op, *_ranked(g, inputs))
    if g.model.portable and result.dtype in FLOATS and any(_number_in(x) for x in inputs):
        users = g.model.users.get(g.node.outputs[0], ())
        if any(user.op.name in ("matmul", "transpose", "attention") for user in users):
            return g("Sum", result)
    return result


lowers("multiply")(lambda g, x, y: _scaling(g, "Mul", x, y))


@lowers("divide")
def _divide(g: Emitter, x: Wire, y: Wire) -> Wire:
    if g.model.portable and _number_in(x) == 1:
        inverse, added = g("Reciprocal", y), range(len(x.shape) - len(y.shape))
        return g("Unsqueeze", inverse, list(added)) if added else inverse
    return _scaling(g, "Div", x, y)


for _op in "Erf Softplus Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh".split():  # noqa: SIM905
    lowers(_op.lower(), only=SINGLE)(_direct(_op))


@lowers("log1p")
def _log1p(g: Emitter, x: Wire) -> Wire:
    # Scaling by x / ((1 + x) - 1) makes up for what the sum rounds away.
    total = g("Add", x, 1)
    logarithm = g("Log", total)
    exact = g("Mul", logarithm, g("Div", x, g("Sub", total, 1)))
    return g.select(g("Equal", total, 1), x, g("Where", g("Less", total, 2), exact, logarithm))


@lowers("expm1")
def _expm1(g: Emitter, x: Wire) -> Wire:
    # The same near 0, where exp(x) - 1 cancels.
    power = g("Exp", x)
    plain = g("Sub", power, 1)
    exact = g("Mul", plain, g("Div", x, g("Log", power)))
    return g.select(g("Equal", power, 1), x, g("Where", g("Less", g("Abs", x), 1), exact, plain))


@lowers("atan2", only=SINGLE)
def _atan2(g: Emitter, y: Wire, x: Wire) -> Wire:
    height, width = g("Abs", y), g("Abs", x)
    # Two zeros or two infinities have no ratio.
    angle = g(
        "Atan", g("Where", g("Equal", height, width), g("Sign", height), g("Div", height, width))
    )
    # The reciprocal tells the two zeros apart.
    across, up = (g("Sign", g("Add", z, g("Reciprocal", z))) for z in (x, y))
    return g("Mul", g("Where", g("Less", across, 0), g("Sub", math.pi, angle), angle), up)


def _rounding(op: str) -> Rule:
    return lambda g, x: g(op, x) if x.dtype.is_floating_point else x


for _name, _op in {"floor": "Floor", "ceil": "Ceil", "round": "Round"}.items():
    SCALAR_RULES[_name] = lowers(_name)(_rounding(_op))


def _logic(op: str) -> Rule:
    return lambda g, *inputs: g(op if inputs[0].dtype is dtypes.bool_ else f"Bitwise{op}", *inputs)


@lowers("bitwise_not", widens=False)
def _not(g: Emitter, x: Wire) -> Wire:
    return g.negate(x) if x.dtype is dtypes.bool_ else g("BitwiseNot", x)


SCALAR_RULES["not"] = _not
for _name in ("and", "or", "xor"):
    SCALAR_RULES[_name] = lowers(f"bitwise_{_name}", widens=False)(_logic(_name.title()))


@lowers("not_equal")
def _not_equal(g: Emitter, x: Wire, y: Wire) -> Wire:
    return g.negate(g("Equal", x, y))


@lowers("where", widens=False)
def _where(g: Emitter, condition: Wire, x: Wire, y: Wire) -> Wire:
    return g.select(condition, widen(g, x), widen(g, y))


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
    # A zero has the divisor's sign too.
    return g("Mul", g("Abs", g("Where", short, g("Add", rest, y), rest)), g("Sign", y))


@lowers("floor_divide")
def floor_divide(g: Emitter, x: Wire, y: Wire) -> Wire:
    """Return `x // y` by Python's rule."""
    if x.dtype.is_floating_point:
        rest, short = _truncated_remainder(g, x, y)
        whole = g("Sub", g("Round", g("Div", g("Sub", x, rest), y)), g.cast(short, x.dtype))
        quotient = g("Div", x, y)
        whole = g.select(g("Equal", whole, 0), g("Mul", quotient, 0), whole)
        return g("Where", g("Equal", y, 0), quotient, whole)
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


def _wrapping_power(g: Emitter, x: Wire, y: Wire, exponent: int | None) -> Wire:
    """Square and multiply, bit by bit of the exponent."""
    bits = 8 * y.dtype.itemsize - 1 if exponent is None else max(abs(exponent).bit_length(), 1)
    result, square, rest = g.wire(1, x.dtype), x, g("Abs", y)
    for _ in range(bits):
        result = g("Where", g("Equal", g("Mod", rest, 2), 1), g("Mul", result, square), result)
        square, rest = g("Mul", square, square), g("Div", rest, 2)
    vanishes = g("And", g("Less", y, 0), g("Not", g("Equal", g("Abs", x), 1)))
    return g("Where", vanishes, 0, result)


@lowers("power")
def _power(g: Emitter, x: Wire, y: Wire) -> Wire:
    exponent = y.array.item() if y.array is not None and not y.shape else None
    if exponent in (1, 2, 3):
        return functools.reduce(functools.partial(g, "Mul"), [x] * int(exponent))
    if x.dtype.is_integer and g.model.portable:
        return _wrapping_power(g, x, y, exponent)
    if x.dtype.is_integer:
        return exact_integers(g, g("Pow", *(g.cast(z, dtypes.float64) for z in (x, y))), x.dtype)
    return g("Sqrt", x) if exponent == 0.5 else g("Pow", x, y)


def _two_to_the(g: Emitter, y: Wire) -> Wire:
    """Return the wrapped power, which is 0 from the dtype's width on."""
    exponents = np.arange(8 * y.dtype.itemsize + 1, dtype=y.dtype.numpy)
    return g("Gather", constant(1 << exponents), y)


def _shift_count(g: Emitter, y: Wire) -> Wire:
    # A negative count shifts everything out, as a large one does.
    width = 8 * y.dtype.itemsize
    return g("Where", g("Less", y, 0), width, g("Min", y, width))


lowers("left_shift")(lambda g, x, y: g("Mul", x, _two_to_the(g, _shift_count(g, y))))


@lowers("right_shift")
def _right_shift(g: Emitter, x: Wire, y: Wire) -> Wire:
    # In two steps, since the largest powers of two are not positive.
    count = _shift_count(g, y)
    first = g("Min", count, 8 * y.dtype.itemsize - 2)
    for step in (first, g("Sub", count, first)):
        x = floor_divide(g, x, _two_to_the(g, step))
    return x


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
    # The engine's kernel rounds small results to 0.
    return g("Reciprocal", g("Add", g("Exp", g("Neg", x)), 1))


@lowers("relu")
def _relu(g: Emitter, x: Wire) -> Wire:
    # The engine fails to fuse a Relu of float64 with a Clip.
    return g("Relu", x) if x.dtype in SINGLE else g.select(g("Less", x, 0), 0, x)


@lowers("leaky_relu", only=SINGLE)
def _leaky_relu(g: Emitter, x: Wire, alpha: float) -> Wire:
    return g("LeakyRelu", x, alpha=float(alpha))


@lowers("hardsigmoid", only=SINGLE)
def _hardsigmoid(g: Emitter, x: Wire, alpha: float, beta: float) -> Wire:
    return g("HardSigmoid", x, alpha=float(alpha), beta=float(beta))


lowers("hardswish", only=SINGLE)(lambda g, x: g("HardSwish", x))


@lowers("gelu", only=SINGLE)
def _gelu(g: Emitter, x: Wire, approximate: bool) -> Wire:
    return g("Gelu", x, approximate="tanh" if approximate else "none")


lowers("silu")(lambda g, x: g("Mul", x, _sigmoid(g, x)))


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
    minimum=lambda g, a, b: g.select(g("Less", b, a), b, a),
    maximum=lambda g, a, b: g.select(g("Greater", b, a), b, a),
)
