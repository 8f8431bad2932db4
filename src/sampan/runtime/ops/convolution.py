"""Convolution over any number of spatial axes, channels first and without a bias.

Three ops share the attributes `strides`, `pads`, `dilations` and `groups`, which always describe
the forward convolution of x [N, C, *size] with weight [O, C / groups, *kernel]:

    conv(x, weight) -> y
    conv_transpose(y, weight, size=...) -> like x     the gradient for x
    conv_weight(x, y, kernel=...) -> like weight      the gradient for the weight

Each is linear in both inputs, and its gradients are the other two.
"""

from typing import Any

from sampan.runtime import symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, TensorType, define, each, show_shape, widened
from sampan.runtime.ops import convolution_kernels as kernels
from sampan.runtime.ops.windows import Pads, window_counts
from sampan.runtime.tensor import Tensor


def _check(x: TensorType, weight: TensorType, rank: int, channels: Any, groups: int) -> None:
    given = f"an input of shape {show_shape(x.shape)} and a weight of {show_shape(weight.shape)}"
    if x.ndim != rank + 2 or weight.ndim != rank + 2:
        raise invalid(ValueError, f"expected {rank + 2} axes each, but got {given}")
    if symbolic.differ(x.shape[1], channels) or symbolic.differ(weight.shape[0] % groups, 0):
        raise invalid(ValueError, f"the channels of {given} do not agree for groups={groups}")


def _conv_type(
    x: TensorType, weight: TensorType, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> TensorType:
    _check(x, weight, len(strides), sum(weight.shape[1:2]) * groups, groups)
    counts = window_counts(x.shape[2:], weight.shape[2:], strides, pads, dilations)
    return TensorType((x.shape[0], weight.shape[0], *counts), x.dtype)


def _transpose_type(
    y: TensorType, weight: TensorType, size: Shape, groups: int, **geometry: Any
) -> TensorType:
    _check(y, weight, len(size), sum(weight.shape[:1]), groups)
    return TensorType((y.shape[0], weight.shape[1] * groups, *size), y.dtype)


def _weight_type(
    x: TensorType, y: TensorType, kernel: Shape, groups: int, **geometry: Any
) -> TensorType:
    return TensorType((y.shape[1], x.shape[1] // groups, *kernel), x.dtype)


CONV = define(
    "conv",
    _conv_type,
    widened(kernels.convolve),
    each(
        lambda grad, out, x, weight, **attrs: conv_transpose(grad, weight, x.dims[2:], **attrs),
        lambda grad, out, x, weight, **attrs: conv_weight(x, grad, weight.dims[2:], **attrs),
    ),
    "inputs",
)
CONV_TRANSPOSE = define(
    "conv_transpose",
    _transpose_type,
    widened(kernels.convolve_transposed),
    each(
        lambda grad, out, y, weight, size, **attrs: conv(grad, weight, **attrs),
        lambda grad, out, y, weight, size, **attrs: conv_weight(grad, y, weight.dims[2:], **attrs),
    ),
    "inputs",
)
CONV_WEIGHT = define(
    "conv_weight",
    _weight_type,
    widened(kernels.weight_gradient),
    each(
        lambda grad, out, x, y, kernel, **attrs: conv_transpose(y, grad, x.dims[2:], **attrs),
        lambda grad, out, x, y, kernel, **attrs: conv(x, grad, **attrs),
    ),
    "inputs",
)


def conv(
    x: Tensor, weight: Tensor, strides: Shape, pads: Pads, dilations: Shape, groups: int
) -> Tensor:
    """Cross-correlate `x` with `weight`, which has the same dtype."""
    return apply(CONV, x, weight, strides=strides, pads=pads, dilations=dilations, groups=groups)


def conv_transpose(y: Tensor, weight: Tensor, size: Shape, **attrs: Any) -> Tensor:
    """Spread `y` over a spatial `size` from which `conv` would give the size of `y`."""
    return apply(CONV_TRANSPOSE, y, weight, size=tuple(size), **attrs)


def conv_weight(x: Tensor, y: Tensor, kernel: Shape, **attrs: Any) -> Tensor:
    """Return the gradient of `sum(conv(x, weight) * y)` for a weight of this kernel size."""
    return apply(CONV_WEIGHT, x, y, kernel=tuple(kernel), **attrs)
