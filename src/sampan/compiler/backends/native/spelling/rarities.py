"""Products of narrow integers as those of int32, and pooling over many axes as that over two."""

import math
from typing import Any

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.rewriting import Rules, Sweep, again
from sampan.runtime import dtypes, ops
from sampan.runtime.tensor import wrap


def _narrow_product(node: Node, sweep: Sweep) -> Any:
    dtype = node.outputs[0].dtype
    if dtype.is_inexact or dtype.itemsize >= 4:
        return None
    return ops.cast(again(node, *(ops.cast(wrap(x), dtypes.int32) for x in node.inputs)), dtype)


def _pooled_in_turn(node: Node, sweep: Sweep) -> Any:
    """Pool each slice of the first axis, and then across the slices."""
    x, attrs = wrap(node.inputs[0]), node.attrs
    if len(attrs["kernel"]) < 3:
        return None
    (batch, channels, depth, *size), counts = x.dims, node.outputs[0].shape[3:]
    alone = {"kernel": 1, "strides": 1, "pads": (0, 0)}
    slices = ops.with_shape(ops.move_axis(x, 2, 1), (batch * depth, channels, *size))
    slices = again(node, slices, **{name: attrs[name][1:] for name in alone})
    slices = ops.with_shape(slices, (batch, depth, channels, math.prod(counts)))
    across = {name: (attrs[name][0], one) for name, one in alone.items()}
    return ops.with_shape(again(node, ops.move_axis(slices, 1, 2), **across), node.outputs[0].shape)


RULES: Rules = {
    "matmul": _narrow_product,
    "max_pool": _pooled_in_turn,
    "avg_pool": _pooled_in_turn,
}
