"""Ops that work element by element, and products."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan import tensor
from sampan.formats.operators.table import add_rows, plain
from sampan.nn import functional
from sampan.nn.quant.rounding import round_away
from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import Tensor

_UNARY = (
    "abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf erfinv exp expm1 floor "
    "lgamma digamma log log10 log1p log2 logical_not reciprocal rsqrt sign sin sinh sqrt square "
    "tan tanh trunc real imag conj isnan=isnan_v2 isinf=isinf_v2 isfinite=isfinite_v2"
)
add_rows({f"{n}(X) -> Out": getattr(tensor, n.partition("=")[0]) for n in _UNARY.split()})


def _aligned(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The legacy `axis` says where the operand with fewer axes starts in the other."""

    def compute(x: Tensor, y: Tensor, axis: int = -1, **habits: bool) -> Tensor:
        rank = max(x.ndim, y.ndim)
        if axis >= 0:
            x, y = (
                ops.expand_dims(t, *range(t.ndim, rank - axis)) if 0 < t.ndim < rank - axis else t
                for t in (x, y)
            )
        return function(x, y, **habits)

    return compute


def _divide(x: Tensor, y: Tensor) -> Tensor:
    if not (x.dtype.is_integer and y.dtype.is_integer):
        return x / y
    return abs(x) // abs(y) * (1 - 2 * ops.cast(ops.not_equal(x < 0, y < 0), x.dtype))


def _floor_divide(x: Tensor, y: Tensor, truncates: bool = False) -> Tensor:
    return _divide(x, y) if truncates and x.dtype.is_integer else ops.floor_divide(x, y)


def _remainder(x: Tensor, y: Tensor, truncates: bool = False) -> Tensor:
    return x - _divide(x, y) * y if truncates and x.dtype.is_integer else ops.remainder(x, y)


_BINARY = {
    "add=elementwise_add": ops.add,
    "subtract=elementwise_sub": ops.subtract,
    "multiply=elementwise_mul": ops.multiply,
    "divide=elementwise_div": _divide,
    "floor_divide=elementwise_floordiv": _floor_divide,
    "remainder=elementwise_mod": _remainder,
    "elementwise_pow": ops.power,
    "maximum=elementwise_max": ops.maximum,
    "minimum=elementwise_min": ops.minimum,
    "fmax=elementwise_fmax": tensor.fmax,
    "fmin=elementwise_fmin": tensor.fmin,
    "heaviside=elementwise_heaviside": tensor.heaviside,
    "equal": ops.equal,
    "not_equal": ops.not_equal,
    "less_than": ops.less,
    "less_equal": ops.less_equal,
    "greater_than": ops.greater,
    "greater_equal": ops.greater_equal,
}
add_rows({f"{name}(X Y; -=axis) -> Out": _aligned(f) for name, f in _BINARY.items()})

_PAIRS = "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor equal_all bmm"
add_rows({f"{name}(X Y) -> Out": getattr(tensor, name) for name in [*_PAIRS.split(), "kron"]})


def _scale(x: Tensor, scale: Any, bias: float = 0.0, bias_after_scale: bool = True) -> Tensor:
    scale = plain(scale)
    if isinstance(scale, Tensor):
        scale = ops.cast(scale, x.dtype)
    elif not x.dtype.is_inexact:
        scale = symbolic.build("int", scale)
    bias = bias if x.dtype.is_inexact else int(bias)
    x = x + bias if bias and not bias_after_scale else x
    x = x * scale if isinstance(scale, Tensor) or not symbolic.same(scale, 1) else x
    return x + bias if bias and bias_after_scale else x


def _scale_op(x: Tensor, scale: Any, shift: Tensor | None = None, **attrs: Any) -> Tensor:
    if shift is None:
        return _scale(x, scale, **attrs)
    shift = ops.as_tensor(plain(shift), x.dtype)
    return _scale(x, scale) + shift if attrs["bias_after_scale"] else _scale(x + shift, scale)


def _limit(x: Tensor, operand: Any) -> Tensor:
    number = plain(operand)
    # An absent limit is written as the extreme of a dtype, which may be wider than that of `x`.
    if type(number) in (int, float) and x.dtype.is_integer:
        limits = np.iinfo(x.dtype.numpy)
        number = int(min(max(number, limits.min), limits.max))
    return ops.as_tensor(number, x.dtype)


def _round(x: Tensor, decimals: int = 0, halves_away: bool = False) -> Tensor:
    if not (halves_away and x.dtype.is_inexact):
        return tensor.round(x, decimals)
    if decimals < 0:
        return round_away(x / 10**-decimals) * 10**-decimals
    return round_away(x * 10**decimals) / 10**decimals if decimals else round_away(x)


def _dot(x: Tensor, y: Tensor, keeps_axis: bool = False) -> Tensor:
    product = tensor.dot(x, y)
    return ops.expand_dims(product, -1) if keeps_axis else product


def _power(x: Tensor, exponent: Tensor | None = None, y: float = 1.0) -> Tensor:
    return ops.power(x, ops.as_tensor(y if exponent is None else plain(exponent), x.dtype))


def _matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Tensor:
    return _scale(tensor.matmul(x, y, transpose_x, transpose_y), alpha)


def _legacy_matmul(x: Tensor, y: Tensor, turns_vectors: bool = False, **attrs: Any) -> Tensor:
    if turns_vectors and x.ndim == 1 and attrs["transpose_x"]:
        x = ops.expand_dims(x, 0)
    if turns_vectors and y.ndim == 1 and attrs["transpose_y"]:
        y = ops.expand_dims(y, 1)
    return _matmul(x, y, **attrs)


def _flat_product(x: Tensor, y: Tensor, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    rows, columns = x.dims[:x_num_col_dims], y.dims[y_num_col_dims:]
    left = ops.reshape(x, (*rows, math.prod(x.dims[x_num_col_dims:])))
    product = ops.matmul(left, ops.reshape(y, (-1, math.prod(columns))))
    return ops.reshape(product, (*rows, *columns))


def _fully_connected(
    x: Tensor, weight: Tensor, bias: Any, in_num_col_dims: int, activation_type: str = "", **a: bool
) -> Tensor:
    # Paddle pads some weights by four rows and columns, for the sake of the cache.
    y = _flat_product(x, weight[:-4, :-4] if a["padding_weights"] else weight, in_num_col_dims)
    y = y if bias is None else y + ops.reshape(bias, (-1,))
    return {"": lambda y: y, "relu": functional.relu}[activation_type](y)


def _cosine(x: Tensor, y: Tensor) -> Tensor:
    x, y = tensor.flatten(x, 1), tensor.flatten(y, 1)
    product, *squares = (ops.reduce_sum(z, 1, True) for z in (x * y, x * x, y * y))
    return product / (ops.sqrt(squares[0]) * ops.sqrt(squares[1]))


def _closeness(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, y, rtol, atol, equal_nan=False: function(
        x, y, plain(rtol), plain(atol), equal_nan
    )


add_rows(
    {
        "scale(X scale:float<ScaleTensor BiasTensor; bias bias_after_scale) -> Out": _scale_op,
        "increment(X; value=step) -> Out": lambda x, value=1.0: _scale(x, 1, value),
        "clip(X min:float<Min max:float<Max) -> Out": lambda x, low, high: tensor.clip(
            x, _limit(x, low), _limit(x, high)
        ),
        "pow(X FactorTensor; y=factor) -> Out": _power,
        "round(X; decimals) -> Out": _round,
        "logit(X; eps) -> Out": lambda x, eps=0.0: tensor.logit(x, eps or None),
        "stanh(X; scale_a scale_b) -> Out": tensor.stanh,
        "cast(X; dtype=out_dtype -=in_dtype) -> Out": lambda x, dtype, **_: ops.cast(x, dtype),
        "add_n=sum(X*) -> Out": lambda terms: functools.reduce(ops.add, terms),
        "atan2(X1 X2) -> Out": tensor.atan2,
        "lerp(X Y Weight) -> Out": tensor.lerp,
        "where(Condition X Y) -> Out": ops.where,
        "masked_fill=-(X Mask Value) -> Out": lambda x, mask, value: ops.where(
            mask, ops.cast(value, x.dtype), x
        ),
        "isclose(Input Other rtol<Rtol atol<Atol; equal_nan) -> Out": _closeness(tensor.isclose),
        "allclose(Input Other rtol<Rtol atol<Atol; equal_nan) -> Out": _closeness(tensor.allclose),
        "bilinear=bilinear_tensor_product(X Y Weight Bias) -> Out": functional.bilinear,
        "matmul=matmul_v2(X Y; transpose_x=trans_x transpose_y=trans_y) -> Out": _matmul,
        "legacy_matmul=matmul(X Y; transpose_x=transpose_X transpose_y=transpose_Y alpha) -> Out": (
            _legacy_matmul
        ),
        "matmul_with_flatten=mul(X Y; x_num_col_dims y_num_col_dims) -> Out": _flat_product,
        "dot(X Y) -> Out": _dot,
        "cross(X Y; axis=dim) -> Out": tensor.cross,
        "dist(X Y; p) -> Out": tensor.dist,
        "copysign=-(X Y) -> Out": tensor.copysign,
        "bitwise_left_shift=-(X Y; is_arithmetic) -> Out": tensor.bitwise_left_shift,
        "bitwise_right_shift=-(X Y; is_arithmetic) -> Out": tensor.bitwise_right_shift,
        "fc(Input W Bias; in_num_col_dims activation_type padding_weights) -> Out": (
            _fully_connected
        ),
        "cos_sim(X Y) -> Out": _cosine,
        "baddbmm=-(Input X Y; beta alpha) -> Out": tensor.baddbmm,
        "trunc_divide=-(X Y) -> Out": functools.partial(tensor.divide, rounding_mode="trunc"),
        "gammaln=-(X) -> Out": tensor.lgamma,
        "gammaincc=-(X Y) -> Out": tensor.gammaincc,
        "polygamma(x; n) -> out": tensor.polygamma,
        "nextafter(x y) -> out": tensor.nextafter,
        **{f"{name}(x) -> out": getattr(tensor, name) for name in ("i0", "i0e", "i1", "i1e")},
        "shard_index(X; index_num nshards shard_id ignore_value) -> Out": tensor.shard_index,
        "mv(X Vec) -> Out": ops.matmul,
        "addmm(Input X Y; beta=Beta alpha=Alpha) -> Out": tensor.addmm,
        "einsum(Operands*; equation) -> Out": lambda xs, equation: tensor.einsum(equation, *xs),
    }
)
