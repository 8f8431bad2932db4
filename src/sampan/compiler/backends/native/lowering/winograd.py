"""Lowers a 3x3 convolution to Winograd's transforms around a grouped product, where that pays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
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
)
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, elements_of, product, times
from sampan.compiler.backends.native.running import memory
from sampan.compiler.backends.native.running.plan import Stage
from sampan.runtime.op import Array

_MIN_CHANNELS = 16
# In multiply-adds: transforming one channel of one position, fetching one weight from afar, and
# transforming one anew.
_TRANSFORM, _FETCH, _REMAKE = 10, 10, 40
# Between two rows, so that their cache lines do not all compete for the same few places.
_GAP = 16


def is_plain(geometry: Geometry, element: Type, *channels: int) -> bool:
    """Whether a convolution is one that the transforms serve, whatever its window."""
    is_dense = {*geometry.strides, *geometry.dilations} == {1}
    return is_dense and element == F32 and min(channels) >= _MIN_CHANNELS


def _fits(geometry: Geometry, element: Type, *channels: int) -> bool:
    return list(geometry.kernel) == [3, 3] and is_plain(geometry, element, *channels)


def time_of(
    shape: Sequence[int], depth: int, side: int | None, taps: int = 9, each_weight: int = _FETCH
) -> int:
    """Estimate a result of some shape. `each_weight` is a weight's cost beside its products."""
    images, filters, height, width = shape
    if side is None:
        return taps * depth * filters * (images * height * width + each_weight)
    squares: int = images * parts_of(height, side) * parts_of(width, side)
    products = depth * filters * (squares + each_weight)
    return (side + 2) ** 2 * (products + squares * (depth + filters) * _TRANSFORM)


def _best_side(
    g: Lowering, result: View, depth: int, each_weight: int, directly: int
) -> int | None:
    """The last two are what a weight costs beside its products, transformed and as it is."""
    shape = list(map(g.plan.likely, result.shape))
    costs = {None: directly, 2: each_weight, 4: each_weight}
    return min(costs, key=lambda side: time_of(shape, depth, side, 9, costs[side]))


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


def _transform_weights(w: Array, matrix: Array, plain: Array, panels: Array) -> None:
    """Fill both from constant weights, a panel at a time, which stays in the cache."""
    both, (_, count, depth, width) = np.kron(matrix, matrix).astype(np.float32), panels.shape
    for number in range(count):
        columns = slice(number * width, (number + 1) * width)
        part, taps = w[..., columns], np.zeros((3, 3, depth, width), "f4")
        valid = taps[..., : part.shape[-1]]
        valid[...] = part
        plain[..., columns] = valid
        np.matmul(both, taps.reshape(9, -1), out=panels[:, number].reshape(len(both), -1))


def _transformed_weights(g: Lowering, w: View, side: int, block: Block) -> tuple[View, View]:
    """Return the weights as [y, x, depth, filter], and the panels of each position."""
    (filters, depth, _, _), reach, w = w.shape, side + 2, w.permuted([2, 3, 1, 0])
    matrix = filter_matrix(side)
    if (array := elements_of(w)) is not None:
        plain = memory.empty(array.shape, array.dtype)
        panels = memory.empty([reach**2, parts_of(filters, block.width), depth, block.width], "f4")
        g.plan.preparations.append(
            functools.partial(_transform_weights, array, matrix, plain, panels)
        )
        return g.constant(plain), g.constant(panels)
    w = copied(g, w)
    made = g.new([reach, reach, parts_of(filters, block.width), depth, block.width], w.dtype)
    _transform_squares(g, matrix, w.permuted([2, 0, 1, 3]), made.permuted([3, 0, 1, 2, 4]), filters)
    return w, made


def _add_rows(arguments: Arguments, name: str, view: View, channels: int) -> None:
    arguments.operand(name, view, view.strides[:-1])
    arguments.note_rows(name, view, view.shape, view.strides)
    arguments["position"] = channels * F32.size


def input_work(g: Lowering, where: Arguments, depth: int, side: int, out: Arguments) -> Work:
    """Return the work that transforms an image. `out` says where each square's positions go."""
    out.update(where, columns=depth, padding=g.constant(np.zeros(depth, "f4")).address)
    rows = product([where[f"size.{axis}"] for axis in range(3)])
    extent = Extent(rows, depth, (side + 2) ** 2 * _TRANSFORM, 1, 64, 4)
    return Work(extent, [Stage(winograd_input(side, F32.times(target().lanes)), out)])


def output_work(
    tail: Expression, out: View, where: Arguments, plain: View | None, side: int
) -> Work:
    """Return the work that transforms products back. The caller adds those, as the operand "x".

    With the `plain` weights, [y, x, depth, filter], it mends the squares that are not finite.
    """
    formula, last = image_formula(tail, out)
    type, filters = F32.times(target().lanes), out.shape[1]
    last.rows.clear()
    if formula.is_long and filters % (2 * type.lanes) == 0:
        type = type.times(2 * type.lanes)
    last.update(where, height=out.shape[2], width=out.shape[3])
    last.update({name.replace("x", "image"): where[name] for name in ("x", "x.0", "x.1", "x.2")})
    last.update(w=plain.address if plain else 0, depth=plain.shape[2] if plain else 0)
    rows = product([where[f"size.{axis}"] for axis in range(3)])
    extent = Extent(rows, filters, (side + 2) ** 2 * _TRANSFORM + side**2 * formula.cost, 1, 64, 4)
    return Work(extent, [Stage(winograd_output(side, type, formula), last)])


def _transformed_pixels(
    g: Lowering, x: View, where: Arguments, squares: list[Any], side: int
) -> View:
    depth, arguments = x.shape[1], Arguments()
    pixels = g.new([*squares, (side + 2) ** 2 * depth + _GAP], x.dtype)
    _add_rows(arguments, "out", pixels, depth)
    g.run(input_work(g, where, depth, side, arguments))
    return pixels


def convolve(
    g: Lowering,
    tail: Expression,
    out: View,
    x: View,
    w: View,
    geometry: Geometry,
    side: int,
    mends: bool = True,
) -> None:
    """Emit the three stages. Unless it `mends`, what is not finite spreads over its square."""
    (filters, depth, _, _), positions = w.shape, (side + 2) ** 2
    squares = [out.shape[0], parts_of(out.shape[2], side), parts_of(out.shape[3], side)]
    block = block_for(F32, fixed(product(squares)), filters)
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

    work = output_work(tail, out, where, plain if mends else None, side)
    _add_rows(work.arguments, "x", products, columns)
    g.run(work, finishes=products.buffer)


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
