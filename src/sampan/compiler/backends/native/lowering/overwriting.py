"""Writes outputs over the inputs that they replace, as an optimizer's step wants.

All such writes are the last thing that a plan does, after every check, and nothing can fail or
interrupt between them. So a run leaves those inputs all as they were, or all new.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sampan.compiler.backends.native.kernels.formulas import Step
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.fusion import Group
from sampan.compiler.backends.native.lowering.maps import copied, copy_work, elementwise_work
from sampan.compiler.backends.native.lowering.numbers import element, is_single, store
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View
from sampan.runtime.symbolic import same, same_shape


def _can_fail(step: Step) -> bool:
    return step.type.kind in "iu" and step.op in ("offset", "cast", "floor_divide", "remainder")


def _is_same(a: View, b: View) -> bool:
    steps = zip(a.shape, a.strides, b.strides)
    aligned = same_shape(a.shape, b.shape) and all(same(n, 1) or same(x, y) for n, x, y in steps)
    return a.buffer is b.buffer and same(a.offset, b.offset) and aligned


def defer(g: Lowering, group: Group, expression: Expression, steps: Sequence[int]) -> bool:
    """Leave a group for the end, to compute its results in place, if that is sure to be right."""
    if group.axes is not None or any(map(_can_fail, expression.steps)):
        return False
    if any(x not in g.overwritten or g.last_read.get(x, -1) > g.now for x in group.results):
        return False
    targets = [g.overwritten[value] for value in group.results]
    read = [view for view in expression.views if view.buffer in g.changing]
    if not all(any(_is_same(view, target) for target in targets) for view in read):
        return False
    for view in expression.views:
        if view.buffer in g.until:
            g.until[view.buffer] = math.inf
    targets = [g.restated(target, group.shape) for target in targets]
    for step, target in zip(steps, targets[:-1]):
        expression.also_write(step, target)
    g.deferred.append(elementwise_work(expression, targets[-1]))
    g.deferred[-1].nodes = g.nodes
    g.views.update(zip(group.results, targets))
    return True


def overwrite(g: Lowering, results: Sequence[tuple[View, View]]) -> None:
    """Emit the end of a plan. Each result goes to its target, unless a deferred work writes it."""
    works, numbers = list(g.deferred), []
    for result, target in results:
        if _is_same(result, target):
            continue
        result = g.restated(result, target.shape)
        if is_single(result):
            numbers.append((element(g, result), target))
        else:
            result = copied(g, result) if result.buffer in g.changing else result
            works.append(copy_work(g, result, target))
    g.launches.finish(works)
    for register, target in numbers:
        store(g, register, target)
