"""Lowers the places of the maxima that pooling finds."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan.compiler.backends.native.kernels.peaks import peak_places
from sampan.compiler.backends.native.kernels.tiles import Extent
from sampan.compiler.backends.native.lowering.direct import launch, unless_kinds
from sampan.compiler.backends.native.lowering.images import Geometry, channels_last
from sampan.compiler.backends.native.lowering.maps import vector_for
from sampan.compiler.backends.native.lowering.state import Lowering, lowers
from sampan.compiler.backends.native.lowering.views import View, product
from sampan.runtime import dtypes
from sampan.runtime.op import Shape
from sampan.runtime.ops.pooling import lowest


@lowers("max_pool_indices", refuses=unless_kinds("iuf"))
def _indices(
    g: Lowering, x: View, kernel: Shape, strides: Shape, pads: Any, ceil_mode: bool
) -> View:
    shape, rank = g.nodes[0].outputs[0].shape, len(kernel)
    geometry = Geometry(kernel, strides, pads, [1] * rank)
    geometry.require(g, shape[2:])
    for size, taps, stride, widths in zip(x.shape[2:], kernel, strides, pads):
        g.plan.require((size > 0) & (taps > 0) & (size + sum(widths) - taps > -stride))
    out = g.new(shape, dtypes.int64, [0, *range(2, rank + 2), 1])
    lanes, ragged = vector_for(shape[1])
    padding = lowest(np.empty(0, x.dtype.numpy))
    padding = float(padding) if x.dtype.is_inexact else int(padding)
    extent = Extent(product([shape[0], *shape[2:]]), shape[1], 8 * product(kernel), 1, 64)
    given = geometry.arguments(channels_last(g, x), shape) | {"out": out.address}
    launch(g, peak_places(x.element.times(lanes), ragged, rank, padding), extent, given)
    return out
