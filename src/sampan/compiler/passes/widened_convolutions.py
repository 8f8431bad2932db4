"""Convolves the narrow input of a widening pointwise convolution, instead of its wide result."""

from typing import Any

from sampan.compiler.ir.fused import CONV_EACH
from sampan.compiler.ir.program import Value
from sampan.compiler.passes.channel_gates import is_positive_gate, widening
from sampan.compiler.passes.rewriting import constant, constant_of, producer
from sampan.compiler.passes.weight_folding import input_of_joined
from sampan.runtime import ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, Shape
from sampan.runtime.ops.convolution import conv
from sampan.runtime.tensor import Tensor, wrap

# The engine is this much slower with weights that it cannot pack ahead.
_UNPACKED_COST = 1.5


def _gated(y: Value) -> tuple[Value, Value, Array] | None:
    """Return what `channel_gates` leaves: each image's matrix and pixels, and the plain matrix."""
    reshape = producer(y, "reshape")
    product = reshape and producer(reshape.inputs[0], "matmul")
    scaled = product and producer(product.inputs[0], "multiply")
    gate = scaled and producer(scaled.inputs[0], "reshape")
    if not (product and scaled and gate and is_positive_gate(gate.inputs[0])):
        return None
    (matrices, pixels), (batch, channels, height, width) = product.inputs, y.shape
    matrix = constant_of(scaled.inputs[1])
    if matrix is None or matrix.ndim != 2 or not 0 < matrix.shape[1] < len(matrix):
        return None
    fits = symbolic.same_shape(matrices.shape, (batch, channels, matrix.shape[1]))
    fits &= symbolic.same_shape(pixels.shape, (batch, matrix.shape[1], height * width))
    return (matrices, pixels, matrix) if fits else None


def cost_of(y: Value) -> float:
    """Return the time that `convolved` takes, in input channels of a plain convolution."""
    if gated := _gated(y):
        return gated[1].shape[1] * _UNPACKED_COST
    found = widening(y)
    return found[1].shape[1] + int(found[2].any()) if found else y.shape[1]


def convolved(y: Value, size: Shape, weight: Array, geometry: dict[str, Any]) -> Tensor:
    """Convolve an image, broadcast to `size`, with a constant weight."""

    def spread(x: Tensor) -> Tensor:
        return ops.broadcast_to(x, (*x.dims[:2], *size))

    def through(x: Tensor, matrix: Array) -> Tensor:
        joined = (taps @ matrix).reshape(filters, *kernel, -1).transpose(0, 3, 1, 2)
        return conv(x, constant(joined, y.dtype), **geometry)

    batch, (filters, channels, *kernel) = y.shape[0], weight.shape
    taps = weight.transpose(0, 2, 3, 1).reshape(-1, channels)
    if gated := _gated(y):
        matrices, pixels, matrix = gated
        image = ops.reshape(wrap(pixels), (batch, pixels.shape[1], *y.shape[2:]))
        if (x := input_of_joined(image, taps, matrix)) is not None:
            weights = constant(taps, y.dtype) @ wrap(matrices)
            weights = ops.move_axis(
                ops.reshape(weights, (batch, filters, *kernel, x.dims[1])), 4, 2
            )
            return apply(CONV_EACH, spread(x), weights, **geometry)  # type: ignore[no-any-return]
    elif found := widening(y):
        source, matrix, bias = found
        if (x := input_of_joined(wrap(source.inputs[0]), taps, matrix)) is not None:
            result = through(spread(x), matrix)
            if not bias.any():
                return result
            # The padding has no bias, so the bias's share differs along the border.
            return through(ops.full((batch, 1, *size), 1, y.dtype), bias) + result
    return conv(spread(wrap(y)), constant(weight, y.dtype), **geometry)
