"""Lowers the pooling of boxes, and its gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.compiling import Recipe
from sampan.compiler.backends.native.code.loops import Type
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.regions import region_means, region_peaks
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.direct import launch, unless_kinds
from sampan.compiler.backends.native.lowering.images import channels_last
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.state import Lowering, lowers
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.compiler.ir.program import Node
from sampan.runtime import dtypes
from sampan.runtime.op import Shape

_CHANNELS_LAST = (0, 2, 3, 1)
# What one channel of a bin is likely to cost.
_BIN_COST = 60


def _odd_inputs(node: Node) -> str | None:
    x, boxes, images = node.inputs
    if boxes.dtype is not x.dtype or images.dtype is not dtypes.int64:
        return "its boxes have another dtype than its images"
    return unless_kinds("f")(node)


def _vector(x: View) -> Type:
    return x.element.times(target().lanes * 32 // x.element.bits)


def _zeros(g: Lowering, shape: Shape, like: View) -> View:
    for size in shape:
        g.plan.require(size >= 0)
    zero = g.constant(np.zeros((), like.dtype.numpy))
    return copied(g, zero.broadcast(g.plan, shape), _CHANNELS_LAST)


def _run(
    g: Lowering, kernel: Recipe, x: View, pooled: View, boxes: View, images: View, **more: Any
) -> None:
    rows, channels, *bins = pooled.shape
    g.plan.require_equal([*boxes.shape, *images.shape, x.shape[1]], [rows, 4, rows, channels])
    given = {"x": x, "pooled": pooled, "boxes": boxes, "images": images, "count": x.shape[0]}
    for axis, (count, length) in enumerate(zip(bins, x.shape[2:])):
        g.plan.require((count > 0) & (length > 0))
        given |= {f"bins.{axis}": count, f"length.{axis}": length}
    cost = product([*bins, _BIN_COST, more.get("rows", 1)])
    launch(g, kernel, Extent(1 if "rows" in more else rows, channels, cost, 1, 64), given | more)


@lowers("region_mean", refuses=_odd_inputs)
def _mean(g: Lowering, x: View, boxes: View, images: View, bins: Shape, samples: Any) -> View:
    out = _zeros(g, (boxes.shape[0], x.shape[1], *bins), x)
    kernel = region_means(_vector(x), samples is not None, False)
    _run(g, kernel, channels_last(g, x), out, boxes, images, samples=samples)
    return out


@lowers("region_spread", refuses=_odd_inputs)
def _spread(g: Lowering, y: View, boxes: View, images: View, shape: Shape, samples: Any) -> View:
    out, kernel = _zeros(g, shape, y), region_means(_vector(y), samples is not None, True)
    _run(g, kernel, out, channels_last(g, y), boxes, images, samples=samples, rows=y.shape[0])
    return out


@lowers("region_argmax", refuses=_odd_inputs)
def _argmax(g: Lowering, x: View, boxes: View, images: View, bins: Shape) -> View:
    out = g.new((boxes.shape[0], x.shape[1], *bins), dtypes.int64, _CHANNELS_LAST)
    _run(g, region_peaks(_vector(x)), channels_last(g, x), out, boxes, images)
    return out
