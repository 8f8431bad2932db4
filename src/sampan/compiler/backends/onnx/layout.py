"""Lowerings of the ops that make tensors, and of those that move elements without computing."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.onnx.emitter import Emitter, Wire, constant, is_static
from sampan.compiler.backends.onnx.table import lowers, widen
from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.layout import Key, Widths, is_whole
from sampan.runtime.ops.shapes import replaced, slice_range

_END = 2**63 - 1

lowers("constant")(lambda g, value: constant(value))
lowers("scalar")(lambda g, value, dtype: g.wire(value, dtype))
lowers("iota")(lambda g, size: g.range(size))
lowers("copy", "detach", "redirect", "item", widens=False)(lambda g, x, *history: x)


@lowers("transpose", widens=False)
def transpose(g: Emitter, x: Wire, perm: Sequence[int]) -> Wire:
    """Put the axes in the order `perm`."""
    return x if list(perm) == sorted(perm) else g("Transpose", x, perm=perm)


@lowers("broadcast_to", widens=False)
def _broadcast_to(g: Emitter, x: Wire, shape: Shape) -> Wire:
    # ONNX would also broadcast the wanted shape to that of `x`.
    for old, new in zip(reversed(x.shape), reversed(shape)):
        g.require((old == 1) | (old == new))
    return g("Expand", x, shape)


@lowers("reshape", widens=False)
def _reshape(g: Emitter, x: Wire, shape: Shape) -> Wire:
    # A constant pattern of 0 (keep) and -1 (the rest) saves the arithmetic on open sizes.
    kept = [not is_static(new) and symbolic.same(new, old) for new, old in zip(shape, x.shape)]
    pattern = [0 if keep else size for size, keep in zip(shape, kept + [False] * len(shape))]
    unknown = [axis for axis, size in enumerate(pattern) if not is_static(size)]
    if len(unknown) <= 1 and not any(symbolic.same(size, 0) for size in shape):
        if not unknown:
            return g("Reshape", x, pattern)
        total = math.prod(
            size for size, keep in zip(x.shape, kept + [False] * len(x.shape)) if not keep
        )
        rest = math.prod(size for size in replaced(pattern, unknown[0]) if size)
        if symbolic.same(shape[unknown[0]], total // rest):
            return g("Reshape", x, replaced(pattern, unknown[0], -1))
    for size in shape:
        g.require(size >= 0)
    return g.reshape(x, shape)


def _bounds(part: slice, size: Any) -> tuple[Any, Any, int]:
    """Return a slice as ONNX's start, end and step."""
    if part.step is None or part.step > 0:
        start, stop = (
            0 if part.start is None else part.start,
            _END if part.stop is None else part.stop,
        )
        clamped = (max(min(n, _END), -_END) if is_static(n) else n for n in (start, stop))
        return *clamped, part.step or 1  # type: ignore[return-value]
    if part.start is None and part.stop is None:
        return -1, -_END, part.step
    # Going backwards from before the first element, ONNX takes that element and Python none.
    start, step, length = slice_range(part, size)
    end = start + length * step
    end = symbolic.select(length == 0, 0, symbolic.select(end < 0, -_END, end))
    return symbolic.select(length == 0, 0, start), end, step


@lowers("index", widens=False)
def _index(g: Emitter, x: Wire, key: Key) -> Wire:
    axes = [axis for axis, part in enumerate(key) if isinstance(part, slice) and not is_whole(part)]
    if axes:
        starts, ends, steps = zip(*(_bounds(key[axis], x.shape[axis]) for axis in axes))
        x = g("Slice", x, starts, ends, axes, steps)
    for axis, part in reversed(list(enumerate(key))):
        if not isinstance(part, slice):
            x = g("Gather", x, g.wire(part, dtypes.int64), axis=axis)
    return x


@lowers("index_update", widens=False)
def _index_update(g: Emitter, x: Wire, value: Wire, key: Key) -> Wire:
    ranges = []
    for axis, (part, size) in enumerate(zip(key, x.shape)):
        if not isinstance(part, slice):
            g.require((-size <= part) & (part < size))
            ranges.append((axis, symbolic.select(part < 0, part + size, part), 1, 1))
        elif not is_whole(part):
            ranges.append((axis, *slice_range(part, size)))
    if dropped := [axis for axis, part in enumerate(key) if not isinstance(part, slice)]:
        value = g("Unsqueeze", value, dropped)
    return _replace(g, x, value, x.shape, ranges)


def _replace(g: Emitter, x: Wire, value: Wire, shape: Shape, ranges: list[Any]) -> Wire:
    """Put `value` in the box that `ranges` gives as (axis, start, step, length)."""
    if not ranges:
        return value
    (axis, start, step, length), *rest = ranges
    size, stop = shape[axis], start + length * step
    if step == 1:
        if rest:
            value = _replace(g, g("Slice", x, [start], [stop], [axis]), value, shape, rest)
        before = [] if symbolic.same(start, 0) else [g("Slice", x, [0], [start], [axis])]
        after = [] if symbolic.same(stop, size) else [g("Slice", x, [stop], [_END], [axis])]
        return g("Concat", *before, value, *after, axis=axis)
    places = g("Range", start, stop, step)
    if rest:
        value = _replace(g, g("Gather", x, places, axis=axis), value, shape, rest)
    sources = g("ScatterElements", g.range(size), places, g("Range", size, size + length, 1))
    return g("Gather", g("Concat", x, value, axis=axis), sources, axis=axis)


@lowers("concat", widens=False)
def _concat(g: Emitter, *parts: Wire, axis: int) -> Wire:
    # ONNX Runtime does not look at the other sizes of an empty part.
    for part in parts:
        for size, wanted in zip(
            replaced(part.shape, axis), replaced(g.node.outputs[0].shape, axis)
        ):
            g.require(size == wanted)
    return g("Concat", *parts, axis=axis)


def pad(g: Emitter, x: Wire, widths: Sequence[tuple[Any, Any]], value: Any = 0) -> Wire:
    """Add (before, after) elements to each axis, or with negative numbers drop them."""
    amounts = [before for before, _ in widths] + [after for _, after in widths]
    return x if all(symbolic.same(n, 0) for n in amounts) else g("Pad", x, amounts, value)


@lowers("pad", widens=False)
def _pad(g: Emitter, x: Wire, widths: Widths, value: Any) -> Wire:
    for before, after in widths:
        g.require((before >= 0) & (after >= 0))
    return pad(g, widen(g, x), widths, widen(g, g.wire(value, x.dtype)))
