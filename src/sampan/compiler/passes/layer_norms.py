"""Recognises layer norm where it is spelled out with means, a square and a root."""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import (
    Rules,
    Sweep,
    constant,
    is_wide_float,
    number_of,
    producer,
)
from sampan.runtime import symbolic
from sampan.runtime.ops.normalization import layer_norm
from sampan.runtime.tensor import wrap


def _base(value: Value, exponent: float) -> Value | None:
    """Return the `x` of which `value` is this power, however that is written."""
    node = value.node
    match node and node.op.name, node.inputs if node else []:
        case "power", [x, y] if number_of(y) == exponent:
            return x
        case "sqrt", [x] if exponent == 0.5:
            return x
        case "multiply", [x, y] if exponent == 2 and x is y:
            return x
        case "divide", [x, y] if exponent < 0 and number_of(x) == 1:
            return _base(y, -exponent)
    return None


def _normalised(centred: Value, spread: Value | None) -> Any:
    difference, total = producer(centred, "subtract"), producer(spread, "add") if spread else None
    if difference is None or total is None or not is_wide_float(centred):
        return None
    variance, epsilon = sorted(total.inputs, key=lambda value: number_of(value) is not None)
    x, mean = difference.inputs[0], producer(difference.inputs[1], "mean")
    second = producer(variance, "mean")
    if mean is None or second is None or number_of(epsilon) is None:
        return None
    if mean.inputs[0] is not x or _base(second.inputs[0], 2) is not centred:
        return None
    axis = len(x.shape) - len(mean.attrs["axes"])
    trailing = {"axes": tuple(range(axis, len(x.shape))), "keepdim": True}
    shape = x.shape[axis:]
    if not (
        mean.attrs == second.attrs == trailing and shape and len(epsilon.shape) <= len(x.shape)
    ):
        return None
    if isinstance(math.prod(shape), symbolic.Sym) or not math.prod(shape):
        return None
    scale, bias = constant(np.ones(shape), x.dtype), constant(np.zeros(shape), x.dtype)
    return layer_norm(wrap(x), scale, bias, axis, number_of(epsilon))


def _multiply(node: Node, sweep: Sweep) -> Any:
    left, right = sorted(node.inputs, key=lambda value: producer(value, "subtract") is None)
    return _normalised(left, _base(right, -0.5))


RULES: Rules = {
    "divide": lambda node, sweep: _normalised(node.inputs[0], _base(node.inputs[1], 0.5)),
    "multiply": _multiply,
}
