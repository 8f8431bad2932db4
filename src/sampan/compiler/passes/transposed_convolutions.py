"""Turns a transposed convolution whose windows do not overlap into a pointwise one and a shuffle.

Engines run that much faster. The shuffle then moves down past the work on single pixels that
follows, which so stays in the blocked layout at the lower resolution.
"""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.affines import affine_of
from sampan.compiler.passes.rewriting import Rules, Sweep, again, constant, constant_of
from sampan.compiler.passes.weight_folding import is_unpadded, pointwise
from sampan.runtime import ops, symbolic
from sampan.runtime.ops.elementwise import ELEMENTWISE
from sampan.runtime.tensor import Tensor, payload, wrap

# Before the shuffle, the next weights are a block-diagonal matrix. This bounds its zeros' cost.
MAX_WIDTH = 64


def _shuffled(x: Tensor, factors: tuple[int, int], sweep: Sweep) -> Tensor:
    """Spread [N, C * rows * columns, H, W] out to [N, C, H * rows, W * columns]."""
    (batch, channels, height, width), (rows, columns) = x.dims, factors
    channels //= rows * columns
    # The engine is quick at a transpose that moves one axis, and slow at any other.
    blocks = ops.reshape(x, (batch * channels * rows, columns, height * width))
    blocks = ops.reshape(
        ops.matrix_transpose(blocks), (batch * channels, rows, height, width * columns)
    )
    blocks = ops.transpose(blocks, (0, 2, 1, 3))
    result = ops.reshape(blocks, (batch, channels, height * rows, width * columns))
    sweep.memo[_shuffled, payload(result)] = x, factors
    return result


def _unshuffled(value: Value, sweep: Sweep) -> tuple[Tensor, tuple[int, int]] | None:
    return sweep.memo.get((_shuffled, value)) if sweep.sole(value, "reshape") else None


def _conv_transpose(node: Node, sweep: Sweep) -> Any:
    x, weight, attrs = node.inputs[0], constant_of(node.inputs[1]), node.attrs
    if weight is None or weight.ndim != 4 or not weight.size or attrs["groups"] != 1:
        return None
    (inputs, outputs, rows, columns), covered = weight.shape, attrs["size"]
    tiles = tuple(attrs["strides"]) == (rows, columns) and tuple(attrs["dilations"]) == (1, 1)
    exact = symbolic.same_shape(covered, (x.shape[2] * rows, x.shape[3] * columns))
    if not (tiles and exact and is_unpadded(node)):
        return None
    earlier = _unshuffled(x, sweep)
    if earlier is None or outputs * rows * columns * math.prod(earlier[1]) > MAX_WIDTH:
        return _shuffled(pointwise(wrap(x), weight.reshape(inputs, -1).T), (rows, columns), sweep)
    source, (down, across) = earlier
    matrix = np.einsum("iors,ac,bd->oarbsicd", weight, np.eye(down), np.eye(across))
    y = pointwise(source, matrix.reshape(-1, source.dims[1]))
    return _shuffled(y, (down * rows, across * columns), sweep)


def _per_pixel(node: Node, sweep: Sweep) -> Any:
    earlier = _unshuffled(node.inputs[0], sweep)
    if earlier is None:
        return None
    x, factors = earlier
    if len(node.inputs) == 1:
        return _shuffled(again(node, x), factors, sweep)
    affine = affine_of(node)
    vectors = affine and affine.along(1)
    if node.op.name != "add" or vectors is None:
        return None
    bias = vectors[1].repeat(math.prod(factors)).reshape(1, -1, 1, 1)
    return _shuffled(x + constant(bias, x.dtype), factors, sweep)


def rules() -> Rules:
    """Return the table, for the elementwise ops that are defined by now."""
    return {**dict.fromkeys(ELEMENTWISE, _per_pixel), "conv_transpose": _conv_transpose}
