"""Arithmetic, comparisons and logic, element by element and with broadcasting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import Kind
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, Trait, define, each, widened
from sampan.runtime.ops.conversion import as_float, as_tensor, promoted, promoted_pair
from sampan.runtime.ops.creation import zeros_like
from sampan.runtime.ops.error_function import error_function
from sampan.runtime.ops.operands import ONE
from sampan.runtime.ops.shapes import broadcast_shapes
from sampan.runtime.tensor import Tensor

Rule = Callable[..., Tensor]
EXACT = (Kind.BOOL, Kind.INTEGER)
REAL = (*EXACT, Kind.FLOAT)
NUMERIC = (Kind.INTEGER, Kind.FLOAT, Kind.COMPLEX)


def elementwise(
    name: str,
    kernel: Callable[..., Any],
    *rules: Rule | None,
    saves: str = "inputs",
    kinds: tuple[Kind, ...] = tuple(Kind),
    result: Callable[[dtypes.DType], dtypes.DType] = lambda dtype: dtype,
) -> Any:
    """Define an op on broadcast inputs of one dtype, with a gradient rule per input."""

    def infer(*inputs: TensorType, **attrs: Any) -> TensorType:
        dtype = inputs[-1].dtype
        if dtype.kind not in kinds:
            raise invalid(TypeError, f"{name} is not defined for the dtype {dtype.label}")
        return TensorType(broadcast_shapes(*(x.shape for x in inputs)), result(dtype))

    gradient = (each(*rules), saves) if rules else ()
    return define(name, infer, kernel, *gradient, traits=Trait.ELEMENTWISE)


def unary(*args: Any, floats: bool = True, **options: Any) -> Callable[[Any], Tensor]:
    """Define a one-input op and return its function. With `floats`, integers become float32."""
    op, convert = elementwise(*args, **options), as_float if floats else as_tensor
    return lambda x: apply(op, convert(x))


def binary(*args: Any, **options: Any) -> Callable[[Any, Any], Tensor]:
    """Define a two-input op and return its function, which promotes the operands."""
    op = elementwise(*args, **options)

    def _function(x: Any, y: Any) -> Tensor:
        x, y = promoted_pair(x, y)
        return apply(op, x, y)

    return _function


def no_slope(grad: Tensor, *_: Tensor) -> Tensor:
    """The gradient rule of a step function."""
    return zeros_like(grad)


_CONJUGATE = elementwise("conjugate", np.conjugate, lambda grad, *_: conjugate(grad), saves="")


def conjugate(x: Tensor) -> Tensor:
    """Return the complex conjugate. A real tensor is returned itself."""
    return apply(_CONJUGATE, x) if x.dtype.is_complex else x


def _whole_numbers(kernel: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    def divide(x: Array, y: Array) -> Array:
        if x.dtype.kind == "b":
            raise TypeError("booleans")
        if x.dtype.kind in "iu" and x.size and not y.all():
            raise invalid(ZeroDivisionError, "integer division by zero")
        return kernel(x, y)

    return divide


def _power(x: Array, y: Array) -> Array:
    if x.dtype.kind == "b":
        raise TypeError("booleans")
    if x.dtype.kind == "i":
        # A negative power of an integer truncates, so only 1 and -1 keep a value.
        return np.where((y < 0) & (np.abs(x) != 1), 0, np.power(x, np.abs(y)))
    return np.square(x) if y.ndim == 0 and y == 2 else np.power(x, y)


def _share(grad: Tensor, wins: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return where(wins, grad, where(equal(x, y), grad * 0.5, 0))


def _first(grad: Tensor, *_: Tensor) -> Tensor:
    return grad


add = binary("add", np.add, _first, _first, saves="")
subtract = binary("subtract", np.subtract, _first, lambda grad, *_: -grad, saves="", kinds=NUMERIC)
multiply = binary(
    "multiply",
    np.multiply,
    lambda grad, out, x, y: grad * conjugate(y),
    lambda grad, out, x, y: grad * conjugate(x),
)
_DIVIDE = elementwise(
    "divide",
    np.divide,
    lambda grad, out, x, y: grad / conjugate(y),
    lambda grad, out, x, y: -grad * conjugate(x / y / y),
)


def divide(x: Any, y: Any) -> Tensor:
    """Divide; integers give float32."""
    x, y = promoted_pair(x, y)
    if not x.dtype.is_inexact:
        x, y = as_float(x), as_float(y)
    return apply(_DIVIDE, x, y)


floor_divide = binary(
    "floor_divide", _whole_numbers(np.floor_divide), kinds=(Kind.INTEGER, Kind.FLOAT)
)
remainder = binary(
    "remainder",
    _whole_numbers(np.remainder),
    _first,
    lambda grad, out, x, y: -grad * floor_divide(x, y),
    kinds=(Kind.INTEGER, Kind.FLOAT),
)
power: Rule = binary(
    "power",
    _power,
    lambda grad, out, x, y: grad * conjugate(y * power(x, where(equal(y, 0), y, y - 1))),
    lambda grad, out, x, y: grad * conjugate(multiply(power(x, y), log(where(equal(x, 0), 1, x)))),
    kinds=NUMERIC,
)
maximum = binary(
    "maximum",
    np.maximum,
    lambda grad, out, x, y: _share(grad, x > y, x, y),
    lambda grad, out, x, y: _share(grad, y > x, x, y),
)
minimum = binary(
    "minimum",
    np.minimum,
    lambda grad, out, x, y: _share(grad, x < y, x, y),
    lambda grad, out, x, y: _share(grad, y < x, x, y),
)


def _boolean(dtype: dtypes.DType) -> dtypes.DType:
    return dtypes.bool_


equal: Rule = binary("equal", np.equal, result=_boolean)
not_equal = binary("not_equal", np.not_equal, result=_boolean)
less = binary("less", np.less, result=_boolean)
less_equal = binary("less_equal", np.less_equal, result=_boolean)
greater = binary("greater", np.greater, result=_boolean)
greater_equal = binary("greater_equal", np.greater_equal, result=_boolean)

# On booleans these are the logical operations.
bitwise_and = binary("bitwise_and", np.bitwise_and, kinds=EXACT)
bitwise_or = binary("bitwise_or", np.bitwise_or, kinds=EXACT)
bitwise_xor = binary("bitwise_xor", np.bitwise_xor, kinds=EXACT)
bitwise_not = unary("bitwise_not", np.invert, floats=False, kinds=EXACT)
left_shift = binary("left_shift", np.left_shift, kinds=EXACT)
right_shift = binary("right_shift", np.right_shift, kinds=EXACT)

negative = unary(
    "negative", np.negative, lambda grad, *_: -grad, saves="", floats=False, kinds=NUMERIC
)


def _absolute_gradient(grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    zero = equal(x, 0)
    # The direction of a complex number has a slope of its own, which `sign` would lose.
    direction = x / absolute(where(zero, 1, x)) if x.dtype.is_complex else sign(x)
    # At 0 even an infinite gradient stops, as that of `abs(x).sqrt()` must.
    return where(zero, 0, grad) * direction


absolute = unary("abs", np.abs, _absolute_gradient, floats=False, result=dtypes.real_of)
sign = unary("sign", np.sign, no_slope, saves="", floats=False, kinds=NUMERIC)
floor = unary("floor", np.floor, no_slope, saves="", floats=False, kinds=REAL)
ceil = unary("ceil", np.ceil, no_slope, saves="", floats=False, kinds=REAL)
round_even = unary("round", np.rint, no_slope, saves="")

exp = unary("exp", np.exp, lambda grad, out, x: grad * conjugate(out), saves="outputs")
log: Rule = unary("log", np.log, lambda grad, out, x: grad / conjugate(x))
sqrt = unary("sqrt", np.sqrt, lambda grad, out, x: grad * 0.5 / conjugate(out), saves="outputs")
sin = unary("sin", np.sin, lambda grad, out, x: grad * conjugate(cos(x)))
cos: Rule = unary("cos", np.cos, lambda grad, out, x: -grad * conjugate(sin(x)))
tanh = unary("tanh", np.tanh, lambda grad, out, x: grad * conjugate(1 - out * out), saves="outputs")
sigmoid = unary(
    "sigmoid",
    widened(lambda x: ONE / (ONE + np.exp(-x))),
    lambda grad, out, x: grad * conjugate(out * (1 - out)),
    saves="outputs",
)


erf = unary(
    "erf", widened(error_function), lambda grad, out, x: grad * exp(-x * x) * (2 / math.pi**0.5)
)

_WHERE = elementwise(
    "where",
    np.where,
    None,
    lambda grad, out, condition, x, y: where(condition, grad, 0),
    lambda grad, out, condition, x, y: where(condition, 0, grad),
)


def where(condition: Any, x: Any, y: Any) -> Tensor:
    """Take `x` where `condition` holds and `y` elsewhere."""
    return apply(_WHERE, as_tensor(condition, dtypes.bool_), *promoted_pair(x, y))


_CLIP = elementwise(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda grad, out, x, low, high: where((x >= low) & (x <= high), grad, 0),
    lambda grad, out, x, low, high: where((x < low) & (low <= high), grad, 0),
    lambda grad, out, x, low, high: where((x > high) | (low > high), grad, 0),
)


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    """Limit `x` to a range. The gradient passes at the limits themselves."""
    if type(low) in (int, float) and type(high) in (int, float) and x.dtype.is_inexact:
        return apply(_CLIP, x, promoted_pair(x, low)[1], promoted_pair(x, high)[1])
    return apply(_CLIP, *promoted(x, low, high))
