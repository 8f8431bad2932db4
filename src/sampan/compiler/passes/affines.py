"""Reads arithmetic with constants, and batch norm, as `x * scale + shift`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Sweep, constant_of, is_wide_float
from sampan.runtime.op import Array

AFFINE_OPS = ("add", "subtract", "multiply", "divide", "negative", "batch_norm")
# Longer chains are followed no further, which keeps every sweep linear.
MAX_STEPS = 4
MAX_ELEMENTS = 1 << 16
# Within this factor of 1, a scale that is moved into weights takes nothing out of float32's range.
MAX_SCALE = 1e12
# A larger shift may cancel a large mean, so moving it past other arithmetic would lose digits.
MAX_MOVED_SHIFT = 32


class Affine(NamedTuple):
    """`x * scale + shift`, written in `steps` nodes. Both factors broadcast to `x`."""

    x: Value
    scale: Array
    shift: Array
    steps: int = 1
    # Whether a step multiplies by zero or less, and so decides the sign of a result that is zero.
    signs_zeros: bool = False

    def along(self, axis: int) -> tuple[Array, Array] | None:
        """Return both factors as vectors over an axis of `x`, if they vary along no other."""
        size, trailing = self.x.shape[axis], len(self.x.shape) - 1 - axis % len(self.x.shape)
        if type(size) is not int:
            return None
        for factor in (self.scale, self.shift):
            if factor.size != 1 and not (
                factor.ndim > trailing and factor.size == factor.shape[-1 - trailing]
            ):
                return None
        return self.scale.ravel() * np.ones(size), self.shift.ravel() * np.ones(size)

    @property
    def movable(self) -> bool:
        """Whether the shift can be applied later than it was written."""
        return bool(np.abs(self.shift).max() <= MAX_MOVED_SHIFT)


def affine_of(node: Node | None) -> Affine | None:
    """Return what one node computes, if that is affine with moderate constant factors."""
    if node is None or node.op.name not in AFFINE_OPS or not is_wide_float(node.outputs[0]):
        return None
    arrays: list[Any] = [constant_of(value) for value in node.inputs]
    unknown = [position for position, array in enumerate(arrays) if array is None]
    if len(unknown) != 1 or not node.inputs[unknown[0]].type.same(node.outputs[0].type):
        return None
    x, known = node.inputs[unknown[0]], [array for array in arrays if array is not None]
    if not all(0 < array.size <= MAX_ELEMENTS for array in known):
        return None
    factors = _factors(node, unknown[0], *(array.astype(np.float64) for array in known))
    if factors is None:
        return None
    scale, shift = map(np.asarray, factors)
    signs = node.op.name in ("multiply", "divide", "negative") and bool((scale <= 0).any())
    return _moderate(Affine(x, scale, shift, 1, signs))


def _factors(node: Node, position: int, *known: Array) -> tuple[Any, Any] | None:
    match node.op.name, position:
        case "add", _:
            return 1.0, known[0]
        case "multiply", _:
            return known[0], 0.0
        case "subtract", _:
            return (-1.0, known[0]) if position else (1.0, -known[0])
        case "divide", 0:
            return 1 / known[0], 0.0
        case "negative", _:
            return -1.0, 0.0
        case "batch_norm", 0:
            shape = (-1, *[1] * (len(node.inputs[0].shape) - 2))
            scale, bias, mean, variance = (vector.reshape(shape) for vector in known)
            slope = scale / np.sqrt(variance + node.attrs["epsilon"])
            return slope, bias - mean * slope
    return None


def _moderate(affine: Affine) -> Affine | None:
    largest = np.abs(affine.scale).max()
    usual = 1 / MAX_SCALE < largest < MAX_SCALE or largest == 0
    return affine if usual and np.abs(affine.shift).max() < MAX_SCALE else None


def affine_chain(node: Node | None, sweep: Sweep) -> Affine | None:
    """Return `affine_of(node)`, joined with the affine nodes before it that nothing else reads."""
    outer = affine_of(node)
    while outer is not None and outer.steps < MAX_STEPS:
        inner = affine_of(sweep.sole(outer.x, *AFFINE_OPS))
        if inner is None or outer.scale.size * inner.scale.size > MAX_ELEMENTS**1.5:
            break
        scale, shift = inner.scale * outer.scale, inner.shift * outer.scale + outer.shift
        steps, signs = outer.steps + 1, outer.signs_zeros or inner.signs_zeros
        joined = _moderate(Affine(inner.x, np.asarray(scale), np.asarray(shift), steps, signs))
        if joined is None:
            break
        outer = joined
    return outer
