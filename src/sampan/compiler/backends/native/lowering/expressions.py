"""Turns a group of nodes into a formula over views, and lays those out for a kernel."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.loops import I64, Type
from sampan.compiler.backends.native.kernels.formulas import REDUCTIONS, Formula, Step, operand_name
from sampan.compiler.backends.native.kernels.operands import Access
from sampan.compiler.backends.native.lowering.fusion import Group
from sampan.compiler.backends.native.lowering.launches import Arguments
from sampan.compiler.backends.native.lowering.views import (
    Axis,
    View,
    is_zero_or_one,
    stored_as,
    times,
)
from sampan.compiler.backends.native.running.plan import PlanBuilder
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import constant_of, number_of, producer
from sampan.runtime.op import Shape
from sampan.runtime.symbolic import same

GATHERS = ("gather", "take_along_axis")
_BOUNDS = {"maximum": ["at_least"], "minimum": ["at_most"], "clip": ["at_least", "at_most"]}


class Expression:
    """The steps of a formula, and the views that they read, all of one shape."""

    def __init__(self, plan: PlanBuilder, shape: Shape) -> None:
        self.plan, self.shape = plan, shape
        self.steps: list[Step] = []
        self.views: list[View] = []
        # For each view, strides that say in which order its axes are best gone through.
        self.guides: list[Shape] = []
        self._numbers: dict[str, Any] = {}
        # The views that are read at an offset.
        self._gathered: set[int] = set()
        # The steps beside the last that are results. Their views end `views`, in that order.
        self.others: list[int] = []

    def step(self, op: str, type: Type, *args: int, source: int = 0) -> int:
        """Add a step, and return its number."""
        self.steps.append(Step(op, type, args, source))
        return len(self.steps) - 1

    def read(self, view: View, *offsets: int, guide: Shape | None = None) -> int:
        """Add a step that reads a view, which is broadcast."""
        view = view.broadcast(self.plan, self.shape)
        self.views.append(view)
        self.guides.append((0,) * len(self.shape) if view.buffer.counts else guide or view.strides)
        self._gathered.update([len(self.views) - 1] * bool(offsets))
        return self.step("read", view.element, *offsets, source=len(self.views) - 1)

    def also_write(self, number: int, out: View) -> None:
        """Make a step a result too. Nothing may be read after this."""
        self.others.append(number)
        self.views.append(out.broadcast(self.plan, self.shape))

    def part(self, take: Callable[[View], View], shape: Shape) -> Expression:
        """Return the same for some of the positions, which `take` selects from a view."""
        part = copy.copy(self)
        part.shape, part.views = shape, list(map(take, self.views))
        return part

    def indexed(self, x: View, indices: Sequence[View], axis: int) -> tuple[View, list[int], Shape]:
        """Return `x` at index 0 in the shape of a gather, the steps of the offsets, and a guide."""
        end, offsets = axis + len(indices), []
        after = len(x.shape) - end
        picked = self.shape[axis : len(self.shape) - after]
        for number, index in enumerate(indices, axis):
            rank = len(index.shape)
            offsets.append(
                self._offset(index.with_axes(rank, rank, [1] * after, [0] * after), x, number)
            )
        # The last picked axis is as close together as the last indexed one.
        steps = [x.strides[max(end - len(picked) + n, axis)] for n in range(len(picked))]
        guide = x.with_axes(axis, end, picked, steps).strides
        return x.with_axes(axis, end, picked, [0] * len(picked)), offsets, guide

    def _offset(self, index: View, x: View, axis: int) -> int:
        number = len(self._numbers) // 2
        self._numbers[f"limit.{number}"] = x.shape[axis]
        self._numbers[f"offset.{number}"] = times(x.strides[axis], x.dtype.itemsize)
        position = self.read(index, guide=(0,) * len(self.shape))
        return self.step("offset", I64, position, source=number)

    def gather(self, node: Node, x: View, *indices: View) -> int:
        """Add the steps of one of GATHERS."""
        axis = node.attrs["axis"]
        if node.op.name == "gather":
            start, offsets, guide = self.indexed(x, indices, axis)
            return self.read(start, *offsets, guide=guide)
        for other, size in enumerate(self.shape):
            if other != axis:
                self.plan.require(size <= x.shape[other])
        start = x.with_axes(axis, axis + 1, [1], [0])._replace(shape=self.shape)
        return self.read(start, self._offset(indices[0], x, axis), guide=x.strides)

    def formula(self, out: View, axes: Sequence[Axis], column: Axis) -> tuple[Formula, Arguments]:
        """Lay the views and then `out` over outer axes and columns, which have their strides."""
        views, accesses = [*self.views, out], []
        arguments, shape = Arguments(self._numbers), [*(size for size, _ in axes), column[0]]
        arguments.sizes(axes)
        for position, view in enumerate(views):
            name, strides = operand_name(position, len(views)), [s[position] for _, s in axes]
            step = column[1][position]
            arguments.operand(name, view, strides, step)
            if position not in self._gathered:
                arguments.note_rows(name, view, shape, [*strides, step])
            fixed = all(same(stride, 0) for stride in strides)
            accesses.append(Access(view.element, _columns(step), fixed, counts=view.buffer.counts))
        count = len(self.others) + 1
        arguments.written = [
            operand_name(n, len(views)) for n in range(len(views) - count, len(views))
        ]
        return Formula(tuple(self.steps), tuple(accesses), tuple(self.others)), arguments


def _columns(stride: Any) -> str:
    if type(stride) is int and stride in (0, 1):
        return "adjacent" if stride else "same"
    return "either" if is_zero_or_one(stride) else "strided"


def expression_of(
    plan: PlanBuilder, group: Group, views: Mapping[Value, View]
) -> tuple[Expression, list[int]]:
    """Write down what a group computes, and return that with the step of each result."""
    expression, numbers = Expression(plan, group.shape), dict[Value, int]()

    def number_of(value: Value) -> int:
        if value not in numbers:
            numbers[value] = expression.read(views[value])
        return numbers[value]

    for node in group.nodes:
        (value,), name = node.outputs, node.op.name
        type = stored_as(value.dtype)
        for shape in [value.shape] + [node.inputs[0].shape] * (name in REDUCTIONS):
            for axis, (size, wanted) in enumerate(zip(shape, group.shape)):
                if not (same(size, 1) and axis in (group.axes or ())):
                    plan.require_equal([size], [wanted], "guess")
        if node is group.head:
            numbers[value] = expression.step("head", type)
        elif name in GATHERS:
            numbers[value] = expression.gather(node, *(views[x] for x in node.inputs))
        else:
            if group.axes is not None and name not in REDUCTIONS:
                # An operand has to fit this node, whose shape may be smaller than the group's.
                for x in filter(views.__contains__, node.inputs):
                    views[x].broadcast(plan, value.shape)
            numbers[value], *rest = map(number_of, node.inputs)
            if name in _BOUNDS and _has_plain_bounds(node):
                for op, bound in zip(_BOUNDS[name], rest):
                    numbers[value] = expression.step(op, type, numbers[value], bound)
            else:
                numbers[value] = expression.step(name, type, numbers[value], *rest)
    return expression, [numbers[value] for value in group.results]


def _has_plain_bounds(node: Node) -> bool:
    """Whether one comparison is enough: no bound is a NaN, and no zero ties with the other zero."""
    x, *bounds = node.inputs
    arrays = [constant_of(bound) for bound in bounds]
    if any(array is None or array.size > 4096 or np.isnan(array).any() for array in arrays):
        return False
    shift = producer(x, "add")
    # A sum with a number other than 0 is never -0.0.
    is_shifted = shift is not None and any(map(number_of, shift.inputs))
    return not x.dtype.is_inexact or all(
        np.all(array) or (is_shifted and not np.signbit(array).any())  # type: ignore[arg-type]
        for array in arrays
    )
