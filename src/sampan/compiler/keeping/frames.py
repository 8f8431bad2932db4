"""The forward half: the blocks of a loop, which count their runs and append values to stacks.

Each value that is kept has a flat stack of its own, so dead code takes away those that no gradient
reads. A stack is carried by the loops and branches around its block, out to the root.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.ir.builder import SCALAR_DTYPES
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime import symbolic
from sampan.runtime.op import OPS, Array, Op, TensorType, Trait
from sampan.runtime.ops.creation import CONSTANT, SCALAR
from sampan.runtime.ops.layout import CONCAT, RESHAPE
from sampan.runtime.symbolic import Sym

_ADD = OPS["add"]


def new_node(op: Op, inputs: Sequence[Value], **attrs: Any) -> Node:
    """Return a node with one result."""
    node = Node(op, list(inputs), attrs)
    node.outputs = [Value(op.infer(*(x.type for x in inputs), **attrs), node)]
    return node


def opened(type: TensorType, axes: Sequence[int], node: Node | None = None) -> Value:
    """Return a value that binds a new symbol to the size of each of some axes."""
    binds = {axis: symbolic.open_size() for axis in axes}
    shape = tuple(binds.get(axis, size) for axis, size in enumerate(type.shape))
    value = Value(TensorType(shape, type.dtype), node)
    value.binds = tuple(binds.items())
    return value


def varying(state: Value, node: Node | None = None) -> Value:
    """Return a value like a loop's state, with symbols of its own for the sizes that vary."""
    return opened(state.type, [axis for axis, _ in state.binds if axis is not None], node)


class Carried(NamedTuple):
    """A counter or a stack: before and after the node that owns its block, and in the end."""

    before: Value
    after: Value
    final: Value


class Stack(NamedTuple):
    """Where the runs of a block have left a value, and the length of that before this run."""

    elements: Value
    length: Sym


class Frame:
    """A block, which `node` of the `parent` owns. The root holds just the outermost loop."""

    def __init__(self, block: Program, parent: Frame | None = None, node: Node | None = None):
        self.block, self.parent, self.node = block, parent, node
        # The value of an enclosing block that each input stands for, unless it is carried.
        self.outer: dict[Value, Value] = {}
        if parent and node:
            fixed = block.inputs[node.attrs.get("count", 0) :]
            sources = node.inputs[self._end() - len(fixed) : self._end()]
            self.outer = dict(zip(fixed, map(parent.source, sources), strict=True))
        # The frame that computes each value. All frames share it.
        self.owners: dict[Value, Frame] = parent.owners if parent else {}
        self.owners.update((x, self) for x in block.values() if x not in self.outer)
        self.nodes = list(block.nodes)
        self.inner = {
            own: [Frame(inner, self, own) for inner in own.blocks]
            for own in block.nodes
            if own.op in (IF, WHILE)
        }

    def _end(self) -> int:
        """Return the place after this block's among the inputs of the node."""
        assert self.node is not None
        is_first = self.block is self.node.attrs.get("then")
        return 1 + self.node.attrs["split"] if is_first else len(self.node.inputs)

    def source(self, value: Value) -> Value:
        """Return one of the block's values as its owner knows it."""
        return self.outer.get(value, value)

    @functools.cached_property
    def counter(self) -> Carried:
        """How often the block has run."""
        one = functools.partial(self._add, CONSTANT, [], value=np.ones((), np.int64))
        return self._carry(np.zeros((), np.int64), lambda count: self._add(_ADD, [count, one()]))

    def keep(self, value: Value) -> Stack:
        """Have each run append a value to a stack."""
        nodes, source, lengths = self.block.nodes, value.node, list[Any]()
        # What may share the memory of the loop's state must be read before that is written.
        place = nodes.index(source) + 1 if source else 0
        place = len(nodes) if source and Trait.ELEMENTWISE in source.op.traits else place

        def append(stack: Value) -> Value:
            flat = new_node(RESHAPE, [value], shape=(math.prod(value.shape),))
            joined = new_node(CONCAT, [stack, *flat.outputs], axis=0)
            nodes[place:place] = flat, joined
            lengths.append(stack.shape[0])
            return joined.outputs[0]

        return Stack(self._carry(np.empty(0, value.dtype.numpy), append).final, lengths[0])

    def keep_number(self, unknown: Sym) -> Value:
        """Have each run append what a symbol stands for to a stack, and return that."""
        dtype = SCALAR_DTYPES[unknown.kind]
        return self.keep(self._add(SCALAR, [], value=unknown, dtype=dtype)).elements

    def _add(self, op: Op, inputs: Sequence[Value], **attrs: Any) -> Value:
        self.block.nodes.append(node := new_node(op, inputs, **attrs))
        self.owners[node.outputs[0]] = self
        return node.outputs[0]

    def _carry(self, first: Array, change: Callable[[Value], Value]) -> Carried:
        """Add a tensor that starts as `first`, and that each run of the block changes."""
        node, parent, ends = self.node, self.parent, list[Value]()
        if node is None or parent is None:
            self.block.nodes.insert(0, start := new_node(CONSTANT, [], value=first))
            self.owners[start.outputs[0]] = self
            return Carried(start.outputs[0], final := change(start.outputs[0]), final)

        def through(before: Value) -> Value:
            frames = parent.inner[node]
            for frame in frames:
                value = frame._take(before)
                frame.block.outputs.append(change(value) if frame is self else value)
            node.outputs.append(after := opened(before.type, range(first.ndim), node))
            self.owners[after], ends[:] = parent, (before, after)
            return after

        final = parent._carry(first, through).final
        return Carried(parent.source(ends[0]), ends[1], final)

    def _take(self, before: Value) -> Value:
        """Give the block another input, which a loop carries."""
        node, inputs = self.node, self.block.inputs
        assert node is not None and self.parent is not None
        if node.op is WHILE:
            count = node.attrs["count"]
            inputs.insert(count, value := opened(before.type, range(before.type.ndim)))
            node.inputs.insert(1 + count, before)
            node.attrs["count"], self.owners[value] = count + 1, self
            return value
        inputs.append(value := Value(before.type))
        node.inputs.insert(self._end(), before)
        node.attrs["split"] = len(node.attrs["then"].inputs)
        self.outer[value] = self.parent.source(before)
        return value
