"""Folds scales, biases and batch norm into the weights of the convolution or product beside them.

What is left of each is one such op with constant weights, then at most the addition of a bias.
"""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.affines import AFFINE_OPS, Affine, affine_chain
from sampan.compiler.passes.rewriting import (
    Rules,
    Sweep,
    again,
    constant,
    constant_of,
    is_wide_float,
)
from sampan.runtime import symbolic
from sampan.runtime.op import Array, Shape
from sampan.runtime.tensor import Tensor, wrap


def is_unpadded(node: Node) -> bool:
    """Whether a convolution is certain to read nothing outside its input."""
    return all(symbolic.same(pad, 0) for pair in node.attrs["pads"] for pad in pair)


def is_pointwise(node: Node) -> bool:
    """Whether a convolution multiplies all the channels of each pixel by one matrix."""
    steps = (*node.inputs[1].shape[2:], *node.attrs["strides"], node.attrs["groups"])
    return is_unpadded(node) and all(symbolic.same(step, 1) for step in steps)


def has_constant_weights(node: Node) -> bool:
    """Whether a node is a convolution of float32 images with finite constant weights."""
    weight = constant_of(node.inputs[1]) if node.op.name == "conv" else None
    fits = weight is not None and weight.ndim == 4 and weight.dtype == np.float32
    return fits and bool(np.isfinite(weight).all())  # type: ignore[arg-type]


def input_of_joined(x: Tensor, left: Array, right: Array) -> Tensor | None:
    """Return what to give `left @ right`, so that infinities come out as from the two in turn.

    In turn, an infinity gives NaN unless all its terms have one sign. None means that this differs
    from one weight to the next, which the joined matrix cannot tell.
    """
    one_sign = np.abs(np.sign(left) @ np.sign(right)) == len(right)
    if one_sign.all():
        return x
    return None if one_sign.any() else x * 0 + x


def _keeps_range(weight: Array, scaled: Array) -> bool:
    """Whether scaled weights have neither overflowed nor faded away."""
    largest = np.abs(scaled).max()
    limits = np.finfo(scaled.dtype)
    return bool(limits.tiny / limits.eps < largest < np.inf or not weight.any())


def _channel_axis(node: Node) -> int:
    return -1 if node.op.name == "matmul" else 1


def _spread(node: Node, weight: Array, vector: Array, outputs: bool) -> Array:
    """Lay a number for each output or input channel out so that it broadcasts to `weight`."""
    vector = vector.astype(weight.dtype)
    if node.op.name == "matmul":
        return vector if outputs else vector[:, None]
    groups, ones = node.attrs["groups"], [1] * (weight.ndim - 2)
    if outputs == (node.op.name == "conv"):
        return vector.reshape(-1, 1, *ones)
    return vector.reshape(groups, -1, *ones).repeat(len(weight) // groups, 0)


def _biased(node: Node, y: Tensor, bias: Array) -> Tensor:
    if not bias.any():
        return y
    shape = (-1,) if node.op.name == "matmul" else (1, -1, *[1] * (y.ndim - 2))
    return y + constant(bias.reshape(shape), y.dtype)


def _weight_of(node: Node) -> Array | None:
    weight = constant_of(node.inputs[1])
    usable = weight is not None and weight.size and (node.op.name != "matmul" or weight.ndim == 2)
    return weight if usable else None


def _into_producer(node: Node, sweep: Sweep) -> Any:
    affine = affine_chain(node, sweep)
    source = affine and sweep.sole(affine.x, "conv", "conv_transpose", "matmul", "layer_norm")
    if affine is None or source is None:
        return None
    if affine.signs_zeros and not affine.shift.all():
        return None
    if source.op.name == "layer_norm":
        return _into_layer_norm(source, affine)
    weight, vectors = _weight_of(source), affine.along(_channel_axis(source))
    if weight is None or vectors is None:
        return None
    scale, shift = vectors
    if (scale != 1).any():
        scaled = weight * _spread(source, weight, scale, outputs=True)
        if not _keeps_range(weight, scaled):
            return None
        y = again(source, source.inputs[0], constant(scaled, affine.x.dtype))
    elif affine.steps == 1 and node.op.name == "add" and affine.shift.size == shift.size:
        return None
    else:
        y = again(source, *source.inputs)
    return _biased(source, y, shift)


def _into_layer_norm(source: Node, affine: Affine) -> Any:
    x, scale, bias = source.inputs[0], *map(constant_of, source.inputs[1:])
    vectors = affine.along(-1)
    if scale is None or bias is None or vectors is None or not scale.ndim:
        return None
    parameters = scale * vectors[0], bias * vectors[0] + vectors[1]
    return again(source, x, *(constant(array, x.dtype) for array in parameters))


def _joined(node: Node, weight: Array, earlier: Node) -> Any:
    """Make one op of two in a row, where that is less work."""
    first, x = _weight_of(earlier), earlier.inputs[0]
    if first is None or not is_wide_float(x):
        return None
    if node.op.name == "matmul":
        left, right = first, weight
        shape: Shape = (len(first), weight.shape[1])
    elif node.op.name == "conv" and is_pointwise(node) and earlier.attrs["groups"] == 1:
        left, right = weight.reshape(len(weight), -1), first.reshape(len(first), -1)
        shape = (len(weight), *first.shape[1:])
    else:
        return None
    if math.prod(shape) >= first.size + weight.size:
        return None
    product = (left @ right).reshape(shape)
    given = input_of_joined(wrap(x), left, right) if _keeps_range(weight, product) else None
    return None if given is None else again(earlier, given, constant(product, x.dtype))


def _from_input(node: Node, sweep: Sweep) -> Any:
    weight = _weight_of(node)
    if weight is None:
        return None
    if earlier := sweep.sole(node.inputs[0], node.op.name):
        return _joined(node, weight, earlier)
    affine = affine_chain(sweep.sole(node.inputs[0], *AFFINE_OPS), sweep)
    vectors = affine and affine.along(_channel_axis(node))
    if affine is None or vectors is None or not affine.movable:
        return None
    scale, shift = vectors
    bias = np.zeros(1)
    if shift.any():
        # Padding is zero after the shift and not before it, so there the shift must stay.
        if node.op.name != "matmul" and not (node.op.name == "conv" and is_unpadded(node)):
            return None
        terms = weight * _spread(node, weight, shift, outputs=False)
        terms = terms.T if node.op.name == "matmul" else terms.reshape(len(weight), -1)
        bias = terms.sum(1, np.float64)
    scaled = weight * _spread(node, weight, scale, outputs=False)
    if not _keeps_range(weight, scaled):
        return None
    return _biased(node, again(node, affine.x, constant(scaled, affine.x.dtype)), bias)


RULES: Rules = {
    **dict.fromkeys(AFFINE_OPS, _into_producer),
    **dict.fromkeys(("conv", "conv_transpose", "matmul"), _from_input),
}
