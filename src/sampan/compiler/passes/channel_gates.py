"""Moves a squeeze-and-excitation gate into the widening pointwise convolution before it.

The mean is taken of the narrow input, and the gate scales the weights rather than the wide result,
which is then written once and not read again.
"""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, Value, scalars_in
from sampan.compiler.passes.affines import affine_of
from sampan.compiler.passes.rewriting import Rules, Sweep, again, constant, constant_of, producer
from sampan.compiler.passes.weight_folding import has_constant_weights, is_pointwise
from sampan.runtime import ops, symbolic
from sampan.runtime.op import Array, Trait
from sampan.runtime.tensor import Tensor, wrap

# Each image gets weights of its own, which pays where it has more pixels than channels.
MAX_INPUTS, MIN_PIXELS, MIN_WIDENING = 64, 256, 2
_SQUEEZE = {"axes": (2, 3), "keepdim": True}
_GATES = ("sigmoid", "hardsigmoid")
# A gate is followed back through this many nodes.
_MAX_DEPTH = 12


def widening(y: Value) -> tuple[Node, Array, Array] | None:
    """Return the convolution that gives `y`, its matrix and its bias, if it is one to gate."""
    affine = affine_of(producer(y, "add"))
    source = producer(affine.x if affine else y, "conv")
    weight = constant_of(source.inputs[1]) if source and is_pointwise(source) else None
    if source is None or weight is None or not has_constant_weights(source):
        return None
    outputs, inputs = weight.shape[:2]
    vectors = affine.along(1) if affine else (None, np.zeros(outputs))
    if vectors is None or not 0 < inputs <= min(MAX_INPUTS, outputs / MIN_WIDENING):
        return None
    few_pixels = (math.prod(y.shape[2:]) < MIN_PIXELS) is True
    return None if few_pixels else (source, weight[:, :, 0, 0], vectors[1])


def _mean(node: Node, sweep: Sweep) -> Any:
    found = node.attrs == _SQUEEZE and widening(node.inputs[0])
    if not found:
        return None
    source, _, bias = found
    mean = again(source, again(node, source.inputs[0]), source.inputs[1])
    return mean + constant(bias.reshape(1, -1, 1, 1), mean.dtype)


def is_positive_gate(gate: Value) -> bool:
    """Whether a value is finite and above 0 unless it is NaN, and so keeps every sign."""
    affine = affine_of(producer(gate, "add"))
    shifted = affine and (affine.shift > 0).all() and producer(affine.x, *_GATES)
    return bool(shifted or producer(gate, "sigmoid"))


def _widening_under(y: Value, gate: Value) -> tuple[Node, Array, Array] | None:
    return widening(y) if symbolic.same_shape(gate.shape, (*y.shape[:2], 1, 1)) else None


def _gated(y: Value, gate: Tensor, source: Node, matrix: Array, bias: Array) -> Tensor:
    (batch, channels, *size), x = source.inputs[0].shape, wrap(source.inputs[0])
    pixels = ops.reshape(x, (batch, channels, math.prod(size)))
    if bias.any():
        ones = ops.full((batch, 1, math.prod(size)), 1, x.dtype)
        pixels, matrix = ops.concat([pixels, ones], 1), np.column_stack([matrix, bias])
    weights = ops.drop_dims(gate, 3) * constant(matrix, x.dtype)
    return ops.reshape(weights @ pixels, y.shape)


def _multiply(node: Node, sweep: Sweep) -> Any:
    for y, gate in (node.inputs, node.inputs[::-1]):
        found = is_positive_gate(gate) and sweep.readers(y) <= 1 and _widening_under(y, gate)
        if found:
            return _gated(y, wrap(gate), *found)
    return None


def _excited(value: Value, x: Value, means: Array, depth: int = _MAX_DEPTH) -> Array | None:
    """Compute `value` for each of these means of `x`, if it depends on nothing else."""
    node = value.node
    if node is None or not depth or not value.dtype.is_floating_point:
        return None
    if node.op.name == "mean" and node.attrs == _SQUEEZE and node.inputs[0] is x:
        return means
    if (array := constant_of(value)) is not None:
        return array
    per_image = Trait.ELEMENTWISE in node.op.traits or node.op.name in ("conv", "batch_norm")
    if not per_image or next(scalars_in(node.attrs), None) is not None:
        return None
    inputs = [_excited(operand, x, means, depth - 1) for operand in node.inputs]
    if any(array is None for array in inputs):
        return None
    try:
        return node.op.kernel(*inputs, **node.attrs)  # type: ignore[no-any-return]
    except ValueError:  # a constant that differs from image to image
        return None


def _stays_open(gate: Value, x: Value, channels: int) -> bool:
    """Whether no infinity in `x` can close the gate. Several only turn more of it into NaN."""
    one = np.diag(np.full(channels, np.inf, np.float32))
    found = _excited(gate, x, np.concatenate([one, -one])[:, :, None, None])
    return found is not None and not (found == 0).any()


def _add(node: Node, sweep: Sweep) -> Any:
    """`y + y * gate` is `y * (gate + 1)`, except where an infinity meets a gate of 0."""
    for y, other in (node.inputs, node.inputs[::-1]):
        product = sweep.sole(other, "multiply")
        if product and y in product.inputs and sweep.readers(y) <= 2:
            gate = product.inputs[product.inputs[0] is y]
            found = producer(gate, *_GATES) and _widening_under(y, gate)
            if found and _stays_open(gate, found[0].inputs[0], found[1].shape[1]):
                return _gated(y, wrap(gate) + 1, *found)
    return None


RULES: Rules = {"mean": _mean, "multiply": _multiply, "add": _add}
