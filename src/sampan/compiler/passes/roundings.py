"""Recognises what a saved model spells out to suit every Paddle release.

That is rounding to even, and the zero that carries a gradient past a rounding.
"""

from typing import Any

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, constant_of, is_wide_float, producer
from sampan.runtime import ops
from sampan.runtime.tensor import wrap

# A pattern is the rounded value, a number, or the name of an op with its operands' patterns.
_X = object()
_BELOW = ("floor", _X)
_REST = ("subtract", _X, _BELOW)
_ODD = ("not_equal", ("multiply", ("floor", ("multiply", _BELOW, 0.5)), 2), _BELOW)
_UP = ("bitwise_or", ("greater", _REST, 0.5), ("bitwise_and", ("equal", _REST, 0.5), _ODD))
_ROUNDED = ("where", _UP, ("ceil", _X), _BELOW)
_NOTHING = ("subtract", _X, _X)
_CARRIER = ("where", ("equal", _NOTHING, 0), _NOTHING, 0)


def _matches(value: Value, pattern: Any, x: Value) -> bool:
    if pattern is _X:
        return value is x
    if not isinstance(pattern, tuple):
        # A file broadcasts the operands of `where`, and a small one has been folded since.
        spread = producer(value, "broadcast_to")
        array = constant_of(spread.inputs[0] if spread else value)
        return array is not None and bool((array == pattern).all())
    node = producer(value, pattern[0])
    return node is not None and all(_matches(*pair, x) for pair in zip(node.inputs, pattern[1:]))


def _where(node: Node, sweep: Sweep) -> Any:
    below, result = producer(node.inputs[2], "floor"), node.outputs[0]
    if below is None or not is_wide_float(x := below.inputs[0]) or not x.type.same(result.type):
        return None
    return ops.round_even(wrap(x)) if _matches(result, _ROUNDED, x) else None


def _subtract(node: Node, sweep: Sweep) -> Any:
    y, zero = node.inputs
    choice = producer(zero, "where")
    difference = choice and producer(choice.inputs[1], "subtract")
    if difference and y.type.same(node.outputs[0].type):
        return y if _matches(zero, _CARRIER, difference.inputs[0]) else None
    return None


RULES: Rules = {"where": _where, "subtract": _subtract}
