"""Batch norm, layer norm, and the statistics that they use.

    batch_norm(x, scale, bias, mean, variance, epsilon=...)   vectors along axis 1, as in ONNX
    layer_norm(x, scale, bias, axis=..., epsilon=...)         scale and bias of x.shape[axis:]
    moments(x, axes=...) -> mean, biased variance             over `axes`, which are all but 1

All the inputs of an op have one dtype.
"""

import math
from typing import Any

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, define, show_shape, widened
from sampan.runtime.ops.creation import broadcast_to, full, zeros_like
from sampan.runtime.ops.elementwise import sqrt
from sampan.runtime.ops.layout import expand_dims
from sampan.runtime.ops.reduction import Axes, reduce_mean, reduce_sum
from sampan.runtime.tensor import Tensor


def _check_parameters(x: TensorType, parameters: tuple[TensorType, ...], shape: Shape) -> None:
    for parameter in parameters:
        if parameter.ndim != len(shape) or any(map(symbolic.differ, parameter.shape, shape)):
            given, needed = show_shape(parameter.shape), show_shape(shape)
            message = f"needs parameters of shape {needed}, but got {given}"
            raise invalid(ValueError, f"an input of shape {show_shape(x.shape)} {message}")


def _moments_type(x: TensorType, axes: Axes) -> list[TensorType]:
    return [TensorType(x.shape[1:2], x.dtype)] * 2


def _in_rows(x: Array, *vectors: Array) -> tuple[Array, ...]:
    """Shape `x` and vectors along its axis 1 so that they broadcast in long runs, which is fast."""
    size = math.prod(x.shape[2:])
    if len(x) > 1 and size < 4096:
        return x.reshape(len(x), x.shape[1] * size), *[vector.repeat(size) for vector in vectors]
    return x.reshape(*x.shape[:2], size), *[vector[:, None] for vector in vectors]


def _moments(x: Array, axes: Axes) -> list[Array]:
    rows, count = (x.shape[1], math.prod(x.shape[2:])), len(x) * math.prod(x.shape[2:])
    mean = np.einsum("ij->i", np.add.reduce(x, 0).reshape(rows)) / count
    centred = np.subtract(*_in_rows(x, mean)).reshape(len(x), *rows)
    if rows[1] < 64:
        squares = np.einsum("ij->i", np.einsum("nij,nij->ij", centred, centred))
    else:
        squares = np.add.reduce(np.vecdot(centred, centred), 0)
    return [mean, squares / count]


def _affine(x: Tensor, slope: Tensor, offset: Tensor) -> Tensor:
    """Return `x * slope + offset` by channels, in the op that is fastest at it."""
    return batch_norm(x, slope, offset, zeros_like(slope), full(slope.dims, 1, slope.dtype), 0.0)


def _channel_sums(x: Tensor) -> Tensor:
    # The batch goes first because it adds up whole images, however small they are.
    return reduce_sum(reduce_sum(x, 0), range(1, x.ndim - 1)) if x.ndim > 2 else reduce_sum(x, 0)


def _moments_gradient(
    grads: Any, outputs: list[Tensor], inputs: list[Tensor], needed: Any, axes: Axes
) -> list[Tensor]:
    (x,), (for_mean, for_variance) = inputs, grads
    count = math.prod(x.dims[axis] for axis in axes)
    if for_variance is None:
        return [broadcast_to(expand_dims(for_mean / count, *axes), x.dims)]
    slope = for_variance * 2 / count
    offset = -slope * outputs[0] if for_mean is None else for_mean / count - slope * outputs[0]
    return [_affine(x, slope, offset)]


MOMENTS = define(
    "moments", _moments_type, widened(_moments), _moments_gradient, "both", multiple=True
)


def moments(x: Tensor) -> list[Tensor]:
    """Return the mean and the biased variance of each channel."""
    return apply(MOMENTS, x, axes=(0, *range(2, x.ndim)))  # type: ignore[no-any-return]


def _batch_norm_type(x: TensorType, *vectors: TensorType, epsilon: float) -> TensorType:
    if x.ndim < 2:
        raise invalid(ValueError, f"expected 2 or more axes, but got {show_shape(x.shape)}")
    _check_parameters(x, vectors, x.shape[1:2])
    return x


def _batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> Array:
    if not scale.shape == bias.shape == mean.shape == variance.shape == (x.shape[1],):
        raise ValueError("the channels do not agree")
    slope = scale / np.sqrt(variance + epsilon)
    rows, slopes, offsets = _in_rows(x, slope, bias - mean * slope)
    result: Array = rows * slopes
    result += offsets
    return result.reshape(x.shape)


def _batch_norm_gradient(
    grads: list[Tensor], outputs: Any, inputs: list[Tensor], needed: list[bool], epsilon: float
) -> list[Tensor | None]:
    (grad,), (x, scale, _, mean, variance) = grads, inputs
    axes = (0, *range(2, x.ndim))
    inverse = 1 / sqrt(variance + epsilon)
    slope = scale * inverse
    for_x = grad * expand_dims(slope, *axes) if needed[0] else None
    if not any(needed[1:]):
        return [for_x]
    for_bias = _channel_sums(grad)
    for_scale = (_channel_sums(grad * x) - for_bias * mean) * inverse
    for_mean = -for_bias * slope if needed[3] else None
    for_variance = for_scale * slope * inverse * -0.5 if needed[4] else None
    return [for_x, for_scale, for_bias, for_mean, for_variance]


BATCH_NORM = define(
    "batch_norm", _batch_norm_type, widened(_batch_norm), _batch_norm_gradient, "inputs"
)


def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """Return `(x - mean) / sqrt(variance + epsilon) * scale + bias`, channel by channel."""
    return apply(BATCH_NORM, x, scale, bias, mean, variance, epsilon=epsilon)


def _layer_norm_type(
    x: TensorType, *parameters: TensorType, axis: int, epsilon: float
) -> TensorType:
    _check_parameters(x, parameters, x.shape[axis:])
    return x


def _layer_norm(x: Array, scale: Array, bias: Array, axis: int, epsilon: float) -> Array:
    if not scale.shape == bias.shape == x.shape[axis:]:
        raise ValueError("the parameters do not fit")
    rows = x.reshape(math.prod(x.shape[:axis]), scale.size)
    result: Array = rows - (np.einsum("ij->i", rows) / scale.size)[:, None]
    result *= (1 / np.sqrt(np.vecdot(result, result) / scale.size + epsilon))[:, None]
    result *= scale.reshape(-1)
    result += bias.reshape(-1)
    return result.reshape(x.shape)


def _layer_norm_gradient(
    grads: list[Tensor], outputs: Any, inputs: Any, needed: list[bool], axis: int, epsilon: float
) -> list[Tensor | None]:
    (grad,), (x, scale, _) = grads, inputs
    axes = tuple(range(axis, x.ndim))
    centred = x - reduce_mean(x, axes, True)
    inverse = 1 / sqrt(reduce_mean(centred * centred, axes, True) + epsilon)
    normal, scaled = centred * inverse, grad * scale
    along = reduce_mean(scaled * normal, axes, True)
    for_x = (scaled - reduce_mean(scaled, axes, True) - normal * along) * inverse
    return [for_x, grad * normal if needed[1] else None, grad]


LAYER_NORM = define(
    "layer_norm", _layer_norm_type, widened(_layer_norm), _layer_norm_gradient, "inputs"
)


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float) -> Tensor:
    """Standardise over the axes from `axis` on, then scale and shift."""
    return apply(LAYER_NORM, x, scale, bias, axis=axis, epsilon=epsilon)
