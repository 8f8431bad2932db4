"""Batch norm, layer norm, and the statistics that they use.

    batch_norm(x, scale, bias, mean, variance, epsilon=...)   vectors along axis 1, as in ONNX
    layer_norm(x, scale, bias, axis=..., epsilon=...)         scale and bias of x.shape[axis:]
    moments(x, axes=...) -> mean, biased variance             without the reduced axes; an engine
        can compute them as m = mean(x) and mean((x - m) ** 2)

All the inputs of an op have one dtype.
"""

import math
from typing import Any

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, define, show_shape, widened
from sampan.runtime.ops.creation import broadcast_to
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
    kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return [TensorType(kept, x.dtype)] * 2


def _moments(x: Array, axes: Axes) -> list[Array]:
    count = math.prod(x.shape[axis] for axis in axes)
    every = list(range(x.ndim))
    kept = [axis for axis in every if axis not in axes]
    mean = np.add.reduce(x, axes, keepdims=True) / count
    centred = x - mean
    variance = np.einsum(centred, every, centred, every, kept) / count
    return [mean.reshape(variance.shape), variance]


def _moments_gradient(
    grads: Any, outputs: list[Tensor], inputs: list[Tensor], needed: Any, axes: Axes
) -> list[Tensor]:
    (x,), (for_mean, for_variance) = inputs, grads
    count = math.prod(x.dims[axis] for axis in axes)
    if for_variance is None:
        return [broadcast_to(expand_dims(for_mean / count, *axes), x.dims)]
    slope = for_variance * 2 / count
    offset = -slope * outputs[0] if for_mean is None else for_mean / count - slope * outputs[0]
    return [x * expand_dims(slope, *axes) + expand_dims(offset, *axes)]


MOMENTS = define(
    "moments", _moments_type, widened(_moments), _moments_gradient, "both", multiple=True
)


def moments(x: Tensor, axes: Axes) -> list[Tensor]:
    """Return the mean and the biased variance over sorted `axes`, of which there is one or more."""
    return apply(MOMENTS, x, axes=tuple(axes))  # type: ignore[no-any-return]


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
    shape = (-1, *[1] * (x.ndim - 2))
    result: Array = x * slope.reshape(shape)
    result += (bias - mean * slope).reshape(shape)
    return result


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
    for_bias = reduce_sum(grad, axes)
    for_scale = reduce_sum(grad * (x - expand_dims(mean, *axes)), axes) * inverse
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
