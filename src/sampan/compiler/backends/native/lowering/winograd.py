"""Lowers a 3x3 convolution to Winograd's transforms around a grouped product, where that pays."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.loops import F32, Type
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.contraction import Block, block_for
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.kernels.winograd import (
    filter_matrix,
    result_matrix,
    winograd_input,
    winograd_output,
)
from sampan.compiler.backends.native.kernels.winograd_training import square_transform
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.images import Geometry, image_formula
from sampan.compiler.backends.native.lowering.launches import Arguments, Work
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.products import (
    Weights,
    contraction_work,
    fixed,
    packed,
)
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, elements_of, product, times
from sampan.compiler.backends.native.running.plan import Stage
from sampan.runtime.op import Array

_MIN_CHANNELS = 16
# In multiply-adds: transforming one channel of one position, fetching one weight from afar, and
# transforming one anew.
_TRANSFORM, _FETCH, _REMAKE = 10, 10, 40
# Between two rows, so that their cache lines do not all compete for the same few places.
_GAP = 16


def _fits(geometry: Geometry, element: Type, *channels: int) -> bool:
    is_plain = list(geometry.kernel) == [3, 3] and {*geometry.strides, *geometry.dilations} == {1}
    return is_plain and element == F32 and min(channels) >= _MIN_CHANNELS


def _best_side(
    g: Lowering, result: View, depth: int, each_weight: int, directly: int
) -> int | None:
    """The last two are what a weight costs beside its products, transformed and as it is."""
    images, filters, height, width = map(g.plan.likely, result.shape)

    def time(side: int | None) -> int:
        if side is None:
            return 9 * depth * filters * (images * height * width + directly)
        squares: int = images * parts_of(height, side) * parts_of(width, side)
        products = depth * filters * (squares + each_weight)
        return (side + 2) ** 2 * (products + squares * (depth + filters) * _TRANSFORM)

    return min((None, 2, 4), key=time)


def side_for(g: Lowering, w: View, geometry: Geometry, out: View) -> int | None:
    """Return the side of the squares that take least time, or None for the direct way."""
    array = elements_of(w)
    if not _fits(geometry, w.element, *w.shape[:2]) or not (
        array is None or np.isfinite(array).all()
    ):
        return None
    return _best_side(g, out, w.shape[1], _REMAKE if array is None else _FETCH, _FETCH)


def side_for_weight(g: Lowering, x: View, y: View, geometry: Geometry) -> int | None:
    """Return the same for the weight's gradient, whose transformed images are held whole."""
    if not _fits(geometry, x.element, x.shape[1], y.shape[1]):
        return None
    return _best_side(g, y, x.shape[1], _REMAKE, 0)


def _transform_squares(
    g: Lowering, matrix: Array, x: View, out: View, valid: int, **more: Any
) -> None:
    """`x` is [*rows, line, pixel, column], and `out` [*rows, line, pixel, panel, width]."""
    *rows, _, _, panels, width = out.shape
    arguments = Arguments(more, valid=valid, columns=panels)
    arguments.sizes([(size, []) for size in rows])
    for name, view in (("x", x), ("out", out)):
        arguments.operand(name, view, view.strides[: len(rows)])
        for part, step in zip(("line", "pixel", "panel"), view.strides[len(rows) :]):
            arguments[f"{name}.{part}"] = times(step, F32.size)
    lanes = min(target().lanes, width)
    recipe = square_transform(
        tuple(map(tuple, matrix.tolist())), F32.times(lanes), width // lanes, len(rows)
    )
    extent = Extent(
        product(rows), panels, max(matrix.shape) ** 2 * _TRANSFORM * width, least_rows=8
    )
    g.prepare(Work(extent, [Stage(recipe, arguments)]))


def _transformed_weights(g: Lowering, w: View, side: int, block: Block) -> tuple[View, View]:
    """Return the weights as [y, x, depth, filter], and the panels of each position."""
    (filters, depth, _, _), reach, w = w.shape, side + 2, w.permuted([2, 3, 1, 0])
    matrix = filter_matrix(side)
    if (array := elements_of(w)) is not None:
        array = np.ascontiguousarray(array)
        transformed = np.kron(matrix, matrix).astype(np.float32) @ array.reshape(9, -1)
        return g.constant(array), packed(
            g, g.constant(transformed.reshape(-1, depth, filters)), block
        )
    w = copied(g, w)
    panels = g.new([reach, reach, parts_of(filters, block.width), depth, block.width], w.dtype)
    _transform_squares(
        g, matrix, w.permuted([2, 0, 1, 3]), panels.permuted([3, 0, 1, 2, 4]), filters
    )
    return w, panels


def _add_rows(arguments: Arguments, name: str, view: View, channels: int) -> None:
    arguments.operand(name, view, view.strides[:-1])
    arguments.note_rows(name, view, view.shape, view.strides)
    arguments["position"] = channels * F32.size


def _transformed_pixels(
    g: Lowering, x: View, where: Arguments, squares: list[Any], side: int
) -> View:
    depth, positions = x.shape[1], (side + 2) ** 2
    pixels = g.new([*squares, positions * depth + _GAP], x.dtype)
    arguments = Arguments(where, columns=depth, padding=g.constant(np.zeros(depth, "f4")).address)
    _add_rows(arguments, "out", pixels, depth)
    extent = Extent(product(squares), depth, positions * _TRANSFORM, 1, 64, 4)
    g.run(Work(extent, [Stage(winograd_input(side, F32.times(target().lanes)), arguments)]))
    return pixels


def convolve(
    g: Lowering, tail: Expression, out: View, x: View, w: View, geometry: Geometry, side: int
) -> None:
    """Emit the three stages."""
    (filters, depth, _, _), positions = w.shape, (side + 2) ** 2
    squares = [out.shape[0], parts_of(out.shape[2], side), parts_of(out.shape[3], side)]
    rows, type = product(squares), F32.times(target().lanes)
    block = block_for(F32, fixed(rows), filters)
    columns = parts_of(filters, block.width) * block.width
    plain, panels = _transformed_weights(g, w, side, block)
    where = geometry.arguments(x, (squares[0], 0, *squares[1:]))
    pixels = _transformed_pixels(g, x, where, squares, side)

    products = g.new([*squares, positions * columns + _GAP], w.dtype)
    sums = Expression(g.plan, products.shape)
    sums.step("head", F32)
    weights = Weights(panels, block, 1, depth, positions, columns)
    work = contraction_work(sums, products, range(4), pixels, weights)
    work.operations = [*out.shape, 18 * depth]
    g.run(work, finishes=pixels.buffer)

    formula, last = image_formula(tail, out)
    last.rows.clear()
    if formula.is_long and filters % (2 * type.lanes) == 0:
        type = type.times(2 * type.lanes)
    last.update(where, height=out.shape[2], width=out.shape[3], depth=depth)
    last.update({name.replace("x", "image"): where[name] for name in ("x", "x.0", "x.1", "x.2")})
    last["w"] = plain.address
    _add_rows(last, "x", products, columns)
    extent = Extent(rows, filters, positions * _TRANSFORM + side**2 * formula.cost, 1, 64, 4)
    g.run(
        Work(extent, [Stage(winograd_output(side, type, formula), last)]), finishes=products.buffer
    )


def weight_gradient(g: Lowering, x: View, y: View, geometry: Geometry, side: int) -> View:
    """Sum the products of each position over the squares, and take those back to nine taps."""
    (images, filters, height, width), depth, reach = y.shape, x.shape[1], side + 2
    squares = [images, parts_of(height, side), parts_of(width, side)]
    count, block = product(squares), block_for(F32, depth, filters)
    panels = g.new([reach, reach, parts_of(filters, block.width), *squares, block.width], y.dtype)
    down, across = y.strides[2:]
    steps = y.strides[0], times(down, side), times(across, side), down, across, 1
    grads = y._replace(shape=(*squares, side, side, filters), strides=steps)
    spread = panels.permuted([3, 4, 5, 0, 1, 2, 6])
    _transform_squares(g, result_matrix(side).T, grads, spread, filters, height=height, width=width)
    pixels = _transformed_pixels(
        g, x, geometry.arguments(x, (images, 0, *squares[1:])), squares, side
    )

    columns = panels.shape[2] * block.width
    products = g.new([reach * reach, depth, columns], y.dtype)
    rows = pixels._replace(
        shape=(reach * reach, depth, count), strides=(depth, 1, pixels.shape[-1])
    )
    sums = Expression(g.plan, products.shape)
    sums.step("head", F32)
    weights = Weights(panels, block, 1, count, 1, columns)
    work = contraction_work(sums, products, range(3), rows, weights, [panels.strides[1], 0])
    work.operations = [*y.shape, 18 * depth]
    g.run(work)

    out = g.new([3, 3, depth, panels.shape[2], block.width], y.dtype)
    by_position = products.reshaped((reach, reach, depth, columns))
    assert by_position is not None
    source, result = by_position.permuted([2, 0, 1, 3]), out.permuted([2, 0, 1, 3, 4])
    _transform_squares(g, filter_matrix(side).T, source, result, columns)
    return out.with_axes(3, 5, [filters], [1]).permuted([3, 2, 0, 1])
