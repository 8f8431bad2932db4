"""Cheaper forms of elementwise arithmetic, which make fewer passes over large tensors."""

from typing import Any

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, again, number_of, producer
from sampan.runtime import ops, symbolic
from sampan.runtime.tensor import wrap


def _drop_broadcast(node: Node, sweep: Sweep) -> Any:
    """Leave it to the op to broadcast an operand, where another one has the full shape."""
    for position, value in enumerate(node.inputs):
        spread = producer(value, "broadcast_to")
        others = node.inputs[:position] + node.inputs[position + 1 :]
        if not (spread and _surely_fits(spread.inputs[0], value)):
            continue
        if any(symbolic.same_shape(other.shape, value.shape) for other in others):
            return again(node, *others[:position], *spread.inputs, *others[position:])
    return None


def _surely_fits(small: Value, large: Value) -> bool:
    pairs = zip(reversed(small.shape), reversed(large.shape))
    fits = all(symbolic.same(a, 1) or symbolic.same(a, b) for a, b in pairs)
    return fits and len(small.shape) <= len(large.shape)


def _power(node: Node, sweep: Sweep) -> Any:
    x, exponent = node.inputs
    if number_of(exponent) == 2 and x.type.same(node.outputs[0].type):
        return ops.multiply(wrap(x), wrap(x))
    return None


RULES: Rules = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "where"), _drop_broadcast),
    "power": _power,
}
