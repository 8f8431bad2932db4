"""Lowerings of resizing and its gradient."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.compiler.backends.onnx.emitter import Emitter, Wire, constant
from sampan.compiler.backends.onnx.pooling import map_axis
from sampan.compiler.backends.onnx.table import FLOATS, SINGLE, lowers
from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.resize import Scales, cubic_weights, exact_factor


@lowers("resize")
def _resize(g: Emitter, x: Wire, size: Shape, scales: Scales, mode: str, coordinates: str) -> Wire:
    old = x.shape[2:]
    # The engine's linear kernel gives the border's neighbours a weight of 0, which an infinity
    # turns into NaN. An exported model cannot leave that to NumPy.
    if x.dtype in SINGLE and len(size) == 2 and not (mode == "linear" and g.model.portable):
        attrs = {"mode": mode, "coordinate_transformation_mode": coordinates}
        factors: list[Any] = list(map(exact_factor, old, size, scales or (None, None)))
        if all(factors) and (mode == "linear" or (mode, coordinates) == ("nearest", "asymmetric")):
            for before, after, factor in zip(old, size, factors):
                g.require((before > 0) & (before * factor == after))
            if mode == "linear":
                g.leave_non_finite_to_numpy(x)
            vector = constant(np.array([1, 1, *factors], np.float32))
            return g("Resize", x, None, vector, nearest_mode="floor", **attrs)
        if mode == "linear" and scales is None and coordinates != "pytorch_half_pixel":
            for length in (*old, *size):
                g.require(length > 0)
            g.leave_non_finite_to_numpy(x)
            return g("Resize", x, None, None, (*x.shape[:2], *size), **attrs)
    result = x
    for axis, taps in _changes(g, old, size, scales, mode, coordinates, x.dtype):
        parts = [g("Gather", result, pixels, axis=axis) for pixels, _ in taps]
        if mode != "nearest":
            column = (-1, *[1] * (len(x.shape) - axis - 1))
            parts = [g("Mul", part, g.reshape(w, column)) for part, (_, w) in zip(parts, taps)]
        result = functools.reduce(functools.partial(g, "Add"), parts)
    return result


@lowers("resize_grad", only=FLOATS)
def _resize_grad(
    g: Emitter, grad: Wire, size: Shape, scales: Scales, mode: str, coordinates: str
) -> Wire:
    result = grad
    for axis, taps in _changes(g, size, grad.shape[2:], scales, mode, coordinates, grad.dtype):
        sources = g("Unsqueeze", g.range(size[axis - 2]), [1])
        parts = [g("Mul", g.cast(g("Equal", sources, pixels), grad.dtype), w) for pixels, w in taps]
        matrix = functools.reduce(functools.partial(g, "Add"), parts)
        result = map_axis(g, result, len(grad.shape), axis, matrix)
    return result


def _changes(
    g: Emitter, old: Shape, new: Shape, scales: Scales, mode: str, coordinates: str, dtype: Any
) -> Iterator[tuple[int, list[tuple[Wire, Any]]]]:
    """Yield each axis that may change, last first, with its taps as (source pixels, weights)."""
    if symbolic.same_shape(old, new):
        return
    # An input that has the size already is copied, whatever the scales.
    copied = functools.reduce(operator.and_, map(operator.eq, old, new))
    real = dtype if mode != "nearest" else dtypes.float32
    for axis in reversed(range(len(old))):
        scale = scales[axis] if scales else None
        g.require((old[axis] > 0) & (new[axis] > 0))
        stays = old[axis] == new[axis] if scale in (None, 1) else copied
        if stays is True:
            continue
        positions = _positions(g, old[axis], new[axis], scale, coordinates, real)
        if (mode, coordinates) == ("nearest", "align_corners"):
            positions = g("Add", positions, 0.5)
        whole = g("Floor", positions)
        weights = _weights(g, g("Sub", positions, whole), mode)
        pixels = g.cast(whole, dtypes.int64)
        taps = [
            (g("Clip", g("Add", pixels, offset), 0, old[axis] - 1), weight)
            for offset, weight in enumerate(weights, -1 if mode == "cubic" else 0)
        ]
        if stays is not False:
            # Each tap then reads the pixel itself, so that no weight is 0.
            test, own, share = g.scalar(stays), g.range(new[axis]), 1 / len(taps)
            taps = [
                (g("Where", test, own, at), 1 if mode == "nearest" else g("Where", test, share, w))
                for at, w in taps
            ]
        yield axis + 2, taps


def _positions(g: Emitter, old: Any, new: Any, scale: Any, coordinates: str, real: Any) -> Wire:
    steps = g.range(new, real)
    if coordinates == "align_corners":
        return g("Mul", steps, symbolic.build("divide", old - 1, symbolic.maximum(new - 1, 1)))
    ratio = symbolic.build("divide", old, new) if scale is None else 1 / scale
    if coordinates == "asymmetric":
        return g("Mul", steps, ratio)
    if coordinates == "pytorch_half_pixel":
        ratio = symbolic.select(new == 1, symbolic.select(old == 1, ratio, 0.0), ratio)
    return g("Sub", g("Mul", g("Add", steps, 0.5), ratio), 0.5)


def _weights(g: Emitter, t: Wire, mode: str) -> list[Any]:
    if mode != "cubic":
        return [g("Sub", 1, t), t] if mode == "linear" else [1]
    weights = []
    for polynomial in cubic_weights(np.polynomial.Polynomial([0, 1])):
        weight, *lower = polynomial.coef[::-1].tolist()
        for coefficient in lower:
            weight = g("Add", g("Mul", t, weight), coefficient)
        weights.append(weight)
    return weights
