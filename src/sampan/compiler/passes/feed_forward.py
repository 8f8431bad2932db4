"""Runs two linear layers and the activation between them as pointwise convolutions.

In its blocked layout, ONNX Runtime adds the bias while a tile is in registers. That repays the
reordering of the rows at both ends if the hidden layer is wide.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.affines import affine_of
from sampan.compiler.passes.channel_padding import channel_block
from sampan.compiler.passes.rewriting import Rules, Sweep, again, constant, constant_of
from sampan.compiler.passes.weight_folding import pointwise
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor, wrap

MIN_HIDDEN, MIN_ROWS = 192, 64
# The engine blocks only channels that come in multiples of this.
_ALIGNMENT = 4
_ACTIVATIONS = ("relu", "gelu", "silu", "tanh", "sigmoid", "hardswish")


class _Linear(NamedTuple):
    x: Value
    weight: Array
    bias: Array

    def of_image(self, image: Tensor) -> Tensor:
        return pointwise(image, self.weight.T) + constant(
            self.bias.reshape(1, -1, 1, 1), image.dtype
        )


def _linear(add: Node | None, sweep: Sweep) -> _Linear | None:
    affine = affine_of(add)
    product = affine and sweep.sole(affine.x, "matmul")
    weight = constant_of(product.inputs[1]) if product else None
    if not affine or not product or weight is None or weight.ndim != 2:
        return None
    fits = weight.size and not np.any(np.remainder(weight.shape, _ALIGNMENT))
    vectors = affine.along(-1) if fits and affine.x.dtype is dtypes.float32 else None
    return vectors and _Linear(product.inputs[0], weight, vectors[1])


def _add(node: Node, sweep: Sweep) -> Any:
    last = _linear(node, sweep) if channel_block() > 1 else None
    activation = last and len(last.weight) >= MIN_HIDDEN and sweep.sole(last.x, *_ACTIVATIONS)
    first = activation and _linear(sweep.sole(activation.inputs[0], "add"), sweep)
    if not last or not activation or not first:
        return None
    rows = first.x.shape[:-1]
    if math.prod(getattr(size, "hint", size) or 0 for size in rows) < MIN_ROWS:
        return None
    # Without rows there is no image, since a convolution refuses one without pixels.
    images, width = symbolic.minimum(math.prod(rows), 1), symbolic.maximum(math.prod(rows), 1)
    pixels = ops.reshape(wrap(first.x), (images, 1, width, len(first.weight)))
    image = last.of_image(again(activation, first.of_image(ops.transpose(pixels, (0, 3, 1, 2)))))
    return ops.reshape(ops.transpose(image, (0, 2, 3, 1)), node.outputs[0].shape)


RULES: Rules = {"add": _add}
