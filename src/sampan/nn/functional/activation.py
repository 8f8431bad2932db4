"""Activation functions."""

from typing import Any

from sampan.framework.mode import is_saving
from sampan.nn.functional.arguments import expect_axes, is_channels_last, per_channel
from sampan.runtime import dtypes, generator, mutation, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import activation
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor import pointwise
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api, in_place, spelled

sigmoid, tanh = pointwise.sigmoid, pointwise.tanh


@api
def relu(x: Tensor, name: str | None = None) -> Tensor:
    """Return `max(x, 0)`."""
    return activation.relu(x)


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """Limit `x` to the range from 0 to 6."""
    return activation.hardtanh(x, low=0.0, high=6.0)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """Multiply the negative elements by `negative_slope`."""
    return activation.leaky_relu(x, alpha=float(negative_slope))


@fusible(20, keeps=1)
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Multiply the negative elements by `weight`, which has one slope or one for each channel."""
    expect_axes(weight, 0, 1, what="a weight")
    if symbolic.same(sum(weight.dims or (1,)), 1):
        weight = ops.reshape(weight, ())
    elif not is_channels_last(data_format):
        expect_axes(x, 2, 3, 4, 5)
        weight = per_channel(weight, x)
    return activation.relu(x) + ops.clip(x, float("-inf"), 0) * weight


def rrelu(
    x: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """Multiply the negative elements by random slopes, or outside training by their mean."""
    if not 0 <= lower <= upper <= 1:
        raise invalid(ValueError, f"expected 0 <= lower <= upper <= 1, but got {lower}, {upper}")
    if not training or is_saving():
        return leaky_relu(x, (lower + upper) / 2)
    slopes = generator.draw("uniform", x.dims, x.dtype) * (upper - lower) + lower
    return ops.where(x >= 0, x, x * slopes)


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return activation.elu(x, alpha=float(alpha))


@fusible(15)
def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """Return `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise invalid(ZeroDivisionError, "alpha cannot be 0")
    if alpha < 0:
        return ops.where(x > 0, x, (ops.exp(x / alpha) - 1) * alpha)
    return elu(x / alpha) * alpha


@fusible(8)
def selu(
    x: Tensor,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Tensor:
    """Return `scale * elu(x, alpha)`; the defaults keep a mean of 0 and a variance of 1."""
    if scale <= 1 or alpha < 0:
        raise invalid(ValueError, f"expected scale > 1 and alpha >= 0, but got {scale}, {alpha}")
    return elu(x, alpha) * scale


@api
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """Multiply `x` by the normal distribution function, or by its approximation with tanh."""
    one_of(approximate, (False, True, "none", "tanh"), "approximate")
    return activation.gelu(x, approximate=approximate in (True, "tanh"))


@api
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """Return `x * sigmoid(x)`."""
    return _silu_(x) if inplace else activation.silu(x)


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x * sigmoid(x)`."""
    return activation.silu(x)


@fusible(10, keeps=1)
def mish(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    return x * ops.tanh(activation.softplus(x))


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x * relu6(x + 3) / 6`."""
    return activation.hardswish(x)


def hardsigmoid(
    x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """Limit `slope * x + offset` to the range from 0 to 1."""
    return activation.hardsigmoid(x, alpha=float(slope), beta=float(offset))


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """Limit `x` to a range."""
    return activation.hardtanh(x, low=float(min), high=float(max))


@spelled(lambd="threshold")
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Set to 0 what is nearer to 0 than `threshold`."""
    return ops.where(ops.absolute(x) < threshold, 0, x)


@spelled(lambd="threshold")
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Move every element towards 0 by `threshold`, and no further than 0."""
    if threshold < 0:
        raise invalid(ValueError, f"threshold cannot be negative, but got {threshold}")
    return x - ops.clip(x, -threshold, threshold)


def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x - tanh(x)`."""
    return x - ops.tanh(x)


def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x > threshold`."""
    if beta == 1 and threshold >= 20 and x.dtype is not dtypes.float64:
        # Past 20, the two are the same number at this precision.
        return activation.softplus(x)
    scaled = x * beta
    return ops.where(scaled > threshold, x, activation.softplus(scaled) / beta)


@fusible(8, keeps=1)
def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """Return `x / (1 + abs(x))`."""
    return x / (ops.absolute(x) + 1)


@api
@fusible(8)
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """Return `log(sigmoid(x))`, without overflow."""
    return -activation.softplus(-x)


def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """Keep what is above `threshold`, and put `value` elsewhere."""
    return ops.where(x > threshold, x, value)


@api
def softmax(
    x: Tensor,
    axis: int = -1,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Return `exp(x)` scaled to sum to 1 along an axis, after a cast to `dtype`."""
    return activation.softmax(x if dtype is None else ops.cast(x, dtypes.as_dtype(dtype)), axis)


@api
def log_softmax(x: Tensor, axis: int = -1, dtype: Any = None, name: str | None = None) -> Tensor:
    """Return the logarithm of the softmax, without overflow."""
    return activation.log_softmax(x if dtype is None else ops.cast(x, dtypes.as_dtype(dtype)), axis)


def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """Sample from the Gumbel-softmax. With `hard` the value is one-hot and the gradient is soft."""
    if temperature <= 0:
        raise invalid(ValueError, f"temperature must be positive, but got {temperature}")
    uniform = ops.maximum(generator.draw("uniform", x.dims, dtypes.float32), 1e-20)
    noise = ops.cast(ops.log(-ops.log(uniform)), x.dtype)
    soft = activation.softmax((x - noise) / temperature, axis)
    if not hard or not x.ndim:
        return soft
    axis = ops.normalize_axis(axis, x.ndim)
    best = ops.along_axis(ops.argmax(soft, axis, keepdim=True), axis)
    chosen = ops.scatter(ops.zeros_like(x), best, ops.scalar(1, x.dtype))
    return chosen + (soft - mutation.detach(soft))


def _split_axis(x: Tensor, axis: int, parts: int) -> int:
    """Return the size of one of so many equal parts of an axis."""
    size = x.dims[axis]
    if parts < 1 or symbolic.differ(size % parts, 0):
        shape = show_shape(x.dims)
        raise invalid(ValueError, f"axis {axis} of the shape {shape} is not a multiple of {parts}")
    return size // parts


def _halves(x: Tensor, axis: int) -> list[Tensor]:
    axis = ops.normalize_axis(axis, x.ndim)
    half = _split_axis(x, axis, 2)
    parts = (ops.slice_axis(x, axis, None, half), ops.slice_axis(x, axis, half, None))
    return [ops.with_shape(part, replaced(x.dims, axis, half)) for part in parts]


@api
@fusible(20)
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """Multiply the first half of an axis by the sigmoid of the second."""
    value, gate = _halves(x, axis)
    return value * ops.sigmoid(gate)


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """Return `silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    gate, value = _halves(x, -1) if y is None else (x, y)
    return activation.silu(gate) * value


def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """Take the maximum of every `groups` neighbouring channels."""
    expect_axes(x, 4)
    one_of(axis, (1, -1, 3), "axis")
    axis %= 4
    grouped = ops.reshape(x, replaced(x.dims, axis, _split_axis(x, axis, groups), groups))
    best = ops.argmax(grouped, axis + 1, keepdim=True)
    return ops.drop_dims(ops.take_along_axis(grouped, best, axis + 1), axis + 1)


logsigmoid = log_sigmoid
_silu_ = mutation.in_place(swish)
elu_ = in_place(elu)
hardtanh_ = in_place(hardtanh)
leaky_relu_ = in_place(leaky_relu)
relu_ = in_place(relu)
softmax_ = in_place(softmax)
tanh_ = in_place(tanh)
thresholded_relu_ = in_place(thresholded_relu)
