"""Lowers convolutions and pooling. Their images have the channels innermost in memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.contraction import addresses, block_for
from sampan.compiler.backends.native.kernels.tiles import Extent, parts_of
from sampan.compiler.backends.native.kernels.windows import Window, windows
from sampan.compiler.backends.native.lowering import large_windows, winograd
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.images import Geometry, channels_last, image_formula
from sampan.compiler.backends.native.lowering.launches import Work
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.movement import pad
from sampan.compiler.backends.native.lowering.pairs import paired, takes_pairs
from sampan.compiler.backends.native.lowering.products import (
    Weights,
    contraction_work,
    fixed,
    packed,
)
from sampan.compiler.backends.native.lowering.sparse import has_zeros, skipping_for
from sampan.compiler.backends.native.lowering.state import Lowering, Tail, lowers
from sampan.compiler.backends.native.lowering.views import (
    View,
    element_of,
    elements_of,
    product,
    times,
)
from sampan.compiler.backends.native.running.plan import Stage
from sampan.compiler.ir.program import Node, scalars_in
from sampan.runtime.op import Shape
from sampan.runtime.ops.pooling import lowest
from sampan.runtime.symbolic import same

# A table of addresses has to fit a thread's scratch memory.
_MAX_TAPS = 2048
# With fewer channels than this, the taps along x are taken as one run of memory.
_FEW_CHANNELS = 8
_MAX_UNROLLED = 13


def _is_open(*attrs: Any) -> bool:
    return next(scalars_in(attrs), None) is not None


def odd_convolution(node: Node) -> str | None:
    """Give the reason why a convolution or one of its gradients has no kernel."""
    weight, attrs = node.outputs[0] if node.op.name == "conv_weight" else node.inputs[1], node.attrs
    if weight.dtype.label not in ("float32", "float64"):
        return f"it has no kernel for {weight.dtype.label}"
    if _is_open(weight.shape, attrs["strides"], attrs["dilations"], attrs["groups"]):
        return "the size of its weight is open"
    if 0 in weight.shape or not attrs["strides"]:
        return "its weight is empty"
    return "its window is too large" if math.prod(weight.shape[2:]) > _MAX_TAPS else None


def channels_last_order(rank: int) -> list[int]:
    """Return the order of an image's axes in memory."""
    return [0, *range(2, rank), 1]


def by_group(w: View, groups: int) -> View:
    """Split the first axis of a weight into the groups and what each has."""
    each = w.shape[0] // groups
    return w.with_axes(0, 1, [groups, each], [times(w.strides[0], each), w.strides[0]])


@lowers("conv", refuses=odd_convolution, head=True)
def _conv(g: Lowering, node: Node, tail: Tail, x: View, w: View) -> None:
    attrs = node.attrs
    geometry = Geometry(w.shape[2:], attrs["strides"], attrs["pads"], attrs["dilations"])
    geometry.require(g, tail.expression.shape[2:])
    out = g.place(tail, channels_last_order(len(x.shape)))
    w, is_sparse = by_group(w, attrs["groups"]), has_zeros(node.inputs[0])
    convolve(g, tail.expression, out, x, w, geometry, finishes=True, is_sparse=is_sparse)


def convolve(
    g: Lowering,
    tail: Expression,
    out: View,
    x: View,
    w: View,
    geometry: Geometry,
    finishes: bool,
    is_sparse: bool = False,
) -> None:
    """Fill `out` with the windows that begin as the geometry says, wherever those end.

    `w` is [group, filter, depth, *kernel]. This `finishes` the step if `out` is a whole result, for
    which the geometry has the padding at both ends. If x `is_sparse`, it may have many zeros.
    """
    groups, each, depth, *kernel = w.shape
    x = g.restated(x, (x.shape[0], depth * groups, *x.shape[2:]))
    if each == depth == 1 and groups > 1 and len(kernel) == 2:
        return _depthwise(g, tail, out, channels_last(g, x), w.with_axes(1, 2, [], []), geometry)
    first = w.with_axes(0, 1, [], [])
    if side := groups == 1 and winograd.side_for(g, first, geometry, out):
        return winograd.convolve(g, tail, out, channels_last(g, x), first, geometry, side)
    if groups == 1 and large_windows.pays(g, first, geometry, out):
        return large_windows.convolve(g, tail, out, channels_last(g, x), first, geometry, _directly)
    return _directly(g, tail, out, x, w, geometry, finishes, is_sparse)


def _directly(
    g: Lowering,
    tail: Expression,
    out: View,
    x: View,
    w: View,
    geometry: Geometry,
    finishes: bool = False,
    is_sparse: bool = False,
) -> None:
    (groups, each, depth, *kernel), order = w.shape, channels_last_order(len(x.shape))
    if pairs := takes_pairs(g, w, 2, 1):
        x, w, depth = paired(g, x, 1), paired(g, w, 2), depth // 2
    block = block_for(x.element, fixed(product(out.permuted(order).shape[:-1])), each)
    panels = packed(g, w.permuted([0, *range(3, len(w.shape)), 2, 1]), block)
    weights = Weights(panels, block, math.prod(kernel), depth, groups, each, pairs)
    if is_sparse and groups == 1 and not pairs:
        weights = weights._replace(skipping=skipping_for(w, block, weights.taps, depth, each))
    if weights.taps == 1 and not geometry.is_padded:
        x = channels_last(g, x)
        for axis, stride in enumerate(geometry.strides, 2):
            x = x.sliced(axis, 0, out.shape[axis], stride)
        return g.run(contraction_work(tail, out, order, x.permuted(order), weights), finishes)
    if finishes and groups == 1 and depth < _FEW_CHANNELS and geometry.dilations[-1] == 1:
        x, geometry = _with_lines(g, x, geometry, order)
        weights = weights._replace(taps=weights.taps // kernel[-1], depth=depth * kernel[-1])
    else:
        x = channels_last(g, x)
    work = contraction_work(tail, out, order, None, weights)
    table = geometry.arguments(x, out.shape)
    table.update(
        zeros=g.constant(np.zeros(weights.depth * groups, w.dtype.numpy)).address, columns=0
    )
    work.stages.insert(0, Stage(addresses(len(kernel)), table))
    return g.run(work)


def _with_lines(g: Lowering, x: View, geometry: Geometry, order: Any) -> tuple[View, Geometry]:
    """Pad the last axis in memory, so that the taps along it are one tap of more channels."""
    widths = [*[(0, 0)] * (len(x.shape) - 1), geometry.pads[-1]]
    is_dense = (same(x.strides[1], 1) or x.shape[1] == 1) and same(x.strides[-1], x.shape[1])
    if not (is_dense and all(same(width, 0) for width in widths[-1])):
        x = pad(g, x, widths, 0, order)
    x = x.sliced(len(x.shape) - 1, 0, x.shape[-1] - geometry.kernel[-1] + 1)
    return x, geometry._replace(
        kernel=[*geometry.kernel[:-1], 1], pads=[*geometry.pads[:-1], (0, 0)]
    )


def _dense(g: Lowering, x: View) -> View:
    array = elements_of(x)
    return copied(g, x) if array is None else g.constant(np.array(array, order="C"))


def _depthwise(
    g: Lowering, tail: Expression, out: View, x: View, w: View, geometry: Geometry
) -> None:
    array = elements_of(w)
    skips = array is not None and bool(np.isfinite(array).all())
    more = {"w": _dense(g, w.permuted([1, 2, 3, 0])).address, "skips": skips}
    _slide(g, "products", tail, out, x, geometry, 0, more)


def _slide(
    g: Lowering,
    kind: str,
    tail: Expression,
    out: View,
    x: View,
    geometry: Geometry,
    padding: Any,
    more: dict[str, Any],
) -> None:
    channels, taps, width = x.shape[1], geometry.kernel[1], out.shape[3]
    lanes = target().lanes * 32 // max(x.element.bits, 32)
    while type(channels) is int and lanes > max(channels, 1):
        lanes //= 2
    wide = type(taps) is not int or taps > _MAX_UNROLLED
    most = 8 if wide or geometry.strides[1] < taps else 4
    pixels = parts_of(width, parts_of(width, most)) if type(width) is int else most
    along_x = 1 if wide else taps, geometry.strides[1], geometry.dilations[1]
    window = Window(kind, x.element.times(lanes), pixels, *along_x, wide, type(channels) is not int)
    formula, arguments = image_formula(tail, out)
    arguments.update(geometry.arguments(x, out.shape), **more)
    filler = g.constant(np.array(padding, x.dtype.numpy)).broadcast(g.plan, [channels])
    arguments["padding"] = _dense(g, filler).address
    rows, area = product([out.shape[0], *out.shape[2:]]), product(geometry.kernel)
    extent = Extent(rows, channels, 2 * area + formula.cost, 1, 64, 32)
    operations = [rows, channels, area, 1 + (kind == "products")]
    g.run(Work(extent, [Stage(windows(window, formula), arguments)], operations))


def odd_pooling(node: Node) -> str | None:
    """Give the reason why a pooling or its gradient has no kernel."""
    dtype = node.outputs[0].dtype
    element = element_of(dtype)
    if element is None or element.kind == "b":
        return f"it has no kernel for {dtype.label}"
    if len(node.attrs["kernel"]) != 2:
        return "its window has not two axes"
    return "its stride is open" if _is_open(node.attrs["strides"]) else None


def mean_bounds(g: Lowering, shape: Shape, geometry: Geometry, exclusive: bool) -> dict[str, Any]:
    """Return which taps count in a mean. The run fails if an image is too small to be pooled."""
    bounds: dict[str, Any] = {}
    for axis, (size, taps, stride, pads) in enumerate(zip(shape[2:], *geometry[:3]), 1):
        g.plan.require((size > 0) & (taps > 0) & (size + sum(pads) - taps > -stride))
        low, high = (0, size) if exclusive else (-pads[0], size + pads[1])
        bounds |= {f"low.{axis}": low, f"high.{axis}": high}
    return bounds


@lowers("max_pool", "avg_pool", refuses=odd_pooling, head=True)
def _pool(g: Lowering, node: Node, tail: Tail, x: View) -> None:
    attrs, is_mean = node.attrs, node.op.name == "avg_pool"
    geometry = Geometry(attrs["kernel"], attrs["strides"], attrs["pads"], (1, 1))
    geometry.require(g, tail.expression.shape[2:])
    more = mean_bounds(g, x.shape, geometry, attrs.get("exclusive", True)) | {"skips": is_mean}
    out = g.place(tail, [0, 2, 3, 1])
    kind, padding = ("mean", 0) if is_mean else ("max", lowest(np.empty(0, x.dtype.numpy)))
    _slide(g, kind, tail.expression, out, channels_last(g, x), geometry, padding, more)
