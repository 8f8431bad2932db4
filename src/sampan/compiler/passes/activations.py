"""Recognises hardswish, swish and GELU where they are spelled out as `x` times a gate."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.affines import MAX_STEPS, affine_of
from sampan.compiler.passes.rewriting import Rules, Sweep, is_wide_float, number_of, producer
from sampan.runtime.ops import activation
from sampan.runtime.tensor import wrap

# Models write the constants with as few as five digits.
TOLERANCE = 1e-5
_ROOT = math.sqrt(2 / math.pi)

# For each gate: its argument as a polynomial in x and its other numbers, then an offset, a factor
# and an activation such that x * (gate + offset) = factor * activation(x).
_CLIPPED = ((3, 1), (0, 6), 0, 6, activation.hardswish)
_GATES: dict[str, tuple[Any, ...]] = {
    "clip": _CLIPPED,
    "hardtanh": _CLIPPED,
    "hardsigmoid": ((0, 1), (1 / 6, 0.5), 0, 1, activation.hardswish),
    "sigmoid": ((0, 1), (), 0, 1, activation.silu),
    "erf": ((0, 0.5**0.5), (), 1, 2, lambda x: activation.gelu(x, approximate=False)),
    "tanh": (
        (0, _ROOT, 0, _ROOT * 0.044715),
        (),
        1,
        2,
        lambda x: activation.gelu(x, approximate=True),
    ),
}
_ARITHMETIC = {"add": polynomial.polyadd, "multiply": polynomial.polymul}


def _close(found: Any, wanted: Any) -> bool:
    if found is None or len(found) != len(wanted) or any(number is None for number in found):
        return False
    return all(math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(found, wanted))


def _polynomial(value: Value, x: Value, depth: int = 6) -> Any:
    """Return the coefficients of `value` as a polynomial in `x`, if it plainly is one."""
    if value is x:
        return np.array([0.0, 1.0])
    if number_of(value) is not None:
        return np.array([number_of(value)])
    node = producer(value, "add", "multiply", "divide", "power")
    if node is None or not depth:
        return None
    left, right = (_polynomial(operand, x, depth - 1) for operand in node.inputs)
    if left is None or right is None:
        return None
    if node.op.name in _ARITHMETIC:
        return _ARITHMETIC[node.op.name](left, right)
    if len(right) == 1 and node.op.name == "divide":
        return left / right
    return polynomial.polypow(left, right[0]) if len(right) == 1 and right[0] in (2, 3) else None


def _readings(value: Value) -> Iterator[tuple[Value, float, float]]:
    """Yield the ways to read `value` as `x * scale + shift`, the nearest `x` first."""
    scale, shift = 1.0, 0.0
    for _ in range(MAX_STEPS):
        yield value, scale, shift
        inner = affine_of(value.node)
        if inner is None or inner.scale.size != 1 or inner.shift.size != 1:
            return
        if producer(value, "add", "subtract") and not inner.shift.item():
            return  # adding zero changes the sign of a zero
        value, scale, shift = (
            inner.x,
            scale * inner.scale.item(),
            shift + scale * inner.shift.item(),
        )


def _gated(operand: Value, other: Value) -> Any:
    *_, (core, gate_scale, gate_shift) = _readings(other)
    gate = producer(core, *_GATES)
    if gate is None:
        return None
    argument, numbers, offset, factor, function = _GATES[gate.op.name]
    attrs = [gate.attrs[name] for name in ("low", "high", "alpha", "beta") if name in gate.attrs]
    found = [*map(number_of, gate.inputs[1:]), *attrs, gate_shift]
    if not _close(found, (*numbers, offset * gate_scale)):
        return None
    for x, scale, shift in _readings(operand):
        if (
            not shift
            and x.type.same(core.type)
            and _close(_polynomial(gate.inputs[0], x), argument)
        ):
            return _scaled(function(wrap(x)), factor * gate_scale * scale)
    return None


def _scaled(x: Any, factor: float) -> Any:
    return x if math.isclose(factor, 1, rel_tol=TOLERANCE) else x * factor


def _rescaled(node: Node, sweep: Sweep) -> Any:
    """Cancel the factor that `_gated` left, where the model divides it out afterwards."""
    for x, scale, shift in _readings(node.outputs[0]):
        whole = x is not node.outputs[0] and producer(x, "hardswish", "silu", "gelu")
        if whole and not shift and math.isclose(scale, 1, rel_tol=2e-7):
            return x
    return None


def _multiply(node: Node, sweep: Sweep) -> Any:
    left, right = node.inputs
    if not is_wide_float(left):
        return None
    if number_of(left) is not None or number_of(right) is not None:
        return _rescaled(node, sweep)
    found = _gated(left, right)
    return _gated(right, left) if found is None else found


RULES: Rules = {"multiply": _multiply, "divide": _rescaled}
