"""Writing the gradients that a model takes in its forward pass, as a saliency map does.

Paddle's own gradient ops belong to training programs, so these are spelled in forward ops.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

from sampan.compiler.passes.decompositions import DECOMPOSITIONS as SHARED
from sampan.runtime import ops
from sampan.runtime.ops.convolution import conv_transpose
from sampan.runtime.ops.pooling import covering_pads, max_pool_indices
from sampan.runtime.tensor import Tensor


def _max_pool_grad(grad: Tensor, x: Tensor, **window: Any) -> Tensor:
    images, total = math.prod(x.dims[:2]), math.prod(x.dims[2:])
    places = ops.reshape(max_pool_indices(x, **window), (images, -1))
    # A spare last column takes the gradient of the windows that have no maximum, at -1.
    zeros, where = ops.full((images, total + 1), 0, grad.dtype), [ops.iota(images)[:, None], places]
    found = ops.scatter(zeros, where, ops.reshape(grad, places.dims), 0, "add")
    return ops.reshape(found[:, :total], x.dims)


def _avg_pool_grad(grad: Tensor, size: Any, exclusive: bool, **window: Any) -> Tensor:
    kernel, strides, rank = window["kernel"], window["strides"], len(size)
    for axis, (before, after) in enumerate(window["pads"]):
        starts = ops.iota(grad.dims[2 + axis]) * strides[axis] - before
        low, high = (0, size[axis]) if exclusive else (-before, size[axis] + after)
        met = ops.minimum(starts + kernel[axis], high) - ops.maximum(starts, low)
        grad = grad / ops.expand_dims(ops.cast(met, grad.dtype), *range(1, rank - axis))
    planes = ops.reshape(grad, (math.prod(grad.dims[:2]), 1, *grad.dims[2:]))
    geometry = {"strides": strides, "pads": covering_pads(size, **window), "dilations": (1,) * rank}
    ones = ops.full((1, 1, *kernel), 1, grad.dtype)
    spread = conv_transpose(planes, ones, size, groups=1, **geometry)
    return ops.reshape(spread, (*grad.dims[:2], *size))


def _conv_weight(
    x: Tensor, y: Tensor, kernel: Any, strides: Any, pads: Any, dilations: Any, groups: int
) -> Tensor:
    def by_group(image: Tensor) -> Tensor:
        return ops.reshape(ops.move_axis(image, 1, 0), (groups, image.dims[1] // groups, -1))

    x, rows, taps = ops.pad(x, [(0, 0), (0, 0), *pads]), by_group(y), []
    for tap in itertools.product(*map(range, kernel)):
        axes = zip(tap, dilations, strides, y.dims[2:])
        key = [slice(k * gap, k * gap + (n - 1) * step + 1, step) for k, gap, step, n in axes]
        met = ops.with_shape(x[:, :, *key], (*x.dims[:2], *y.dims[2:]))
        taps.append(rows @ ops.matrix_transpose(by_group(met)))
    return ops.reshape(ops.stack(taps, 3), (y.dims[1], x.dims[1] // groups, *kernel))


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "max_pool_grad": _max_pool_grad,
    "avg_pool_grad": _avg_pool_grad,
    "conv_weight": _conv_weight,
    "resize_grad": SHARED["resize_grad"],
}
