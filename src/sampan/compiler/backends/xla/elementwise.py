"""Lowerings of arithmetic, logic and activations, and of the same on symbolic scalars."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from sampan.compiler.backends.xla.table import SCALAR_RULES, Trace, Wire, is_traced, lowers
from sampan.runtime.dtypes import DType
from sampan.runtime.ops.creation import SCALAR

Rule = Callable[..., Wire]


def direct(function: Rule) -> Rule:
    """Make a lowering of a function that cannot fail."""
    return lambda t, *inputs, **attrs: function(*map(jnp.asarray, inputs), **attrs)


def _sealed(function: Rule) -> Rule:
    """Keep XLA from regrouping a result with what reads it, as in `log(exp(x))` or `a / b / c`."""

    def compute(*inputs: Wire) -> Wire:
        result = function(*inputs)
        if result.dtype.kind != "f":
            return result
        # Rounding to the precision that it has costs nothing, and unlike a barrier it fuses.
        limits = jnp.finfo(result.dtype)
        return lax.reduce_precision(result, limits.nexp, limits.nmant)

    return compute


def _summing(function: Rule) -> Rule:
    def compute(t: Trace, *inputs: Wire) -> Wire:
        # XLA drops a zero that it can see, though adding it changes the sign of -0.0.
        zeros = (not is_traced(x) and x.dtype.kind == "f" and not x.any() for x in inputs)
        hidden = (lax.optimization_barrier(x) if zero else x for x, zero in zip(inputs, zeros))
        return direct(_sealed(function))(t, *hidden)

    return compute


# Of two zeros these take the second, as NumPy does.
def _maximum(x: Wire, y: Wire) -> Wire:
    return jnp.where((x > y) | (x != x), x, y)


def _minimum(x: Wire, y: Wire) -> Wire:
    return jnp.where((x < y) | (x != x), x, y)


_SAME_IN_JAX = """
    negative abs floor ceil round where
    equal not_equal less less_equal greater greater_equal copysign
    bitwise_and bitwise_or bitwise_xor bitwise_not
    expm1 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
"""
_FUNCTIONS: dict[str, Rule] = {
    **{name: getattr(jnp, name) for name in _SAME_IN_JAX.split()},
    **{name: _sealed(getattr(jnp, name)) for name in ("multiply", "divide", "exp", "log", "sqrt")},
    "maximum": _maximum,
    "minimum": _minimum,
    "sign": lambda x: jnp.where(x == 0, abs(x), jnp.sign(x)),
    "erf": lax.erf,
    "erfinv": lax.erf_inv,
    "lgamma": special.gammaln,
    "i0e": special.i0e,
    "i1e": special.i1e,
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
    "sigmoid": lambda x: 1 / (1 + jnp.exp(-x)),
    "relu": lambda x: _maximum(np.zeros((), x.dtype), x),
}
for _name, _function in _FUNCTIONS.items():
    lowers(_name)(direct(_function))

lowers("add")(_summing(jnp.add))
lowers("subtract")(_summing(jnp.subtract))
lowers("copy", "item", widens=False)(lambda t, x: x)


@lowers("cast", widens=False)
def _cast(t: Trace, x: Wire, dtype: DType) -> Wire:
    if dtype.is_integer and jnp.issubdtype(x.dtype, jnp.floating):
        # XLA saturates where the processor, and so NumPy, wraps around.
        limits, wide = np.iinfo(dtype.numpy), x.astype(np.result_type(x.dtype, np.float32))
        t.fail_if(~((wide > limits.min - 1.0) & (wide < limits.max + 1.0)))
    if x.dtype == bool and dtype.is_floating_point:
        # XLA would turn a product with a converted mask into a choice, where 0 * NaN is 0.
        return x.astype(np.uint8) & np.uint8(1)
    return x


@lowers("scalar")
def _scalar(t: Trace, value: Any, dtype: DType) -> Wire:
    return _cast(t, value, dtype) if is_traced(value) else SCALAR.kernel(value, dtype)


def _check_divisor(t: Trace, x: Wire, y: Wire) -> None:
    if x.dtype.kind != "f" and x.size:
        t.fail_if(y == 0)


@lowers("floor_divide")
def _floor_divide(t: Trace, x: Wire, y: Wire) -> Wire:
    _check_divisor(t, x, y)
    whole = jnp.floor_divide(x, y)
    if x.dtype.kind != "f":
        return whole
    quotient = jnp.divide(x, y)
    return jnp.where(y == 0, quotient, jnp.copysign(whole, quotient))


@lowers("remainder")
def _remainder(t: Trace, x: Wire, y: Wire) -> Wire:
    _check_divisor(t, x, y)
    rest = jnp.remainder(x, y)
    return jnp.copysign(rest, y) if x.dtype.kind == "f" else rest


@lowers("power")
def _power(t: Trace, x: Wire, y: Wire) -> Wire:
    exponent = None if is_traced(y) or y.shape else y.item()
    if exponent in (1, 2, 3):
        return _sealed(lambda x: lax.integer_pow(x, int(exponent)))(x)
    if x.dtype.kind != "f":
        # JAX reads only the low bits of an integer exponent.
        t.fail_if((y < 0) | (y > 63))
    return _FUNCTIONS["sqrt"](x) if exponent == 0.5 else _sealed(jnp.power)(x, y)


def _shift(function: Rule) -> Rule:
    def shift(t: Trace, x: Wire, y: Wire) -> Wire:
        t.fail_if(y < 0)
        return function(x, y)

    return shift


lowers("left_shift")(_shift(jnp.left_shift))
lowers("right_shift")(_shift(jnp.right_shift))


def _finite(rule: Rule) -> Rule:
    # Python raises where IEEE arithmetic gives NaN or infinity.
    def compute(t: Trace, *inputs: Wire) -> Wire:
        result = rule(t, *inputs)
        t.fail_if(~jnp.isfinite(result))
        return result

    return compute


def _whole(rounding: Rule) -> Rule:
    # Python's ints have no limit, and it refuses to round NaN and infinity.
    def convert(t: Trace, x: Wire) -> Wire:
        t.fail_if(~(abs(x) < 2.0**63))
        return rounding(x)

    return convert


def _scalar_power(t: Trace, x: Wire, y: Wire) -> Wire:
    if x.dtype.kind != "f":
        t.fail_if(abs(x.astype(np.float64)) ** y >= 2.0**63)
    return _power(t, x, y)


_PLAIN_SCALARS: dict[str, Rule] = {
    **{name: getattr(jnp, name) for name in ("add", "multiply", "divide", "abs", "tanh")},
    **{name: getattr(jnp, name) for name in ("equal", "less", "less_equal")},
    **{name: getattr(jnp, f"bitwise_{name}") for name in ("and", "or", "xor")},
    "not": jnp.logical_not,
    "float": lambda x: x,
    "broadcast": lambda a, b: jnp.where(a == 1, b, a),
    # As Python's, these keep the first operand unless the second is beyond it.
    "minimum": lambda a, b: jnp.where(b < a, b, a),
    "maximum": lambda a, b: jnp.where(b > a, b, a),
}
SCALAR_RULES.update(
    {name: direct(function) for name, function in _PLAIN_SCALARS.items()},
    **{name: _whole(getattr(jnp, name)) for name in ("floor", "ceil", "round")},
    **{name: _finite(direct(_FUNCTIONS[name])) for name in ("sqrt", "exp", "log", "sin", "cos")},
    int=_whole(jnp.trunc),
    power=_finite(_scalar_power),
    floor_divide=_floor_divide,
    remainder=_remainder,
)
