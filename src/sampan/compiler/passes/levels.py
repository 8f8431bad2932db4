"""Shortens the steps by which a quantised model rounds an activation to its levels.

After a ReLU, a file scales, rounds and clamps again. All of these steps rise with their input, so
they can be reordered: the scale comes first, where it folds into the weights before it, and one
clamp remains. A value that is known not to be negative also needs no care for its sign.
"""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import (
    Rules,
    Sweep,
    again,
    is_wide_float,
    number_of,
    producer,
)
from sampan.runtime.ops.activation import hardtanh
from sampan.runtime.tensor import wrap

_CLAMPS = ("relu", "hardtanh", "clip", "maximum", "minimum")
_RISING = (*_CLAMPS, "multiply", "add")
# Longer chains are followed no further, which keeps every sweep linear.
_MAX_STEPS = 8


def _numbers(node: Node | None) -> tuple[float, ...] | None:
    """Return the limits of a clamp, or the operand of another step that rises with its input."""
    if (
        node is None
        or not is_wide_float(x := node.inputs[0])
        or not x.type.same(node.outputs[0].type)
    ):
        return None
    given = [*map(number_of, node.inputs[1:]), *node.attrs.values()]
    if not all(type(number) in (int, float) and math.isfinite(number) for number in given):
        return None
    match node.op.name:
        case "relu":
            return 0, math.inf
        case "maximum":
            return given[0], math.inf
        case "minimum":
            return -math.inf, given[0]
        case "multiply" | "add":
            return (given[0],) if given[0] > 0 else None
    low, high = given if node.op.name == "clip" else (node.attrs["low"], node.attrs["high"])
    return (low, high) if low <= high else None


def _chain(value: Value, sweep: Sweep | None) -> list[tuple[Node, tuple[float, ...]]]:
    """Return the rising steps that lead to a value; with `sweep`, those that only it needs."""
    steps: list[tuple[Node, tuple[float, ...]]] = []
    while len(steps) < _MAX_STEPS:
        node = sweep.sole(value, *_RISING) if sweep else producer(value, *_RISING)
        if node is None or (numbers := _numbers(node)) is None:
            break
        steps.insert(0, (node, numbers))
        value = node.inputs[0]
    return steps


def _range(steps: list[tuple[Node, tuple[float, ...]]], value: Value) -> list[float]:
    """Return what the steps make of the two infinities, in the arithmetic of their dtype."""
    ends = np.array([-math.inf, math.inf], value.dtype.numpy)
    for node, numbers in steps:
        kernel = np.clip if node.op.name in _CLAMPS else getattr(np, node.op.name)
        ends = kernel(ends, *np.array(numbers, ends.dtype))
    return ends.tolist()  # type: ignore[no-any-return]


def _is_never_negative(value: Value) -> bool:
    return is_wide_float(value) and _range(_chain(value, None), value)[0] >= 0


def _where(node: Node, sweep: Sweep) -> Any:
    test, otherwise = producer(node.inputs[0], "less"), node.inputs[2]
    never = test and number_of(test.inputs[1]) == 0 and _is_never_negative(test.inputs[0])
    return otherwise if never and otherwise.type.same(node.outputs[0].type) else None


def _add(node: Node, sweep: Sweep) -> Any:
    """All that `abs` may still change is the sign of a zero, which the sum then loses."""
    size = producer(node.inputs[0], "abs")
    if size and _numbers(node) and _is_never_negative(size.inputs[0]):
        return again(node, *size.inputs, node.inputs[1])
    return None


def _clamp_first(node: Node, sweep: Sweep) -> Any:
    """A whole limit commutes with rounding. One of 0 would change the sign of a zero."""
    rounding, limits = sweep.sole(node.inputs[0], "round"), _numbers(node)
    if rounding and limits and all(x and (math.isinf(x) or x % 1 == 0) for x in limits):
        return again(rounding, again(node, *rounding.inputs, *node.inputs[1:]))
    return None


def _scale_first(node: Node, sweep: Sweep) -> Any:
    steps = _chain(node.inputs[0], sweep)
    clamps = [step.op.name in _CLAMPS for step, _ in steps]
    if not any(clamps):
        return None
    steps, clamps = steps[clamps.index(True) :], clamps[clamps.index(True) :]
    low, high = _range(steps, node.inputs[0])
    if len(steps) == 1 or not -math.inf < low < high < math.inf:
        return None
    x = wrap(steps[0][0].inputs[0])
    for (step, _), is_clamp in zip(steps, clamps):
        x = x if is_clamp else again(step, x, step.inputs[1])
    return again(node, hardtanh(x, low=low, high=high))


SIGNS: Rules = {"where": _where, "add": _add, **dict.fromkeys(_CLAMPS, _clamp_first)}
ORDER: Rules = dict.fromkeys(("round", "floor"), _scale_first)
