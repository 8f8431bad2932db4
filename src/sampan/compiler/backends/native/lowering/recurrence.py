"""Lowers the steps of a recurrent layer, forward and backward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.backends.native.code.compiling import Recipe
from sampan.compiler.backends.native.kernels.cells import (
    CELLS,
    Layer,
    steps_backward,
    steps_forward,
)
from sampan.compiler.backends.native.kernels.contraction import block_for
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.lowering.direct import launch, with_adjacent_columns
from sampan.compiler.backends.native.lowering.maps import copied, vector_for
from sampan.compiler.backends.native.lowering.products import fixed, packed
from sampan.compiler.backends.native.lowering.state import Lowering, lowers
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.compiler.backends.native.running.registers import REGISTER
from sampan.runtime import symbolic

# Each step reads all the weights, which this many sequences repay.
_ENOUGH_ROWS = 16
# What a cell's arithmetic costs for one element of a gate.
_GATE_COST = 40


def _run_steps(
    g: Lowering,
    kernel: Callable[[Layer], Recipe],
    cell: str,
    weight: View,
    rest: Sequence[View],
    shape: Sequence[Any],
    given: dict[str, Any],
) -> list[View]:
    """Return the last states. `weight` is [depth, column], and `rest` the states and lengths."""
    (steps, batch, hidden), (depth, columns), names = shape, weight.shape, CELLS[cell].states
    states = [copied(g, g.restated(state, (batch, hidden))) for state in rest[: len(names)]]
    given |= zip(names, states)
    for lengths in rest[len(names) :]:
        given["lengths"] = g.restated(lengths, (batch,))
    # Threads share the batch, so a tile has no more than half of it.
    rows = min(max(batch // 2, 1), _ENOUGH_ROWS) if type(batch) is int else _ENOUGH_ROWS
    block = block_for(weight.element, rows, fixed(columns) or None)
    lanes, ragged = vector_for(hidden)
    layer = Layer(cell, block, weight.element.times(lanes), ragged, "lengths" in given)
    panels = parts_of(columns, block.width)
    given["w"] = packed(g, weight.with_axes(0, 0, [1], [0]), block).address
    given["held"] = g.new([batch, panels * block.width], weight.dtype)
    given |= {"steps": steps, "hidden": hidden, "depth": depth, "panels": panels}
    share = symbolic.build("floor_divide", batch, g.plan.symbol_for(REGISTER["threads"]))
    least = symbolic.minimum(symbolic.maximum(share, 1), _ENOUGH_ROWS)
    cost = product([steps, CELLS[cell].gates, hidden, hidden + _GATE_COST])
    extent = Extent(batch, 1, cost, least_rows=least)
    launch(g, kernel(layer), extent, given, [steps, batch, depth, columns, 2])
    return states


@lowers("cell_steps")
def _forward(
    g: Lowering,
    fed: View,
    weight: View,
    bias: View,
    *rest: View,
    cell: str,
    reverse: bool,
    keeps: bool,
) -> list[View]:
    (steps, batch, _), hidden = fed.shape, weight.shape[1]
    width = CELLS[cell].gates * hidden
    g.plan.require_equal([fed.shape[2], weight.shape[0], *bias.shape], [width] * 3)
    y = g.new(shape := (steps, batch, hidden), fed.dtype)
    kept = g.new((steps, batch, keeps * CELLS[cell].kept * hidden), fed.dtype)
    given = {"fed": with_adjacent_columns(g, fed), "y": y, "kept": kept, "descends": reverse}
    given["bias"] = with_adjacent_columns(g, bias).with_axes(0, 0, [1], [0])
    weight = g.restated(weight, (width, hidden)).permuted([1, 0])
    last = _run_steps(g, lambda x: steps_forward(x, keeps), cell, weight, rest, shape, given)
    return [kept, y, *last]


@lowers("cell_steps_grad")
def _backward(
    g: Lowering, kept: View, for_y: View, weight: View, *rest: View, cell: str, reverse: bool
) -> list[View]:
    (steps, batch, _), hidden = kept.shape, weight.shape[1]
    width, shape = CELLS[cell].gates * hidden, (steps, batch, hidden)
    kept = with_adjacent_columns(g, g.restated(kept, (steps, batch, CELLS[cell].kept * hidden)))
    shares = [g.new((steps, batch, width), kept.dtype) for _ in range(1 + CELLS[cell].is_split)]
    given = {"kept": kept, "for fed": shares[0], "for held": shares[-1], "descends": not reverse}
    given["for y"] = with_adjacent_columns(g, g.restated(for_y, shape))
    weight = g.restated(weight, (width, hidden))
    return [*shares, *_run_steps(g, steps_backward, cell, weight, rest, shape, given)]
