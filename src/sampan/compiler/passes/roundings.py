"""Recognises rounding to even where a saved model spells it out, to suit every Paddle release."""

from typing import Any

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, is_wide_float, number_of, producer
from sampan.runtime import ops
from sampan.runtime.tensor import wrap

# A pattern is the rounded value, a number, or the name of an op with its operands' patterns.
_X = object()
_BELOW = ("floor", _X)
_REST = ("subtract", _X, _BELOW)
_ODD = ("not_equal", ("multiply", ("floor", ("multiply", _BELOW, 0.5)), 2), _BELOW)
_UP = ("bitwise_or", ("greater", _REST, 0.5), ("bitwise_and", ("equal", _REST, 0.5), _ODD))
_ROUNDED = ("where", _UP, ("ceil", _X), _BELOW)


def _matches(value: Value, pattern: Any, x: Value) -> bool:
    if pattern is _X:
        return value is x
    if not isinstance(pattern, tuple):
        return bool(number_of(value) == pattern)
    node = producer(value, pattern[0])
    return node is not None and all(_matches(*pair, x) for pair in zip(node.inputs, pattern[1:]))


def _where(node: Node, sweep: Sweep) -> Any:
    below, result = producer(node.inputs[2], "floor"), node.outputs[0]
    if below is None or not is_wide_float(x := below.inputs[0]) or not x.type.same(result.type):
        return None
    return ops.round_even(wrap(x)) if _matches(result, _ROUNDED, x) else None


RULES: Rules = {"where": _where}
