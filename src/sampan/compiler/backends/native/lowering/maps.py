"""Lowers groups of elementwise ops, and copies: the order of the loops, and what is a vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.maps import Nest, fused
from sampan.compiler.backends.native.kernels.tiles import UNLIMITED, Extent
from sampan.compiler.backends.native.kernels.transposition import SIDE, interleaving, transposing
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import Axis, View, memory_order, merged, rows_of
from sampan.compiler.backends.native.running.plan import Stage
from sampan.runtime.symbolic import same

# An innermost axis that is shorter than this does not make the vectors.
_MIN_COLUMNS = 4
# A tile that reads across rows keeps to so many columns, whose cache lines then serve many rows.
_STRIDED_COLUMNS = 256
# So many short rows repay a kernel for their very length, which needs no masked store.
_MANY_ROWS = 1024


def best_order(expression: Expression) -> list[int]:
    """Return the order of the axes in the operand that differs along most of them."""

    def fullness(position: int) -> tuple[int, bool]:
        axes = zip(expression.shape, expression.guides[position])
        count = sum(not (same(size, 1) or same(stride, 0)) for size, stride in axes)
        return count, expression.views[position].buffer.array is None

    guide = expression.guides[max(range(len(expression.guides)), key=fullness)]
    return memory_order(expression.plan, expression.shape, guide)


def joined_axes(expression: Expression, out: View, order: Sequence[int]) -> list[Axis]:
    """Return some axes in an order, joined where they can be, with the strides of all operands."""
    strides = [[view.strides[axis] for axis in order] for view in (*expression.views, out)]
    return merged([expression.shape[axis] for axis in order], strides)


def single(expression: Expression) -> Axis:
    """Return an axis of size 1."""
    return 1, [0] * (len(expression.views) + 1)


def vector_for(columns: Any, most: int = 1) -> tuple[int, bool]:
    """Return the lanes for some columns, of up to `most` registers, and whether any may be left."""
    lanes = target().lanes
    if type(columns) is not int:
        return lanes * min(most, 2), True
    while lanes > 1 and lanes // 2 >= columns:
        lanes //= 2
    while (
        most > 1 and columns >= 2 * lanes and (columns % (2 * lanes) == 0 or columns > 32 * lanes)
    ):
        lanes, most = lanes * 2, most // 2
    return lanes, columns % lanes != 0


def is_short(axis: Axis) -> bool:
    """Whether an axis is certain to fill little of a vector."""
    return type(axis[0]) is int and axis[0] < _MIN_COLUMNS


def operations_of(expression: Expression) -> list[Any]:
    """Count an expression's arithmetic, as factors."""
    return [*expression.shape, sum(step.op != "read" for step in expression.steps)]


def _only_copies(expression: Expression) -> bool:
    is_copy = [step.op for step in expression.steps] == ["read"]
    return is_copy and expression.views[0].dtype.itemsize == 4


def _only_transposes(expression: Expression, rows: Axis, columns: Axis) -> bool:
    is_large = all(type(size) is not int or size >= SIDE for size, _ in (rows, columns))
    return _only_copies(expression) and is_large and same(rows[1][0], 1) and same(columns[1][1], 1)


def _only_interleaves(expression: Expression, planes: Axis, columns: Axis) -> bool:
    if not (_only_copies(expression) and is_short(planes) and planes[0] > 1):
        return False
    return same(planes[1][1], 1) and same(columns[1][0], 1) and same(columns[1][1], planes[0])


def elementwise_work(expression: Expression, out: View) -> Work:
    """Return the work that writes an expression without reductions to `out`."""
    *axes, column = joined_axes(expression, out, out.order(expression.plan)) or [single(expression)]
    long = [number for number, axis in enumerate(axes) if not is_short(axis)]
    if is_short(column) and long:
        axes, column = [*axes[: long[-1]], *axes[long[-1] + 1 :], column], axes[long[-1]]
        if _only_interleaves(expression, planes := axes[-1], column):
            rows = axes[:-1] or [single(expression)]
            arguments = expression.formula(out, [*rows, planes], column)[1]
            arguments["columns"] = column[0]
            arguments.rows.clear()
            extent = Extent(rows_of(rows), column[0], 10 * planes[0], 1, 64)
            return Work(extent, [Stage(interleaving(len(rows), planes[0]), arguments)])
    # Where an operand is read across its rows, the next rows should find its lines in the cache.
    strided = [n for n, step in enumerate(column[1]) if not (same(step, 0) or same(step, 1))]
    axes.sort(key=lambda axis: any(same(axis[1][n], 1) for n in strided))
    axes = axes or [single(expression)]
    formula, arguments = expression.formula(out, axes, column)
    arguments["columns"] = column[0]
    if _only_transposes(expression, axes[-1], column):
        extent = Extent(
            rows_of(axes), column[0], 10, SIDE, 64, 2 * SIDE, most_columns=_STRIDED_COLUMNS
        )
        return Work(extent, [Stage(transposing(len(axes)), arguments)])
    nest = Nest(len(axes), *vector_for(column[0], 4 if formula.is_long else 1))
    is_narrow = nest.ragged and type(column[0]) is int and column[0] < 4 * target().lanes
    if is_narrow and expression.plan.likely(rows_of(axes)) >= _MANY_ROWS:
        nest = Nest(len(axes), column[0], ragged=False)
    is_strided = any(access.columns == "strided" for access in formula.accesses)
    most, least = (_STRIDED_COLUMNS, 16) if is_strided else (UNLIMITED, 1)
    extent = Extent(rows_of(axes), column[0], formula.cost, 1, 64, least, most_columns=most)
    return Work(extent, [Stage(fused(formula, nest), arguments)], operations_of(expression))


def copy_work(g: Lowering, source: View, out: View) -> Work:
    """Return the work that copies a view, which is broadcast, to another."""
    expression, source = Expression(g.plan, out.shape), source.broadcast(g.plan, out.shape)
    for axis, (size, step) in enumerate(zip(out.shape, source.strides)):
        if type(step) is int and step < 0 and not same(out.strides[axis], 1):
            # Read forwards, the elements are adjacent.
            source, out = (view.sliced(axis, size - 1, size, -1) for view in (source, out))
    expression.read(source)
    return elementwise_work(expression, out)


def copied(g: Lowering, x: View, order: Sequence[int] | None = None) -> View:
    """Return a new tensor with the same elements, and its axes in an order or in C's."""
    out = g.new(x.shape, x.dtype, order)
    g.prepare(copy_work(g, x, out))
    return out
