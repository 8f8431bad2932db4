"""Turns a transposed convolution whose windows do not overlap into a pointwise one and a shuffle.

The shuffle then moves down past the work on single pixels that follows, which so can be the
convolution's tail, and past further such convolutions. Only the last result is rearranged.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, again, constant, constant_of
from sampan.compiler.passes.weight_folding import is_unpadded
from sampan.runtime import ops, symbolic
from sampan.runtime.op import Trait, names_with
from sampan.runtime.ops.convolution import conv
from sampan.runtime.tensor import Tensor, payload, wrap


class _Unshuffled(NamedTuple):
    """An image whose pixels are blocks: [batch, last block * channel, y, x * earlier blocks]."""

    x: Tensor
    # The rows and columns of the blocks, from the largest to the smallest.
    blocks: list[tuple[int, int]]
    width: Any

    @property
    def channels(self) -> int:
        return self.x.dims[1] // math.prod(self.blocks[-1])


def _shuffled(image: _Unshuffled, sweep: Sweep) -> Tensor:
    (batch, _, height, _), sizes = image.x.dims, [n for block in image.blocks for n in block]
    pixels = ops.transpose(image.x, (0, 2, 3, 1))
    pixels = ops.reshape(pixels, (batch, height, image.width, *sizes, image.channels))
    last = pixels.ndim - 1
    pixels = ops.transpose(pixels, (0, 1, *range(3, last, 2), 2, *range(4, last, 2), last))
    size = height * math.prod(sizes[::2]), image.width * math.prod(sizes[1::2])
    result = ops.transpose(ops.reshape(pixels, (batch, *size, image.channels)), (0, 3, 1, 2))
    sweep.memo[_shuffled, payload(result)] = image
    return result


def _unshuffled(value: Value, sweep: Sweep) -> _Unshuffled | None:
    return sweep.memo.get((_shuffled, value)) if sweep.readers(value) <= 1 else None


def _conv_transpose(node: Node, sweep: Sweep) -> Any:
    x, weight, attrs = node.inputs[0], constant_of(node.inputs[1]), node.attrs
    if weight is None or weight.ndim != 4 or not weight.size or attrs["groups"] != 1:
        return None
    inputs, _, rows, columns = weight.shape
    tiles = tuple(attrs["strides"]) == (rows, columns) and tuple(attrs["dilations"]) == (1, 1)
    exact = symbolic.same_shape(attrs["size"], (x.shape[2] * rows, x.shape[3] * columns))
    if not (tiles and exact and is_unpadded(node)):
        return None
    source, blocks, width = _unshuffled(x, sweep) or (wrap(x), [], x.shape[3])
    if blocks:
        batch, _, height, across = source.dims
        shape = batch, height, across * math.prod(blocks[-1]), inputs
        source = ops.transpose(
            ops.reshape(ops.transpose(source, (0, 2, 3, 1)), shape), (0, 3, 1, 2)
        )
    matrix = constant(weight.transpose(2, 3, 1, 0).reshape(-1, inputs, 1, 1), x.dtype)
    y = conv(source, matrix, (1, 1), ((0, 0), (0, 0)), (1, 1), 1)
    return _shuffled(_Unshuffled(y, [*blocks, (rows, columns)], width), sweep)


def _per_pixel(node: Node, sweep: Sweep) -> Any:
    arrays = list(map(constant_of, node.inputs))
    varying = [x for x, array in zip(node.inputs, arrays) if array is None]
    image = _unshuffled(varying[0], sweep) if len(varying) == 1 else None
    if image is None or not symbolic.same_shape(varying[0].shape, node.outputs[0].shape):
        return None
    operands = []
    for x, array in zip(node.inputs, arrays):
        if array is None or array.size == 1:
            operands.append(image.x if array is None else wrap(x))
        elif array.shape[-3:] == (array.size, 1, 1):
            operands.append(constant(np.tile(array, (math.prod(image.blocks[-1]), 1, 1)), x.dtype))
        else:
            return None
    return _shuffled(image._replace(x=again(node, *operands)), sweep)


def rules() -> Rules:
    """Return the table, for the elementwise ops that are defined by now."""
    per_pixel = dict.fromkeys(names_with(Trait.ELEMENTWISE), _per_pixel)
    return {**per_pixel, "conv_transpose": _conv_transpose}
