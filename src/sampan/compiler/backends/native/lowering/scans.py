"""Lowers running totals, and the search for the elements that are not zero."""

from __future__ import annotations

from sampan.compiler.backends.native.kernels.scans import (
    COMBINERS,
    STRETCH,
    count_hits,
    place_hits,
    scan,
)
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.lowering.direct import (
    launch,
    unless_kinds,
    with_adjacent_columns,
)
from sampan.compiler.backends.native.lowering.maps import vector_for
from sampan.compiler.backends.native.lowering.movement import reshape
from sampan.compiler.backends.native.lowering.numbers import element
from sampan.compiler.backends.native.lowering.state import Lowering, lowers
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.runtime import dtypes, symbolic

# A total is ready some cycles after the one before it.
_STEP_COST = 60


def _scanned(g: Lowering, op: str, x: View, axis: int) -> View:
    shape = rows, length, columns = (
        product(x.shape[:axis]),
        x.shape[axis],
        product(x.shape[axis:][1:]),
    )
    source, out = with_adjacent_columns(g, reshape(g, x, shape)), g.new(shape, x.dtype)
    lanes, ragged = vector_for(columns, 2)
    rows = symbolic.select(length > 0, rows, 0)
    extent = Extent(rows, columns, length * max(_STEP_COST // lanes, 8), 1, 64)
    given = {"x": source, "out": out, "length": length}
    launch(g, scan(op, x.element.times(lanes), ragged), extent, given)
    return reshape(g, out, x.shape)


@lowers(*COMBINERS.keys() - {"logcumsumexp"}, refuses=unless_kinds("biuf"))
@lowers("logcumsumexp", refuses=unless_kinds("f"))
def _scan(g: Lowering, x: View, axis: int) -> View:
    return _scanned(g, g.nodes[0].op.name, x, axis)


@lowers("nonzero", refuses=unless_kinds("biuf"))
def _nonzero(g: Lowering, x: View) -> View:
    length = product(x.shape)
    # One more stretch than it takes, so that there is a last one.
    stretches = parts_of(length + 1, STRETCH)
    counts = g.new([stretches], dtypes.int64)
    given = {"x": with_adjacent_columns(g, reshape(g, x, (length,))), "length": length}
    launch(g, count_hits(x.element), Extent(stretches, 1, 4 * STRETCH), given | {"out": counts})
    ends = _scanned(g, "cumsum", counts, 0)
    total = g.plan.symbol_for(element(g, ends.sliced(0, stretches - 1, 1)))
    out = g.new([total, len(x.shape)], dtypes.int64)
    given |= {f"size.{axis}": size for axis, size in enumerate(x.shape)}
    given |= {"counts": counts, "ends": ends, "out": out}
    launch(g, place_hits(x.element, len(x.shape)), Extent(stretches, 1, 50 * STRETCH), given)
    return out
