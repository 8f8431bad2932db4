"""Lowers the ops that make or move elements. Most only describe another view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.native.kernels.maps import Nest, scattered
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.maps import (
    copied,
    copy_work,
    joined_axes,
    single,
    vector_for,
)
from sampan.compiler.backends.native.lowering.state import Lowering, lowers, too_wide
from sampan.compiler.backends.native.lowering.views import (
    View,
    dense_strides,
    merged,
    product,
    rows_of,
    times,
)
from sampan.compiler.backends.native.running.memory import Buffer
from sampan.compiler.backends.native.running.plan import Stage
from sampan.compiler.backends.native.running.scalars import ELEMENTS
from sampan.compiler.ir.program import Node
from sampan.runtime import dtypes, symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Array, Shape
from sampan.runtime.ops.creation import SCALAR
from sampan.runtime.ops.layout import Key, Widths
from sampan.runtime.ops.shapes import slice_range
from sampan.runtime.symbolic import Sym, same


def _odd_element(node: Node) -> str | None:
    label = node.outputs[0].dtype.label
    return None if label in ELEMENTS else f"it has no kernel for {label}"


def _odd_key(node: Node) -> str | None:
    is_open = any(isinstance(x, slice) and isinstance(x.step, Sym) for x in node.attrs["key"])
    return "the step of a slice is open" if is_open else too_wide(node)


@lowers("constant")
def _constant(g: Lowering, value: Array) -> View:
    return g.constant(value)


@lowers("item", refuses=_odd_element)
@lowers("copy", "detach", "redirect")
def _identity(g: Lowering, x: View, *others: View) -> View:
    return x


@lowers("apart", refuses=too_wide)
def _apart(g: Lowering, x: View) -> View:
    return x if g.is_last_use(x.buffer) else copied(g, x, x.order(g.plan))


@lowers("rows", refuses=too_wide)
def _rows(g: Lowering, x: View, start: Any, count: Any) -> View:
    g.plan.require((start >= 0) & (count >= 0) & (start + count <= x.shape[0]))
    return x.sliced(0, start, count)


def _odd_bitcast(node: Node) -> str | None:
    if node.outputs[0].dtype is dtypes.bool_:
        return "its bytes may be other than 0 and 1"
    return "its elements have 16 bytes" if node.inputs[0].dtype.itemsize > 8 else too_wide(node)


@lowers("bitcast", refuses=_odd_bitcast)
def _bitcast(g: Lowering, x: View, dtype: DType) -> View:
    if dtype.itemsize == x.dtype.itemsize:
        return x._replace(dtype=dtype)
    shape = g.nodes[0].outputs[0].shape
    g.plan.require_equal([shape[-1] * dtype.itemsize], [x.shape[-1] * x.dtype.itemsize])
    # The copy is aligned for the new elements too.
    return View(copied(g, x).buffer, dtype, shape, dense_strides(shape))


@lowers("scalar", refuses=_odd_element)
def scalar(g: Lowering, value: Any, dtype: DType) -> View:
    """Return a number as a 0-D tensor."""
    if not isinstance(value, Sym):
        return g.constant(SCALAR.kernel(value, dtype))
    kind, out = dtype.numpy.kind, g.new((), dtype)
    convert = "float" if kind == "f" else "int"
    number = symbolic.truth(value) if kind == "b" else symbolic.build(convert, value)
    if kind in "iu" and value.kind is float:
        limits = np.iinfo(dtype.numpy)
        g.plan.require((number >= limits.min) & (number <= limits.max))
    g.plan.reserve(out.buffer)
    g.plan.emit(f"store.{dtype.label}", 0, out.buffer, g.plan.register(number))
    return out


def _require_sizes(g: Lowering, shape: Sequence[Any]) -> None:
    for size in shape:
        g.plan.require(size >= 0)


@lowers("iota")
def _iota(g: Lowering, size: Any) -> View:
    _require_sizes(g, [size])
    buffer = Buffer(None, register=g.plan.register(0), borrowed=True, counts=True)
    return View(buffer, dtypes.int64, (size,), (1,))


@lowers("broadcast_to", refuses=too_wide)
def _broadcast(g: Lowering, x: View, shape: Shape) -> View:
    _require_sizes(g, shape)
    return x.broadcast(g.plan, shape)


@lowers("reshape", refuses=too_wide)
def reshape(g: Lowering, x: View, shape: Shape) -> View:
    """Give a view another shape, after a copy if that takes one."""
    _require_sizes(g, shape)
    g.plan.require_equal([product(x.shape)], [product(shape)])
    view = x.reshaped(shape) or copied(g, x).reshaped(shape)
    assert view is not None
    return view


@lowers("transpose", refuses=too_wide)
def _transpose(g: Lowering, x: View, perm: Sequence[int]) -> View:
    return x.permuted(perm)


@lowers("index", refuses=_odd_key)
def _index(g: Lowering, x: View, key: Key) -> View:
    for axis, part in reversed(list(enumerate(key))):
        size = x.shape[axis]
        if isinstance(part, slice):
            start, step, length = slice_range(part, size)
            x = x.sliced(axis, start, length, step)
        else:
            position = symbolic.select(part < 0, part + size, part)
            g.plan.require((position >= 0) & (position < size))
            x = x.sliced(axis, position, 1).with_axes(axis, axis + 1, [], [])
    return x


def _writable(g: Lowering, x: View, others: Sequence[View]) -> View:
    """Return `x` to change in place if nothing else will read it, and else a copy."""
    order = x.order(g.plan)
    runs = merged(x.permuted(order).shape, [x.permuted(order).strides])
    is_plain = len(runs) < 2 and all(same(steps[0], 1) for _, steps in runs)
    if is_plain and g.is_last_use(x.buffer) and all(y.buffer is not x.buffer for y in others):
        return x
    return copied(g, x, order)


def _write_part(g: Lowering, work: Work) -> None:
    """Launch a work that changes a buffer, and so cannot be in a chain."""
    g.run(work)
    g.launches.flush()


@lowers("index_update", refuses=_odd_key)
def _index_update(g: Lowering, x: View, value: View, key: Key) -> View:
    if value.buffer is x.buffer and g.is_last_use(x.buffer):
        value = copied(g, value)
    out = _writable(g, x, [value])
    _write_part(g, copy_work(g, value, _index(g, out, key)))
    return out


def _odd_scatter(node: Node) -> str | None:
    return too_wide(node) if node.attrs["combine"] == "assign" else _odd_element(node)


@lowers("scatter", refuses=_odd_scatter)
def _scatter(g: Lowering, x: View, values: View, *indices: View, axis: int, combine: str) -> View:
    out = _writable(g, x, [values, *indices])
    expression = Expression(g.plan, values.shape)
    start, offsets, _ = expression.indexed(out, indices, axis)
    g.plan.require_equal(start.shape, values.shape)
    new = expression.read(values)
    old = expression.step("read", out.element, *offsets, source=len(expression.views))
    expression.step("second" if combine == "assign" else combine, out.element, old, new)
    *axes, column = joined_axes(expression, start, range(len(values.shape))) or [single(expression)]
    axes = axes or [single(expression)]
    formula, arguments = expression.formula(start, axes, column)
    arguments["columns"] = column[0]
    # Positions may repeat, so the lanes of a vector must share their indices.
    shared = all(same(step, 0) for step in column[1][: len(indices)]) and not same(column[1][-1], 0)
    nest = Nest(len(axes), *(vector_for(column[0]) if shared else (1, False)))
    stage = Stage(scattered(formula, nest), arguments)
    _write_part(g, Work(Extent(rows_of(axes), column[0], 0), [stage]))
    return out


def _appended(g: Lowering, parts: Sequence[View], shape: Shape) -> View | None:
    """Let a loop's state grow where it is, if the others are joined to its end."""
    first, *rest = parts
    buffer = first.buffer
    if not (buffer.moves and buffer in g.until and first.is_dense):
        return None
    unread = g.is_last_use(buffer) and all(part.buffer is not buffer for part in rest)
    if not (unread or same(g.lengths.get(buffer), product(first.shape))):
        return None
    g.launches.flush()
    g.lengths[buffer] = product(shape)
    size = g.plan.register(times(product(shape), first.dtype.itemsize))
    g.plan.emit("reserve", buffer, size, g.plan.register(1))
    return View(buffer, first.dtype, shape, dense_strides(shape))


@lowers("concat", refuses=too_wide)
def _concat(g: Lowering, *parts: View, axis: int) -> View:
    (node,), start = g.nodes, 0
    (result,), placed = node.outputs, set[int]()
    for part in parts:
        g.require_joinable(part.shape, result.shape, axis)
    if out := g.joined.pop(node, None):
        placed = {n for n, x in enumerate(node.inputs) if x in g.placed and g.joins[x][0] is node}
    elif axis == 0 and (out := _appended(g, parts, result.shape)):
        placed = {0}
    else:
        order = max(parts, key=lambda part: g.plan.likely(product(part.shape))).order(g.plan)
        out = g.destination(result, sorted(order) if result in g.in_order else order)
    for position, part in enumerate(parts):
        if position not in placed:
            place = out.sliced(axis, start, part.shape[axis])._replace(shape=part.shape)
            _write_part(g, copy_work(g, part, place))
        start = start + part.shape[axis]
    return out


def _odd_padding(node: Node) -> str | None:
    return _odd_element(node) if isinstance(node.attrs["value"], Sym) else too_wide(node)


@lowers("pad", refuses=_odd_padding)
def pad(g: Lowering, x: View, widths: Widths, value: Any, order: Any = None) -> View:
    """Surround a view with a number, in a tensor with its axes in an order or as in the view."""
    _require_sizes(g, [width for pair in widths for width in pair])
    shape = [size + before + after for size, (before, after) in zip(x.shape, widths)]
    out = inside = g.new(shape, x.dtype, order or x.order(g.plan))
    filler = scalar(g, value, x.dtype)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, widths)):
        for start, width in ((0, before), (before + size, after)):
            if not same(width, 0):
                g.prepare(copy_work(g, filler, inside.sliced(axis, start, width)))
        inside = inside.sliced(axis, before, size)
    g.prepare(copy_work(g, x, inside))
    return out
