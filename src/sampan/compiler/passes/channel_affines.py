"""Writes the scales and shifts that are left between convolutions as one batch norm.

ONNX Runtime runs that in its blocked layout, which it leaves for arithmetic with a constant.
"""

from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.affines import AFFINE_OPS, affine_chain
from sampan.compiler.passes.channel_padding import has_constant_weights, keeps_channels
from sampan.compiler.passes.rewriting import ANY, Rules, Sweep, constant
from sampan.runtime.ops.normalization import batch_norm
from sampan.runtime.tensor import wrap


def _mark(node: Node, sweep: Sweep) -> None:
    """Follow which values the engine holds in its blocked layout."""
    blocked = sweep.memo.setdefault(_mark, set())
    if has_constant_weights(node) or (
        not blocked.isdisjoint(node.inputs) and (keeps_channels(node) or node.op.name == "concat")
    ):
        blocked.update(node.outputs)


def _affine(node: Node, sweep: Sweep) -> Any:
    _mark(node, sweep)
    affine = affine_chain(node, sweep) if sweep.memo[_mark] else None
    if affine is None or affine.x not in sweep.memo[_mark] or not affine.movable:
        return None
    is_bias = node.op.name == "add" and sweep.sole(affine.x, "conv")
    if affine.steps == 1 and (is_bias or node.op.name == "batch_norm"):
        return None
    vectors = affine.along(1)
    if vectors is None:
        return None
    unit = np.ones_like(vectors[0])
    scale, shift, mean, variance = (constant(v, affine.x.dtype) for v in (*vectors, 0 * unit, unit))
    return batch_norm(wrap(affine.x), scale, shift, mean, variance, 0.0)


RULES: Rules = {ANY: _mark, **dict.fromkeys(AFFINE_OPS, _affine)}
