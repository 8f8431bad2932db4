"""Rounds the operands of a product to bfloat16, two of which take the place of one float32."""

from __future__ import annotations

import numpy as np

from sampan.compiler.backends.native.code.loops import Type
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.maps import elementwise_work
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, dense_strides, elements_of
from sampan.runtime import dtypes

# With less depth or fewer columns, rounding the input would take longer than it saves.
_LEAST = 32


def takes_pairs(g: Lowering, w: View, depth: int, column: int) -> bool:
    """Whether a product with these weights, which have those two axes, is to round."""
    if not (g.bfloat16 and target().bfloat16 and w.dtype is dtypes.float32):
        return False
    if elements_of(w) is None:
        return False
    return bool(w.shape[depth] % 2 == 0 and min(w.shape[depth], w.shape[column]) >= _LEAST)


def paired(g: Lowering, x: View, axis: int) -> View:
    """Return a tensor whose axis has half the size, and is innermost in memory."""
    axis %= len(x.shape)
    order = [*(other for other in range(len(x.shape)) if other != axis), axis]
    if (array := elements_of(x)) is not None:
        rounded = array.transpose(order).astype(dtypes.bfloat16.numpy, order="C")
        return g.constant(rounded.view(np.float32)).permuted(np.argsort(order).tolist())
    expression, halves = Expression(g.plan, x.shape), g.new(x.shape, dtypes.int16, order)
    expression.step("to_bfloat16", Type("i", 16), expression.read(x))
    g.prepare(elementwise_work(expression, halves))
    shape = (*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :])
    return View(halves.buffer, dtypes.float32, shape, dense_strides(shape, order))
