"""Joins and cancels transposes and reshapes."""

import math
from typing import Any

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.rewriting import Rules, Sweep, again, producer
from sampan.runtime import ops, symbolic
from sampan.runtime.op import Trait
from sampan.runtime.tensor import wrap


def _transpose(node: Node, sweep: Sweep) -> Any:
    (x,), perm = node.inputs, node.attrs["perm"]
    if inner := producer(x, "transpose"):
        return again(node, *inner.inputs, perm=tuple(inner.attrs["perm"][axis] for axis in perm))
    moved = [axis for axis in perm if not symbolic.same(x.shape[axis], 1)]
    if moved == sorted(moved):
        return ops.with_shape(wrap(x), node.outputs[0].shape)
    return None


def _through_elementwise(node: Node, sweep: Sweep) -> Any:
    """Move a transpose up past an op of one input, to join it with the one before that."""
    (x,), joined = node.inputs, _transpose(node, sweep)
    between = x.node and Trait.ELEMENTWISE in x.node.op.traits and sweep.sole(x, x.node.op.name)
    if joined is None and between and len(between.inputs) == 1:
        (source,) = between.inputs
        return again(between, again(node, source)) if producer(source, "transpose") else None
    return joined


def _reshape(node: Node, sweep: Sweep) -> Any:
    inner = producer(node.inputs[0], "reshape")
    if inner is None:
        return None
    # With open sizes the inner reshape may fail, and then the outer one must fail without it.
    before, middle, after = (
        math.prod(x.shape) for x in (*inner.inputs, *node.inputs, *node.outputs)
    )
    if symbolic.same(middle, before) or symbolic.same(middle, after):
        return again(node, *inner.inputs)
    return None


# These two move nothing, and so cannot undo the work of a table that moves transposes down.
JOINS: Rules = {"transpose": _transpose, "reshape": _reshape}
RULES: Rules = {**JOINS, "transpose": _through_elementwise}
