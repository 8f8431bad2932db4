"""Recognises unmasked attention over long sequences, which engines run without storing its scores.

On short sequences, or with a mask, their kernel is no faster than the two products.
"""

from typing import Any

from sampan.compiler.ir.fused import ATTENTION
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.affines import affine_of
from sampan.compiler.passes.rewriting import Rules, Sweep
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.tensor import Tensor, wrap

# Queries times keys.
MIN_SCORES = 1 << 18


def _unscaled(x: Value, sweep: Sweep) -> tuple[Value, float]:
    affine = affine_of(sweep.sole(x, "multiply", "divide"))
    if affine is None or affine.scale.size != 1 or affine.scale.item() <= 0:
        return x, 1.0
    return affine.x, affine.scale.item()


def _heads_joined(x: Tensor) -> Tensor:
    batch, heads, length, width = x.dims
    return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (batch, length, heads * width))


def _matmul(node: Node, sweep: Sweep) -> Any:
    softmax, value = sweep.sole(node.inputs[0], "softmax"), node.inputs[1]
    if softmax is None or softmax.attrs["axis"] != 3 or value.dtype is not dtypes.float32:
        return None
    scores, scale = _unscaled(softmax.inputs[0], sweep)
    product = sweep.sole(scores, "matmul")
    if product is None or len(scores.shape) != 4:
        return None
    # A scale of the query stays where it is, since it may be what keeps the product in range.
    query, key = product.inputs
    (batch, heads, queries, keys), width = scores.shape, query.shape[-1]
    wanted = [(queries, width), (width, keys), (keys, width)]
    shapes = zip((query, key, value), wanted)
    if not all(symbolic.same_shape(x.shape, (batch, heads, *sizes)) for x, sizes in shapes):
        return None
    count = getattr(queries * keys, "hint", queries * keys) or 0
    if count < MIN_SCORES or type(heads * width) is not int or not heads * width:
        return None
    operands = map(_heads_joined, (wrap(query), ops.matrix_transpose(wrap(key)), wrap(value)))
    result = apply(ATTENTION, *operands, heads=heads, scale=scale)
    return ops.transpose(ops.reshape(result, (batch, queries, heads, width)), (0, 2, 1, 3))


RULES: Rules = {"matmul": _matmul}
