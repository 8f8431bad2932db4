"""Lowers sorting, the choice of the largest few, and the search in sorted rows."""

from __future__ import annotations

from typing import Any

from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.ordering import (
    ENTRY,
    MAX_IN_SCRATCH,
    bisection,
    first_in_order,
)
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.direct import (
    launch,
    unless_kinds,
    with_adjacent_columns,
)
from sampan.compiler.backends.native.lowering.movement import reshape
from sampan.compiler.backends.native.lowering.state import Lowering, lowers
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.runtime import dtypes, symbolic

_odd_elements = unless_kinds("biuf")
# What it costs to look at an element, and to sort or to search for one.
_LOOK_COST, _SORT_COST = 8, 1500


def _matrix(g: Lowering, x: View) -> View:
    return reshape(g, x, (product(x.shape[:-1]), x.shape[-1]))


@lowers("top_positions", refuses=_odd_elements)
def _top(g: Lowering, x: View, k: Any, axis: int, largest: bool) -> View:
    order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
    x = x.permuted(order)
    source = with_adjacent_columns(g, _matrix(g, x))
    rows, length = source.shape
    g.plan.require((k >= 0) & (k <= length))
    out, room = g.new([rows, k], dtypes.int64), symbolic.minimum(2 * k + 8, length)
    spare = g.new([rows, symbolic.select(room > MAX_IN_SCRATCH, 2 * ENTRY * room, 0)], dtypes.uint8)
    given = {"x": source, "out": out, "spare": spare, "length": length, "wanted": k, "room": room}
    extent = Extent(symbolic.select(k > 0, rows, 0), 1, length * _LOOK_COST + room * _SORT_COST)
    launch(g, first_in_order(x.element.times(target().lanes), largest), extent, given)
    back = [order.index(axis) for axis in range(len(order))]
    return reshape(g, out, (*x.shape[:-1], k)).permuted(back)


@lowers("argsort", refuses=_odd_elements)
def _argsort(g: Lowering, x: View, axis: int, descending: bool) -> View:
    return _top(g, x, x.shape[axis], axis, bool(descending))


@lowers("search_sorted", refuses=_odd_elements)
def _search(g: Lowering, rows: View, values: View, right: bool) -> View:
    if len(rows.shape) == 1:
        x = reshape(g, values, (1, product(values.shape)))
    else:
        g.plan.require_equal(rows.shape[:-1], values.shape[:-1])
        x = _matrix(g, values)
    out = g.new(x.shape, dtypes.int64)
    given = {"sorted": _matrix(g, rows), "x": x, "out": out, "length": rows.shape[-1]}
    launch(g, bisection(x.element, right), Extent(x.shape[0], x.shape[1], _SORT_COST), given)
    return reshape(g, out, values.shape)
