"""Removes ops that give back their input."""

import math
from typing import Any

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.rewriting import Rule, Rules, Sweep, number_of


def _same_type(node: Node, sweep: Sweep) -> Any:
    return node.inputs[0] if node.inputs[0].type.same(node.outputs[0].type) else None


def _is_exactly(found: Any, number: float) -> bool:
    # Adding 0.0 turns -0.0 into 0.0, so only one of the two zeros is neutral.
    signed = isinstance(found, float)
    return found == number and not (signed and math.copysign(1, found) != math.copysign(1, number))


def _neutral(number: float, *sides: int) -> Rule:
    def rule(node: Node, sweep: Sweep) -> Any:
        for side in sides:
            other = node.inputs[1 - side]
            fits = other.type.same(node.outputs[0].type) and not other.dtype.is_complex
            if fits and _is_exactly(number_of(node.inputs[side]), number):
                return other
        return None

    return rule


def _whole_index(node: Node, sweep: Sweep) -> Any:
    forwards = all(type(part) is slice and part.step in (None, 1) for part in node.attrs["key"])
    return _same_type(node, sweep) if forwards else None


RULES: Rules = {
    **dict.fromkeys(("copy", "cast", "reshape", "broadcast_to", "sum_to", "pad"), _same_type),
    "concat": lambda node, sweep: node.inputs[0] if len(node.inputs) == 1 else None,
    "index": _whole_index,
    "add": _neutral(-0.0, 0, 1),
    "subtract": _neutral(0.0, 1),
    "multiply": _neutral(1, 0, 1),
    "divide": _neutral(1, 1),
    "power": _neutral(1, 1),
}
