"""Lowers transposed convolutions, and the gradients of convolutions and pooling."""

from __future__ import annotations

import itertools
import math
from typing import Any

from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.contraction import (
    MAX_ROWS,
    Form,
    block_for,
    contraction,
)
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.kernels.window_gradients import depthwise_sums, unpooling
from sampan.compiler.backends.native.lowering import winograd
from sampan.compiler.backends.native.lowering.convolutions import (
    by_group,
    channels_last_order,
    convolve,
    mean_bounds,
    odd_convolution,
    odd_pooling,
)
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.images import Geometry, channels_last
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.maps import elementwise_work, vector_for
from sampan.compiler.backends.native.lowering.movement import pad
from sampan.compiler.backends.native.lowering.products import Weights, depth_arguments, packed
from sampan.compiler.backends.native.lowering.reductions import summed
from sampan.compiler.backends.native.lowering.state import Lowering, Tail, lowers
from sampan.compiler.backends.native.lowering.views import View, merged, product, rows_of, times
from sampan.compiler.backends.native.running.plan import Stage
from sampan.compiler.ir.program import Node
from sampan.runtime import symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.pooling import pooled_size
from sampan.runtime.symbolic import same

# A weight with few tiles is summed in parts of the images, so that threads have this many to share.
_TILES = 64
# A part has at least so many pixels. A line of this many is long enough to be the inner loop.
_PART_PIXELS, _LONG_LINE = 512, 32
_MAX_WRITTEN_OUT = 25


def _phase(geometry: Geometry, axis: int, place: int, size: Any) -> tuple[Any, ...]:
    """Describe the pixels at one place within the stride, counted from the start of the padding.

    Return the first and their number; the last tap that reaches them, the step to the one before
    and the number of those; and the padding and dilation with which they meet the input.
    """
    taps, stride = geometry.kernel[axis], geometry.strides[axis]
    (before, _), dilation = geometry.pads[axis], geometry.dilations[axis]
    first = (place - before) % stride
    count = symbolic.maximum(parts_of(size - first, stride), 0)
    reaching = [tap for tap in range(taps) if (tap * dilation - place) % stride == 0]
    last, step = max(reaching, default=0), stride // math.gcd(stride, dilation)
    ahead = (first + before - last * dilation) // stride
    return first, count, last, step, len(reaching), -ahead, step * dilation // stride


@lowers("conv_transpose", refuses=odd_convolution, head=True)
def _conv_transpose(g: Lowering, node: Node, tail: Tail, y: View, w: View) -> None:
    """The pixels at each place within the stride are a convolution with some of the taps."""
    attrs, size = node.attrs, tail.expression.shape[2:]
    geometry = Geometry(w.shape[2:], attrs["strides"], attrs["pads"], attrs["dilations"])
    geometry.require(g, size)
    g.plan.require_equal(y.shape[2:], geometry.counts(size))
    out, y = g.place(tail, channels_last_order(len(y.shape))), channels_last(g, y)
    w = by_group(w, attrs["groups"]).permuted([0, 2, 1, *range(3, len(w.shape) + 1)])
    for places in itertools.product(*map(range, geometry.strides)):
        phases = [_phase(geometry, axis, n, size[axis]) for axis, n in enumerate(places)]

        def take(view: View, phases: Any = phases) -> View:
            for axis, (first, count, *_) in enumerate(phases):
                view = view.sliced(axis + 2, first, count, geometry.strides[axis])
            return view

        part, taps = take(out), w
        for axis, (_, _, last, step, count, _, _) in enumerate(phases, 3):
            taps = taps.sliced(axis, last, count, -step)
        expression = tail.expression.part(take, part.shape)
        if 0 in taps.shape:
            expression.steps = [
                x._replace(op="zero") if x.op == "head" else x for x in expression.steps
            ]
            g.run(elementwise_work(expression, part))
        elif not any(same(n, 0) for n in part.shape[2:]):
            ends = [
                n - before + (count - 1) * dilation - old
                for (_, n, _, _, count, before, dilation), old in zip(phases, y.shape[2:])
            ]
            pads = [(phase[5], end) for phase, end in zip(phases, ends)]
            own = Geometry(taps.shape[3:], [1] * len(size), pads, [phase[6] for phase in phases])
            convolve(g, expression, part, y, taps, own, finishes=False)
    g.launches.flush()


def _parts(lines: Any, length: Any, wanted: int) -> tuple[Any, Any]:
    """Return the lines of each part, and the number of parts. Neither depends on the threads."""
    least = symbolic.build("floor_divide", _PART_PIXELS, symbolic.maximum(length, 1)) + 1
    each = symbolic.maximum(parts_of(lines, wanted), least if wanted > 1 else 1)
    return each, 1 if wanted == 1 else symbolic.build("floor_divide", lines + each - 1, each)


@lowers("conv_weight", refuses=odd_convolution)
def _conv_weight(g: Lowering, x: View, y: View, kernel: Shape, groups: int, **attrs: Any) -> View:
    geometry = Geometry(kernel, attrs["strides"], attrs["pads"], attrs["dilations"])
    filters, depth = g.nodes[0].outputs[0].shape[:2]
    counts = geometry.counts(x.shape[2:])
    geometry.require(g, counts)
    x = g.restated(x, (x.shape[0], depth * groups, *x.shape[2:]))
    y = g.restated(y, (x.shape[0], filters, *counts))
    if side := groups == 1 and winograd.side_for_weight(g, x, y, geometry):
        return winograd.weight_gradient(g, channels_last(g, x), channels_last(g, y), geometry, side)
    if geometry.is_padded:
        x = pad(g, x, ((0, 0), (0, 0), *geometry.pads), 0, [0, 2, 3, 1])
    x = channels_last(g, x)
    if depth == 1 and filters == groups > 1 and kernel[1] <= 12:
        return _depthwise_weight(g, x, channels_last(g, y), geometry)
    return _dense_weight(g, x, y, geometry, groups)


def _depthwise_weight(g: Lowering, x: View, y: View, geometry: Geometry) -> View:
    (images, channels, height, width), (down, across) = y.shape, geometry.kernel
    each, count = _parts(times(images, height), width, _TILES)
    parts = g.new([count, down, across, channels], x.dtype)
    arguments = geometry.arguments(x, y.shape)
    arguments.operand("grad", y, [y.strides[axis] for axis in (0, 2, 3)])
    arguments.update(out=parts.address, part=each, columns=channels)
    lanes, ragged = vector_for(channels * x.dtype.itemsize // 4)
    lanes = max(lanes * 4 // x.dtype.itemsize, 1)
    lines = max(
        n
        for n in range(1, down + 1)
        if down % n == 0 and (n == 1 or n * across <= target().registers - 3)
    )
    stage = Stage(depthwise_sums(x.element.times(lanes), ragged, lines, across), arguments)
    extent = Extent(count, channels, times(times(each, width), 3 * down * across), 1, 16)
    g.run(Work(extent, [stage], [*y.shape, down, across, 2]))
    return summed(g, parts).permuted([2, 0, 1]).with_axes(1, 1, [1], [0])


def _in_lines(g: Lowering, x: View, y: View) -> tuple[View, View]:
    """Regroup the first three axes of two views alike, so that the last of those is long."""
    for joined in (3, 2):
        runs = merged(x.shape[3 - joined :], [x.strides[3 - joined :], y.strides[3 - joined : 3]])
        length = g.plan.likely(rows_of(runs))
        if len(runs) == 1 and _LONG_LINE <= length <= _PART_PIXELS * 8:
            (size, steps), ones = runs[0], [1] * (joined - 1)
            x, y = (
                v.with_axes(3 - joined, 3, [*ones, size], [*ones, n]) for v, n in zip((x, y), steps)
            )
            return x, y
    images, _, width = map(g.plan.likely, x.shape)
    order = [1, 2, 0] if width < _LONG_LINE and images > width else [0, 1, 2]
    return x.permuted(order), y.permuted([*order, 3])


def _dense_weight(g: Lowering, x: View, y: View, geometry: Geometry, groups: int) -> View:
    """A contraction over the pixels, with the rows [part, y, x, channel] and `y` for weights."""
    depth, each, size = x.shape[1] // groups, y.shape[1] // groups, x.dtype.itemsize
    steps = [times(step, stride) for step, stride in zip(x.strides[2:], geometry.strides)]
    pixels = x._replace(shape=(y.shape[0], *y.shape[2:]), strides=(x.strides[0], *steps))
    pixels, by_pixel = _in_lines(g, pixels, y.permuted([0, 2, 3, 1]))
    block = block_for(x.element, None, each)
    grads = by_pixel.with_axes(3, 4, [groups, each], [times(y.strides[1], each), y.strides[1]])
    lines, length = product(pixels.shape[:2]), pixels.shape[2]
    weights = Weights(
        packed(g, grads.permuted([3, 0, 1, 2, 4]), block), block, lines, length, groups, each
    )
    taps = [times(step, dilation) for step, dilation in zip(x.strides[2:], geometry.dilations)]
    rows = math.prod(geometry.kernel) * depth
    tiles = parts_of(rows, 8 * block.rows) * groups * parts_of(each, block.width)
    part, count = _parts(lines, length, parts_of(_TILES, tiles))
    parts = g.new([count, *geometry.kernel, depth, y.shape[1]], x.dtype)
    axes = merged(parts.shape[1:4], [parts.strides[1:4], [*taps, x.strides[1]], [0, 0, 0]])
    axes = [(count, [parts.strides[0], 0, 0]), *(axes or [(1, [0, 0, 0])])]
    sums = Expression(g.plan, parts.shape)
    sums.step("head", x.element)
    tail, arguments = sums.formula(parts, axes, (y.shape[1], [1]))
    arguments.operand("x", x, [own[1] for _, own in axes], pixels.strides[2])
    arguments.operand("w", weights.panels, [0] * len(axes))
    more, unrolled, blocked = depth_arguments(weights, size)
    arguments.update(more, part=part, lines=pixels.shape[1])
    arguments.update(
        {"x.plane": times(pixels.strides[0], size), "x.line": times(pixels.strides[1], size)}
    )
    arguments["x.group"] = depth * size
    arguments.rows.clear()
    form = Form(block, len(axes), "lines", unrolled, each % block.width != 0, blocked, False)
    cost = times(times(part, length), block.width * size // 4) + 1
    extent = Extent(rows_of(axes), more["columns"], cost, block.rows, 1, 8 * block.rows, MAX_ROWS)
    g.run(Work(extent, [Stage(contraction(form, tail), arguments)], [*y.shape, rows, 2]))
    return summed(g, parts).permuted([3, 2, 0, 1])


def _odd_unpooling(node: Node) -> str | None:
    return (
        odd_pooling(node) if node.outputs[0].dtype.is_inexact else "it has no kernel for integers"
    )


@lowers("max_pool_grad", "avg_pool_grad", refuses=_odd_unpooling)
def _unpool(
    g: Lowering,
    grad: View,
    x: View | None = None,
    size: Any = (),
    exclusive: bool = True,
    **window: Any,
) -> View:
    shape = (*grad.shape[:2], *size) if x is None else x.shape
    geometry = Geometry(window["kernel"], window["strides"], window["pads"], (1, 1))
    geometry.require(g, (*grad.shape[2:],))
    grad = channels_last(g, g.restated(grad, (*shape[:2], *pooled_size(shape[2:], **window))))
    bounds, out = mean_bounds(g, shape, geometry, exclusive), g.new(shape, grad.dtype, [0, 2, 3, 1])
    arguments = geometry.arguments(out if x is None else channels_last(g, x), grad.shape)
    for name, view in (("grad", grad), ("out", out)):
        arguments.operand(name, view, [view.strides[axis] for axis in (0, 2, 3)])
    arguments.update(bounds, columns=shape[1])
    lanes, ragged = vector_for(shape[1])
    down, across = geometry.kernel
    g.plan.require(times(symbolic.minimum(down, shape[2]), arguments["out.1"]) < 1 << 31)
    is_small = type(down) is type(across) is int and down * across <= _MAX_WRITTEN_OUT
    kind, taps = "mean" if x is None else "max", (down, across) if is_small else None
    stage = Stage(unpooling(kind, grad.element.times(lanes), ragged, taps), arguments)
    cost = times(product([*grad.shape[2:], *geometry.kernel]), 10)
    g.run(Work(Extent(shape[0], shape[1], cost + 1, 1, 16), [stage]))
    return out
