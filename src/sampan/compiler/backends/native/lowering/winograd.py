"""Lowers a 3x3 convolution to Winograd's transforms around a grouped product, where that pays."""

from __future__ import annotations

import numpy as np

from sampan.compiler.backends.native.code.loops import F32
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.contraction import block_for
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.kernels.winograd import (
    filter_transform,
    winograd_input,
    winograd_output,
)
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.images import Geometry, image_formula
from sampan.compiler.backends.native.lowering.launches import Arguments, Work
from sampan.compiler.backends.native.lowering.products import (
    Weights,
    contraction_work,
    elements_of,
    fixed,
    packed,
)
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.compiler.backends.native.running.plan import Stage

_MIN_CHANNELS = 16
# In multiply-adds: transforming one channel of one position, and fetching one weight from afar.
_TRANSFORM, _FETCH = 10, 10
# Between two rows, so that their cache lines do not all compete for the same few places.
_GAP = 16


def side_for(g: Lowering, w: View, geometry: Geometry, out: View) -> int | None:
    """Return the side of the squares that take least time, or None for the direct way."""
    (filters, depth, *kernel), array = w.shape, elements_of(w)
    if kernel != [3, 3] or {*geometry.strides, *geometry.dilations} != {1} or w.element != F32:
        return None
    if array is None or min(filters, depth) < _MIN_CHANNELS or not np.isfinite(array).all():
        return None
    images, _, height, width = map(g.plan.likely, out.shape)

    def time(side: int | None) -> int:
        if side is None:
            return 9 * depth * filters * (images * height * width + _FETCH)
        squares: int = images * parts_of(height, side) * parts_of(width, side)
        products = depth * filters * (squares + _FETCH)
        return (side + 2) ** 2 * (products + squares * (depth + filters) * _TRANSFORM)

    return min((None, 2, 4), key=time)


def _add_rows(arguments: Arguments, name: str, view: View, channels: int) -> None:
    arguments.operand(name, view, view.strides[:-1])
    arguments.note_rows(name, view, view.shape, view.strides)
    arguments["position"] = channels * F32.size


def convolve(
    g: Lowering, tail: Expression, out: View, x: View, w: View, geometry: Geometry, side: int
) -> None:
    """Emit the three stages."""
    (filters, depth, _, _), positions = w.shape, (side + 2) ** 2
    squares = [out.shape[0], parts_of(out.shape[2], side), parts_of(out.shape[3], side)]
    rows, type = product(squares), F32.times(target().lanes)
    block = block_for(F32, fixed(rows), filters)
    columns = parts_of(filters, block.width) * block.width
    plain = np.ascontiguousarray(elements_of(w.permuted([2, 3, 1, 0])))
    transformed = filter_transform(side).astype(np.float32) @ plain.reshape(9, -1)
    panels = packed(g, g.constant(transformed.reshape(positions, depth, filters)), block)
    pixels, products = (g.new([*squares, positions * n + _GAP], w.dtype) for n in (depth, columns))
    where = geometry.arguments(x, (squares[0], 0, *squares[1:]))

    first = Arguments(where, columns=depth, padding=g.constant(np.zeros(depth, "f4")).address)
    _add_rows(first, "out", pixels, depth)
    extent = Extent(rows, depth, positions * _TRANSFORM, 1, 64, 4)
    g.run(Work(extent, [Stage(winograd_input(side, type), first)]))

    sums = Expression(g.plan, products.shape)
    sums.step("head", F32)
    weights = Weights(panels, block, 1, depth, positions, columns)
    work = contraction_work(sums, products, range(4), pixels, weights)
    work.operations = [*out.shape, 18 * depth]
    g.run(work, finishes=pixels.buffer)

    formula, last = image_formula(tail, out)
    last.rows.clear()
    last.update(where, height=out.shape[2], width=out.shape[3], depth=depth)
    last.update({name.replace("x", "image"): where[name] for name in ("x", "x.0", "x.1", "x.2")})
    last["w"] = g.constant(plain).address
    _add_rows(last, "x", products, columns)
    extent = Extent(rows, filters, positions * _TRANSFORM + side**2 * formula.cost, 1, 64, 4)
    g.run(
        Work(extent, [Stage(winograd_output(side, type, formula), last)]), finishes=products.buffer
    )
