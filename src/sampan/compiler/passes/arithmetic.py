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


def _add(node: Node, sweep: Sweep) -> Any:
    """`x + x * gate` is `x * (gate + 1)`. A bounded gate keeps that true for infinite `x`."""
    for x, other in (node.inputs, node.inputs[::-1]):
        product = sweep.sole(other, "multiply")
        if product and x in product.inputs:
            gate = product.inputs[product.inputs[0] is x]
            smaller = _surely_fits(gate, x) and not gate.type.same(x.type)
            if smaller and producer(gate, "sigmoid", "hardsigmoid"):
                return wrap(x) * (wrap(gate) + 1)
    return _drop_broadcast(node, sweep)


def _power(node: Node, sweep: Sweep) -> Any:
    x, exponent = node.inputs
    if number_of(exponent) == 2 and x.type.same(node.outputs[0].type):
        return ops.multiply(wrap(x), wrap(x))
    return None


RULES: Rules = {
    **dict.fromkeys(("subtract", "multiply", "divide", "where"), _drop_broadcast),
    "add": _add,
    "power": _power,
}
