"""Lowers matrix products, and sets up the contraction for convolutions too."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.contraction import (
    MAX_ROWS,
    TABLE_ROWS,
    Block,
    Form,
    block_for,
    contraction,
)
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.maps import copied, copy_work
from sampan.compiler.backends.native.lowering.pairs import paired, takes_pairs
from sampan.compiler.backends.native.lowering.sparse import (
    Skipping,
    add_stages,
    has_zeros,
    skipping_for,
)
from sampan.compiler.backends.native.lowering.state import Lowering, Tail, lowers
from sampan.compiler.backends.native.lowering.views import (
    View,
    elements_of,
    merged,
    product,
    rows_of,
    times,
)
from sampan.compiler.backends.native.running import memory
from sampan.compiler.backends.native.running.plan import Stage
from sampan.compiler.ir.program import Node
from sampan.runtime import symbolic
from sampan.runtime.op import Array
from sampan.runtime.symbolic import same

# The sums of a longer depth are made in blocks of about this many terms.
_DEPTH_BLOCK = 512
_FAR = 64
_DTYPES = ("float32", "float64", "int32", "int64")


class Weights(NamedTuple):
    """Panels of [..., group, panel, tap, depth, width], and what they were packed from."""

    panels: View
    block: Block
    taps: Any
    depth: Any
    groups: int
    # Those of one group.
    columns: Any
    # Whether each element, as each of x, is two bfloat16.
    pairs: bool = False
    # How to skip the zeros of x, if at all.
    skipping: Skipping | None = None


def fixed(size: Any) -> int | None:
    """Return a size unless it is open."""
    return size if type(size) is int else None


def _fill(panels: Array, array: Array) -> None:
    """Copy [..., column] to [..., panel, width]."""
    (*outer, columns), width = array.shape, panels.shape[-1]
    whole, rest = divmod(columns, width)
    panels[..., :whole, :] = array[..., : whole * width].reshape(*outer, whole, width)
    if rest:
        panels[..., whole, :] = 0
        panels[..., whole, :rest] = array[..., whole * width :]


def packed(g: Lowering, w: View, block: Block, batch: int = 0) -> View:
    """Pack [*batch, group, *depth, column] as [*batch, group, panel, *depth, width]."""
    *outer, columns = w.shape
    width, last = block.width, len(outer)
    whole, shape = columns // width, [*outer, parts_of(columns, width), width]
    order = [*range(batch + 1), last, *range(batch + 1, last), last + 1]
    if (array := elements_of(w)) is not None:
        result = memory.empty([shape[axis] for axis in order], array.dtype)
        g.plan.preparations.append(
            functools.partial(_fill, result.transpose(np.argsort(order)), array)
        )
        return g.constant(result)
    out, step = g.new(shape, w.dtype, order), w.strides[-1]
    if not same(whole, 0):
        full = w.with_axes(last, last + 1, [whole, width], [times(step, width), step])
        g.prepare(copy_work(g, full, out.sliced(last, 0, whole)))
    if not same(rest := columns % width, 0):
        final = out.sliced(last, whole, 1).with_axes(last, last + 1, [], [])
        # What else the last panel holds gives results that are dropped, but it might be slow.
        zero = g.constant(np.zeros((), w.dtype.numpy))
        g.prepare(copy_work(g, zero, final.sliced(last, rest, (width - rest) % width)))
        source = w.sliced(last, times(whole, width), rest)
        g.prepare(copy_work(g, source, final.sliced(last, 0, rest)))
    return out.permuted(order)


def _even_parts(total: Any, most: int, multiple: int) -> int:
    """Return the size of the fewest equal parts of about `most` or less."""
    if type(total) is not int:
        return most
    return max(parts_of(parts_of(total, max(parts_of(total, most), 1)), multiple) * multiple, 1)  # type: ignore[no-any-return]


def depth_arguments(weights: Weights, size: int) -> tuple[dict[str, Any], int, bool]:
    """Return the arguments for the weights, how far to unroll, and whether there may be blocks."""
    _, block, taps, depth, groups, columns, _, skipping = weights
    unrolled = next((n for n in (4, 3, 5, 2) if type(depth) is int and depth % n == 0), 1)
    depth_block = _even_parts(depth, _DEPTH_BLOCK, skipping.span if skipping else unrolled)
    tap_block = _even_parts(taps, max(_DEPTH_BLOCK // depth_block, 1), 1)
    if type(depth) is not int:
        tap_block = symbolic.build("floor_divide", _DEPTH_BLOCK, symbolic.maximum(depth, 1)) + 1
    panels = parts_of(columns, block.width)
    arguments = {"depth": depth, "taps": taps, "depth block": depth_block, "tap block": tap_block}
    arguments |= {"columns": times(panels, groups), "group panels": panels}
    arguments |= {"group columns": columns, "x.group": times(depth, size)}
    arguments["w.panel"] = times(depth, times(taps, block.width * size))
    is_fixed = type(depth) is type(taps) is int
    return arguments, unrolled, not is_fixed or depth_block < depth or tap_block < taps


def contraction_work(
    expression: Expression,
    out: View,
    order: Sequence[int],
    x: View | None,
    weights: Weights,
    weight_strides: Sequence[Any] | None = None,
) -> Work:
    """Return the work for a product with a tail. The last axis of `order` has the columns.

    `x` is [*rows, depth] in that order, or None for a table. `weight_strides` are those of the
    panels along the rows' axes.
    """
    *outer, last = order
    views, none, block = [*expression.views, out], [0] * len(outer), weights.block
    strides = [[view.strides[axis] for axis in outer] for view in views]
    strides += [none if x is None else list(x.strides[:-1]), list(weight_strides or none)]
    axes = merged([out.shape[axis] for axis in outer], strides)
    if not axes or not same(axes[-1][1][-1], 0):
        axes.append((1, [0] * len(strides)))
    column = out.shape[last], [view.strides[last] for view in views]
    tail, arguments = expression.formula(out, axes, column)
    if x is not None:
        steps = [steps[-2] for _, steps in axes]
        arguments.operand("x", x, steps, x.strides[-1])
        arguments.note_rows("x", x, [*(n for n, _ in axes), x.shape[-1]], [*steps, x.strides[-1]])
    arguments.operand("w", weights.panels, [steps[-1] for _, steps in axes])
    more, unrolled, blocked = depth_arguments(weights, size := block.type.size)
    arguments.update(more)
    source = "table" if x is None else "adjacent" if same(x.strides[-1], 1) else "strided"
    rest = weights.columns % block.width
    ragged, sparse = not same(rest, 0), weights.skipping.panels if weights.skipping else 0

    rows, length, likely = rows_of(axes), times(weights.depth, weights.taps), expression.plan.likely
    columns = times(weights.columns, weights.groups)
    row_bytes = max(likely(weights.depth) * size * min(weights.taps, 3), 1)
    most = min(max(target().cache // 3 // row_bytes // block.rows, 16) * block.rows, MAX_ROWS)
    batched = any(not same(steps[-1], 0) for _, steps in axes)
    shared = 0 if batched else likely(length) * likely(columns) * size
    is_heavy = shared > target().cache
    form = Form(
        block,
        len(axes),
        source,
        unrolled,
        ragged,
        blocked,
        is_heavy,
        weights.pairs,
        rest=fixed(rest) or 0,
        sparse=sparse,
    )
    extent = Extent(
        rows,
        arguments["columns"],
        times(length + 2 * tail.cost, block.width * size // 4),
        block.rows,
        least_rows=8 * block.rows,
        most_rows=most,
        few_rows=weights.columns if shared > target().cache // 2 else 0,
    )
    stage, table = Stage(contraction(form, tail), arguments), weights.taps * TABLE_ROWS * 8
    operations = [rows, columns, length, 4 if weights.pairs else 2]
    work = Work(extent, [stage], operations, table if x is None else 0, shared)
    if weights.skipping:
        add_stages(work, form, weights.skipping)
    return work


def _odd_product(node: Node) -> str | None:
    label = node.outputs[0].dtype.label
    return None if label in _DTYPES else f"it has no kernel for {label}"


@lowers("matmul", refuses=_odd_product, head=True)
def _matmul(g: Lowering, node: Node, tail: Tail, x: View, y: View) -> None:
    *batch, rows, columns = shape = tail.expression.shape
    g.plan.require_equal(x.shape[-1:], y.shape[-2:-1])
    depth = y.shape[-2] if type(y.shape[-2]) is int else x.shape[-1]
    if pairs := takes_pairs(g, y, -2, -1):
        x, y = paired(g, g.restated(x, (*x.shape[:-1], depth)), -1), paired(g, y, -2)
        depth //= 2
    # Read across its rows, x would give each sum a cache line of its own.
    is_across = not same(x.strides[-1], 1) and not same(depth, 1)
    is_far = min(map(g.plan.likely, (x.strides[-1], columns, depth // 2))) > _FAR
    if is_across and (is_far or not same(x.strides[-2], 1)):
        x = copied(g, x)
    x = x.broadcast(g.plan, (*batch, rows, x.shape[-1]))
    # Of the matrices that a view repeats, only one is packed.
    y.with_axes(len(y.shape) - 2, len(y.shape), [], []).broadcast(g.plan, batch)
    for axis, step in enumerate(y.strides[:-2]):
        y = y.sliced(axis, 0, 1) if same(step, 0) else y
    y = g.restated(y, (*y.shape[:-2], depth, columns))
    rank, batched = len(y.shape) - 2, not all(same(size, 1) for size in y.shape[:-2])
    block = block_for(x.element, fixed(rows if batched else product(shape[:-1])), fixed(columns))
    panels = packed(g, y.with_axes(rank, rank, [1], [0]), block, rank)
    steps = panels.with_axes(rank, len(panels.shape), [], []).broadcast(g.plan, batch).strides
    out = g.place(tail, order := range(len(shape)))
    # For a row or two, memory is the limit, and it gives more through several panels at once.
    is_heavy = g.plan.likely(times(depth, columns)) * x.dtype.itemsize > target().cache
    is_thin = is_heavy and (fixed(product(shape[:-1])) or 1) <= 2
    skips = not (pairs or batched) and same(x.strides[-1], 1)
    skips = skips and (is_thin or has_zeros(node.inputs[0]))
    skipping = skipping_for(y, block, 1, depth, columns) if skips else None
    weights = Weights(panels, block, 1, depth, 1, columns, pairs, skipping)
    g.run(contraction_work(tail.expression, out, order, x, weights, [*steps, 0]), finishes=True)
