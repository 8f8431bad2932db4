"""What the lowerings of windows share: the geometry, and the layout with the channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan.compiler.backends.native.kernels.formulas import Formula
from sampan.compiler.backends.native.lowering.expressions import Expression
from sampan.compiler.backends.native.lowering.launches import Arguments
from sampan.compiler.backends.native.lowering.maps import copied
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View, times
from sampan.runtime.op import Shape
from sampan.runtime.ops.windows import window_counts
from sampan.runtime.symbolic import same

# Kernels multiply a window's numbers with each other, and would not notice an overflow.
_LIMIT = 1 << 30


class Geometry(NamedTuple):
    """A window along each spatial axis."""

    kernel: Sequence[Any]
    strides: Sequence[int]
    pads: Sequence[tuple[Any, Any]]
    dilations: Sequence[int]

    @property
    def is_padded(self) -> bool:
        return not all(same(width, 0) for pair in self.pads for width in pair)

    def counts(self, size: Shape) -> Shape:
        """Return how many whole windows fit along each axis of an image."""
        kernel, strides, pads, dilations = self
        return window_counts(size, tuple(kernel), tuple(strides), tuple(pads), tuple(dilations))

    def require(self, g: Lowering, counts: Shape) -> None:
        """Fail the run where eager code refuses: no window fits, or a padding is negative."""
        for count, (before, after) in zip(counts, self.pads):
            for condition in (count > 0, before >= 0, after >= 0):
                g.plan.require(condition)
            g.plan.require((before < _LIMIT) & (after < _LIMIT))
        for number in (*self.kernel, *self.strides, *self.dilations):
            g.plan.require((number > 0) & (number < _LIMIT))

    def arguments(self, x: View, result: Shape) -> Arguments:
        """Describe how the windows lie on `x`, for a kernel whose rows are a result's pixels."""
        arguments = Arguments({"x": x.address, "size.0": result[0]})
        arguments["x.0"] = times(x.strides[0], x.dtype.itemsize)
        for axis, (taps, stride, (before, _), dilation) in enumerate(zip(*self), 1):
            own = {"taps": taps, "stride": stride, "before": before, "dilation": dilation}
            own |= {"length": x.shape[axis + 1], "size": result[axis + 1]}
            own["x"] = times(x.strides[axis + 1], x.dtype.itemsize)
            arguments.update((f"{name}.{axis}", value) for name, value in own.items())
        return arguments


def channels_last(g: Lowering, x: View) -> View:
    """Return an image whose channels are adjacent: this one, or a copy."""
    if same(x.shape[1], 1):
        return x.with_axes(1, 2, [1], [1])
    return x if same(x.strides[1], 1) else copied(g, x, [0, *range(2, len(x.shape)), 1])


def image_formula(expression: Expression, out: View) -> tuple[Formula, Arguments]:
    """Lay a tail out over [image, y, x] and the channels."""
    views = [*expression.views, out]
    *axes, column = ((out.shape[a], [view.strides[a] for view in views]) for a in (0, 2, 3, 1))
    formula, arguments = expression.formula(out, axes, column)
    arguments["columns"] = out.shape[1]
    return formula, arguments
