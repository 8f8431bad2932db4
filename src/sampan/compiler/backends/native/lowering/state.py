"""What the lowering of each node works with, and the table in which those register."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.launches import Launches, Work
from sampan.compiler.backends.native.lowering.views import View, dense_strides, product, times
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import PlanBuilder
from sampan.compiler.ir.program import Node, Value
from sampan.runtime.dtypes import DTYPES, DType
from sampan.runtime.op import Array, Shape
from sampan.runtime.symbolic import same, same_shape


class Rule(NamedTuple):
    """How an op is lowered. `refuses(node)` gives the reason if this node must go to NumPy."""

    lower: Callable[..., Any]
    refuses: Callable[[Node], str | None]
    # A head is lowered as `lower(lowering, node, tail, *views)`, with the rest of its group in the
    # tail. Any other is `lower(lowering, *views, **attrs)`, and returns its result's view.
    is_head: bool


RULES: dict[str, Rule] = {}


def lowers(
    *names: str, refuses: Callable[[Node], str | None] = lambda node: None, head: bool = False
) -> Callable[[Any], Any]:
    """Register the lowering of some ops."""

    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(names, Rule(function, refuses, head)))
        return function

    return register


def too_wide(node: Node) -> str | None:
    """Give the reason why kernels cannot even move a node's results."""
    wide = any(value.dtype.itemsize > 8 for value in node.outputs)
    return "its elements have 16 bytes" if wide else None


class Tail(NamedTuple):
    """What a group's kernel computes, and its results with the step of each."""

    expression: Expression
    results: Sequence[Value]
    steps: Sequence[int]


class Lowering:
    """The state of one block. It owns the buffers that it makes, and any that it is given."""

    def __init__(
        self, plan: PlanBuilder, launches: Launches, bfloat16: bool, fallbacks: dict[str, str]
    ) -> None:
        self.plan, self.launches = plan, launches
        self.bfloat16, self.fallbacks = bfloat16, fallbacks
        self.views: dict[Value, View] = {}
        # Whether the block's outputs may have their axes in any order, and those that may not.
        self.any_layout, self.in_order = False, set[Value]()
        # The number of the current step, its nodes, and the last step that reads each own buffer.
        self.now, self.nodes = -1, list[Node]()
        self.until: dict[Buffer, float] = {}
        # For a value that is joined to others, the "concat" and its step. Then the result of each
        # that has one already, and the values that have been computed right there.
        self.joins: Mapping[Value, tuple[Node, int]] = {}
        self.joined: dict[Node, View] = {}
        self.placed: set[Value] = set()
        # The input that each output is to overwrite, and the works that will do so at the end.
        self.overwritten: dict[Value, View] = {}
        self.changing: set[Buffer] = set()
        self.deferred: list[Work] = []
        # The last step that reads each value.
        self.last_read: Mapping[Value, float] = {}
        # For a buffer that can grow, the number of elements that are in it.
        self.lengths: dict[Buffer, Any] = {}

    def inner(self) -> Lowering:
        """Return the state for a block inside this one."""
        return Lowering(self.plan, self.launches, self.bfloat16, self.fallbacks)

    def is_last_use(self, buffer: Buffer) -> bool:
        """Whether the current step may do with a buffer as it likes."""
        return self.until.get(buffer, math.inf) <= self.now

    def new(self, shape: Sequence[Any], dtype: DType, order: Sequence[int] | None = None) -> View:
        """Return a new tensor with its axes in an order, or in C's."""
        buffer, shape = Buffer(times(product(shape), dtype.itemsize)), tuple(shape)
        self.until[buffer] = self.now
        return View(buffer, dtype, shape, dense_strides(shape, order))

    def constant(self, array: Array) -> View:
        """Return the view of an array, which becomes part of the plan if a kernel reads it."""
        buffer = Buffer(array.nbytes, array, borrowed=True)
        return View(buffer, DTYPES[array.dtype], array.shape, dense_strides(array.shape))

    def destination(self, value: Value, order: Sequence[int]) -> View:
        """Return where to compute a value: if it can be, in the tensor that it is joined to."""
        node, step = self.joins.get(value, (None, 0))
        if node is None or not all(self.plan.knows(n) for x in node.inputs for n in x.shape):
            return self.new(value.shape, value.dtype, order)
        if node not in self.joined:
            for part in node.inputs:
                self.require_joinable(part.shape, node.outputs[0].shape, node.attrs["axis"])
            self.joined[node] = self.new(node.outputs[0].shape, value.dtype, order)
            self.until[self.joined[node].buffer] = step
        whole, axis = self.joined[node], node.attrs["axis"]
        inner = [a for a in order if not same(value.shape[a], 1)][-1:]
        if not all(same(whole.strides[a], 1) for a in inner):
            return self.new(value.shape, value.dtype, order)
        self.placed.add(value)
        start = sum(x.shape[axis] for x in node.inputs[: node.inputs.index(value)])
        return whole.sliced(axis, start, value.shape[axis])._replace(shape=value.shape)

    def place(self, tail: Tail, order: Sequence[int]) -> View:
        """Give each of a group's results its place, and return that of the last."""
        for value in tail.results:
            self.views[value] = self.destination(value, order)
        for value, step in zip(tail.results[:-1], tail.steps):
            tail.expression.also_write(step, self.views[value])
        return self.views[tail.results[-1]]

    def require_joinable(self, part: Shape, whole: Shape, axis: int) -> None:
        """Fail the run unless a shape agrees with another but for one axis."""
        self.plan.require_equal(part[:axis] + part[axis + 1 :], whole[:axis] + whole[axis + 1 :])
        self.plan.require(part[axis] >= 0)

    def restated(self, view: View, shape: Shape) -> View:
        """Spell a view's sizes in another way. The run fails if they are not the same."""
        if same_shape(view.shape, shape):
            return view
        self.plan.require_equal(view.shape, shape)
        strides = dense_strides(shape) if view.is_dense else view.strides
        return view._replace(shape=shape, strides=strides)

    def run(self, work: Work, finishes: bool | Buffer = False) -> None:
        """Launch a work. One that `finishes` with all that the step reads can join a chain.

        So can one that is the last to read a certain buffer.
        """
        work.nodes = self.nodes
        is_last_use = self.is_last_use if finishes is True else lambda buffer: buffer is finishes
        self.launches.add(work, is_last_use if finishes else None)

    def prepare(self, work: Work) -> None:
        """Launch a work that writes a new buffer, and leave the chain open for what reads that."""
        work.nodes = self.nodes
        self.launches.prepare(work)
