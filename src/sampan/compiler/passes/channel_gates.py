"""Moves a squeeze-and-excitation gate into the widening pointwise convolution before it.

The mean is taken of the narrow input, and the gate scales the weights rather than the wide result,
which is then written once and not read again.
"""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.affines import affine_of
from sampan.compiler.passes.rewriting import Rules, Sweep, again, constant, constant_of, producer
from sampan.compiler.passes.weight_folding import is_pointwise
from sampan.runtime import ops, symbolic
from sampan.runtime.op import Array
from sampan.runtime.tensor import wrap

# Each image gets weights of its own, which pays where it has more pixels than channels.
MAX_INPUTS, MIN_PIXELS, MIN_WIDENING = 64, 256, 2


def widening(y: Value) -> tuple[Node, Array, Array] | None:
    """Return the convolution that gives `y`, its matrix and its bias, if it is one to gate."""
    affine = affine_of(producer(y, "add"))
    source = producer(affine.x if affine else y, "conv")
    weight = constant_of(source.inputs[1]) if source and is_pointwise(source) else None
    if source is None or weight is None or weight.ndim != 4 or weight.dtype != np.float32:
        return None
    outputs, inputs = weight.shape[:2]
    vectors = affine.along(1) if affine else (None, np.zeros(outputs))
    if vectors is None or not 0 < inputs <= min(MAX_INPUTS, outputs / MIN_WIDENING):
        return None
    few_pixels = (math.prod(y.shape[2:]) < MIN_PIXELS) is True
    return None if few_pixels else (source, weight[:, :, 0, 0], vectors[1])


def _mean(node: Node, sweep: Sweep) -> Any:
    found = node.attrs == {"axes": (2, 3), "keepdim": True} and widening(node.inputs[0])
    if not found:
        return None
    source, _, bias = found
    mean = again(source, again(node, source.inputs[0]), source.inputs[1])
    return mean + constant(bias.reshape(1, -1, 1, 1), mean.dtype)


def _multiply(node: Node, sweep: Sweep) -> Any:
    for y, gate in (node.inputs, node.inputs[::-1]):
        found = symbolic.same_shape(gate.shape, (*y.shape[:2], 1, 1)) and widening(y)
        if found and sweep.sole(y, "conv", "add"):
            source, matrix, bias = found
            (batch, channels, *size), x = source.inputs[0].shape, wrap(source.inputs[0])
            pixels = ops.reshape(x, (batch, channels, math.prod(size)))
            if bias.any():
                ones = ops.full((batch, 1, math.prod(size)), 1, x.dtype)
                pixels, matrix = ops.concat([pixels, ones], 1), np.column_stack([matrix, bias])
            weights = ops.drop_dims(wrap(gate), 3) * constant(matrix, x.dtype)
            return ops.reshape(weights @ pixels, y.shape)
    return None


RULES: Rules = {"mean": _mean, "multiply": _multiply}
