"""Ops that exist only in programs: they steer gradients, bind scalars and check conditions."""

from typing import Any

from sampan.compiler.ir.program import Value
from sampan.runtime.op import Array, define, each
from sampan.runtime.ops.creation import COPY, same_type

# The identity, with no gradient. It stands where `no_grad` or `stop_gradient` cut the tape.
DETACH = define("detach", same_type, lambda x: x.copy())

# The elements of the first input, with the gradient going to the second: a tensor that was
# written under `no_grad` keeps its history.
REDIRECT = define(
    "redirect", same_type, lambda x, history: x.copy(), each(None, lambda grad, *_: grad)
)


def unmarked(value: Value) -> Value:
    """Return the value whose elements this one has, from before any markers and copies."""
    while value.node and value.node.op in (DETACH, REDIRECT, COPY):
        value = value.node.inputs[0]
    return value


# The identity on a 0-D tensor, whose result binds a symbol to the element.
ITEM = define("item", same_type, lambda x: x.copy())


def _check(condition: Array, error: type[Exception], message: str) -> list[Any]:
    if not condition:
        raise error(message)
    return []


# Fails the run unless a 0-D bool is true.
CHECK = define("check", lambda condition, error, message: [], _check, multiple=True)
