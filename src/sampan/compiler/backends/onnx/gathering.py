"""Lowerings of the ops that read and write at positions given by tensors."""

import math
from collections.abc import Sequence

from sampan.compiler.backends.onnx.emitter import Emitter, Wire
from sampan.compiler.backends.onnx.table import lowers
from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.shapes import replaced

_REDUCTIONS = {"assign": "none", "add": "add", "maximum": "max", "minimum": "min", "product": "mul"}


def _flat_index(g: Emitter, indices: Sequence[Wire], sizes: Shape) -> Wire:
    """Return the positions in the axes of these sizes when they are merged into one."""
    if len(indices) == 1:
        return indices[0]
    # Looking each index up in a range checks it, and counts a negative one from the end.
    flat, *rest = (g("Gather", g.range(size), index) for index, size in zip(indices, sizes))
    for index, size in zip(rest, sizes[1:]):
        flat = g("Add", g("Mul", flat, size), index)
    return flat


@lowers("gather", widens=False)
def _gather(g: Emitter, x: Wire, *indices: Wire, axis: int) -> Wire:
    end = axis + len(indices)
    sizes = x.shape[axis:end]
    if len(indices) > 1:
        x = g.reshape(x, (*x.shape[:axis], math.prod(sizes), *x.shape[end:]))
    return g("Gather", x, _flat_index(g, indices, sizes), axis=axis)


@lowers("scatter")
def _scatter(g: Emitter, x: Wire, values: Wire, *indices: Wire, axis: int, combine: str) -> Wire:
    # ScatterND would need no expanded index, but its threads race on repeated positions.
    end = axis + len(indices)
    sizes, outer, inner = x.shape[axis:end], math.prod(x.shape[:axis]), math.prod(x.shape[end:])
    if symbolic.same(outer * inner, 0):
        # ONNX Runtime would drop the Expand to a size of 0.
        return x
    count = math.prod(values.shape[axis : len(values.shape) - len(x.shape[end:])])
    index = g.reshape(_flat_index(g, indices, sizes), (1, count, 1))
    index = g("Expand", index, (outer, count, inner))

    def scattered(x: Wire, values: Wire, reduction: str) -> Wire:
        rows = g.reshape(x, (outer, math.prod(sizes), inner))
        values = g.reshape(values, (outer, count, inner))
        return g("ScatterElements", rows, index, values, axis=1, reduction=reduction)

    result = scattered(x, values, _REDUCTIONS[combine])
    if combine in ("maximum", "minimum"):
        g.leave_nan_to_numpy(x)
        g.leave_nan_to_numpy(values)
        if (old := g.nan_marks(x)) and (new := g.nan_marks(values)):
            result = g.nan_where(scattered(old, new, "max"), result)
    return g.reshape(result, x.shape)


@lowers("scatter_product")
def _scatter_product(g: Emitter, *inputs: Wire) -> Wire:
    return _scatter(g, *inputs, axis=0, combine="product")


@lowers("take_along_axis", widens=False)
def _take_along_axis(g: Emitter, x: Wire, index: Wire, axis: int) -> Wire:
    for size, wanted in zip(replaced(x.shape, axis), replaced(index.shape, axis)):
        if symbolic.same(size, 1) and not symbolic.same(wanted, 1):
            x = g("Expand", x, replaced(index.shape, axis, 1))
            break
    return g("GatherElements", x, index, axis=axis)


@lowers("nonzero", widens=False)
def _nonzero(g: Emitter, x: Wire) -> Wire:
    truth = g.cast(x, dtypes.bool_)
    if x.shape:
        return g("Transpose", g("NonZero", truth))
    return g("Slice", g("Transpose", g("NonZero", g.reshape(truth, [1]))), [0], [0], [1])
