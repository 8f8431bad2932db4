"""Lowers groups with reductions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.native.kernels.formulas import REDUCTIONS
from sampan.compiler.backends.native.kernels.maps import Nest, fused
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.maps import (
    is_short,
    joined_axes,
    operations_of,
    single,
    vector_for,
)
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import Axis, View, product, rows_of, times
from sampan.compiler.backends.native.running.plan import Stage
from sampan.runtime import symbolic
from sampan.runtime.symbolic import same

# A long reduction with few results is done in parts of about this many elements.
_PART = 1 << 14


@dataclasses.dataclass
class _Loops:
    """`out` has the expression's shape, and strides of 0 along what the result does not have."""

    expression: Expression
    out: View
    kept: list[Axis]
    reduced: list[Axis]
    # Whether the vectors lie along the last reduced axis, and not along the last kept one.
    across: bool

    def work(self, part: Any = None) -> Work:
        """With `part`, the last kept axis counts parts of that size of the first reduced one."""
        kept, reduced = list(self.kept), list(self.reduced)
        whole = reduced[0][0]
        if part is not None:
            reduced[0] = part, reduced[0][1]
        column = reduced.pop() if self.across else kept.pop(-1 if part is None else -2)
        kept = kept or [single(self.expression)]
        formula, arguments = self.expression.formula(self.out, kept + reduced, column)
        accesses = (
            access._replace(still=all(same(steps[position], 0) for _, steps in self.reduced))
            for position, access in enumerate(formula.accesses)
        )
        formula = formula._replace(accesses=tuple(accesses))
        if reduced or not self.across or part is not None:
            arguments.rows.clear()
        lanes, ragged = vector_for(column[0], 4 if formula.cost < 25 else 2)
        ragged |= self.across and part is not None and not reduced
        nest = Nest(len(kept), lanes, ragged, len(reduced), self.across, part is not None)
        columns, each = (1, column[0]) if self.across else (column[0], 1)
        arguments.update(columns=columns, length=column[0], whole=whole)
        cost = times(times(rows_of(reduced), each), 2 * formula.cost) + 1
        extent = Extent(rows_of(kept), columns, cost, 1, max(lanes, 16))
        stage = Stage(fused(formula, nest), arguments)
        return Work(extent, [stage], operations_of(self.expression))


def _loops(expression: Expression, out: View, order: Sequence[int], axes: Sequence[int]) -> _Loops:
    kept = joined_axes(expression, out, [axis for axis in order if axis not in axes])
    reduced = joined_axes(expression, out, [axis for axis in order if axis in axes])
    reduced = reduced or [single(expression)]
    innermost = [axis for axis in order if not same(expression.shape[axis], 1)][-1:]
    across = not kept or innermost[0] in axes
    if kept and is_short((reduced if across else kept)[-1]):
        across ^= not is_short((kept if across else reduced)[-1])
    return _Loops(expression, out, kept, reduced, across)


def _only_reduces(expression: Expression) -> bool:
    """Whether each reduction is a result and no more, and the other results come before them."""
    steps, results = expression.steps, {*expression.others, len(expression.steps) - 1}
    reductions = {number for number, step in enumerate(steps) if step.op in REDUCTIONS}
    return reductions <= results and not any(reductions.intersection(x.args) for x in steps)


def _part_size(loops: _Loops) -> Any:
    """Return in what parts threads can share the first reduced axis, or None if they need not."""
    if not _only_reduces(loops.expression):
        return None
    (whole, _), *inner = loops.reduced
    each, results = (
        times(rows_of(inner), 1 if loops.across else loops.kept[-1][0]),
        rows_of(loops.kept),
    )
    if loops.across and type(results) is int and results >= 32:
        return None
    if type(whole) is int and (whole <= 64 or (type(each) is int and whole * each <= 2 * _PART)):
        return None
    return symbolic.maximum(symbolic.build("floor_divide", _PART, symbolic.maximum(each, 1)), 32)


def reduce(
    g: Lowering, expression: Expression, out: View, order: Sequence[int], axes: Sequence[int]
) -> None:
    """Write an expression with reductions over `axes` to `out`, going through the axes in order."""
    if any(step.op in ("max", "min") for step in expression.steps):
        g.plan.require(product([expression.shape[axis] for axis in axes]) > 0)
    loops = _loops(expression, out.broadcast(g.plan, expression.shape), order, axes)
    part = _part_size(loops)
    if part is None:
        g.run(loops.work(), finishes=True)
        return
    (whole, steps), sizes = loops.reduced[0], [size for size, _ in loops.kept]
    count = symbolic.build("floor_divide", whole + part - 1, part)
    kept = [(size, list(strides)) for size, strides in loops.kept]
    kept.append((count, [times(step, part) for step in steps]))
    first, views, finals = (
        expression.part(lambda x: x, expression.shape),
        [*expression.views, out],
        [],
    )
    numbers = [*expression.others, len(expression.steps) - 1]
    for position, number in enumerate(numbers, len(views) - len(numbers)):
        if (step := expression.steps[number]).op in REDUCTIONS:
            parts = g.new([count, *sizes], views[position].dtype)
            strides = (0, *(own[position] for _, own in loops.kept))
            finals.append(
                (step, parts, views[position]._replace(shape=parts.shape, strides=strides))
            )
            views[position] = parts
            for (_, own), stride in zip(kept, (*parts.strides[1:], parts.strides[0])):
                own[position] = stride
    first.views = views[:-1]
    g.run(dataclasses.replace(loops, expression=first, out=views[-1], kept=kept).work(part))
    for step, parts, result in finals:
        second = Expression(g.plan, parts.shape)
        second.step(step.op, step.type, second.read(parts))
        g.run(_loops(second, result, range(len(parts.shape)), [0]).work())


def summed(g: Lowering, parts: View) -> View:
    """Return the sum of a dense tensor over its first axis."""
    if same(parts.shape[0], 1):
        return parts.with_axes(0, 1, [], [])
    out, expression = g.new(parts.shape[1:], parts.dtype), Expression(g.plan, parts.shape)
    expression.step("sum", parts.element, expression.read(parts))
    g.run(
        _loops(expression, out.broadcast(g.plan, parts.shape), range(len(parts.shape)), [0]).work()
    )
    return out
