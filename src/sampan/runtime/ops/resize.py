"""Resizing of the spatial axes of [batch, channel, *size].

    resize(x, size, scales, mode, coordinates)
    resize_grad(grad, size, scales, mode, coordinates)     `size` is that of the forward input

`size` is the spatial size of the result. `scales` is None, or one factor per spatial axis that
takes the place of `size / input size` in the coordinates. `mode` is "nearest" (rounding down, but
half up with "align_corners"), "linear" or "cubic" (with -0.75 as its coefficient). `coordinates` is
"asymmetric", "half_pixel", "pytorch_half_pixel" or "align_corners", as for ONNX's Resize.
An input that has the size already is copied, whatever the scales.
"""

import functools
from typing import Any

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Op, Shape, TensorType, define, each, show_shape, widened
from sampan.runtime.tensor import Tensor

Scales = tuple[float, ...] | None
_CUBIC = -0.75
# With these factors, the coordinates have no rounding error.
_EXACT_FACTORS = (1, 2, 4, 8, 16, 32)


def exact_factor(old: Any, new: Any, scale: float | None) -> int | None:
    """Return the factor by which an axis grows, if that is known to be a small power of two."""
    if scale is not None:
        return int(scale) if scale in _EXACT_FACTORS else None
    return next((factor for factor in _EXACT_FACTORS if symbolic.same(old * factor, new)), None)


def _positions(old: int, new: int, scale: float | None, coordinates: str, real: Any) -> Array:
    # The precision is that of the image, as in Paddle: it decides which pixel is the nearest.
    steps = np.arange(new, dtype=real)
    if coordinates == "align_corners":
        return steps * real((old - 1) / max(new - 1, 1))  # type: ignore[no-any-return]
    ratio = real(old / new) if scale is None else real(1 / scale)
    if coordinates == "asymmetric":
        return steps * ratio  # type: ignore[no-any-return]
    if coordinates == "pytorch_half_pixel" and new == 1:
        return steps - 0.5
    return (steps + 0.5) * ratio - 0.5  # type: ignore[no-any-return]


def cubic_weights(t: Any) -> list[Any]:
    """Return the weights of the pixels at -1, 0, 1 and 2 for a point at `t`, from 0 to 1."""
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * _CUBIC for d in (t + 1, 2 - t)]
    return [far[0], *near, far[1]]


@functools.lru_cache(maxsize=128)
def source_taps(
    old: int, new: int, scale: float | None, mode: str, coordinates: str, real: Any
) -> tuple[Array, Array]:
    """Return the source pixels and their weights, each as [tap, new]."""
    positions = _positions(old, new, scale, coordinates, np.float32 if mode == "nearest" else real)
    if mode == "nearest" and coordinates == "align_corners":
        positions = positions + 0.5
    whole = np.floor(positions)
    t = positions - whole
    if mode == "cubic":
        first, weights = -1, cubic_weights(t)
    else:
        first, weights = 0, [1 - t, t] if mode == "linear" else [np.ones(new)]
    pixels = whole.astype(np.int64) + np.arange(first, first + len(weights))[:, None]
    return pixels.clip(0, old - 1), np.array(weights, real)


def changing_axes(old: Shape, new: Shape, scales: Scales) -> list[tuple[int, tuple[int, int, Any]]]:
    """List the axes that change, last first: rows are cheaper to copy than single pixels."""
    if min(*old, *new) < 1:
        raise ValueError("an empty image")
    if old == new:
        return []
    changes = list(enumerate(zip(old, new, scales or [None] * len(old), strict=True), 2))
    return [(i, c) for i, c in changes[::-1] if c[0] != c[1] or c[2] not in (None, 1)]


def _resize(x: Array, size: Shape, scales: Scales, mode: str, coordinates: str) -> Array:
    result, real = x, np.float64 if x.dtype == np.float64 else np.float32
    for axis, change in changing_axes(x.shape[2:], size, scales):
        pixels, weights = source_taps(*change, mode, coordinates, real)
        first, *rest = (result.take(row, axis, mode="clip") for row in pixels)
        if rest:
            columns = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
            first *= columns[0]
            for part, weight in zip(rest, columns[1:], strict=True):
                part *= weight
                first += part
        result = first
    return x.copy() if result is x else result


def _resize_grad(grad: Array, size: Shape, scales: Scales, mode: str, coordinates: str) -> Array:
    result = grad
    for axis, change in changing_axes(size, grad.shape[2:], scales)[::-1]:
        pixels, weights = source_taps(*change, mode, coordinates, grad.dtype.type)
        matrix = np.zeros(change[:2], grad.dtype)
        np.add.at(matrix, (pixels, np.arange(change[1])), weights)
        if axis == grad.ndim - 1:
            result = result @ matrix.T
        else:
            result = np.moveaxis(matrix @ np.moveaxis(result, axis, -2), -2, axis)
    return grad.copy() if result is grad else result


def _resize_type(x: TensorType, size: Shape, **attrs: Any) -> TensorType:
    if x.ndim != len(size) + 2 or any((n < 1) is True for n in (*x.shape[2:], *size)):
        shapes = f"{show_shape(x.shape)} cannot be resized to {show_shape(size)}"
        raise invalid(ValueError, f"an input of shape {shapes}")
    return TensorType((*x.shape[:2], *size), x.dtype)


RESIZE = define(
    "resize",
    _resize_type,
    widened(_resize),
    each(lambda grad, out, x, size, **attrs: apply(RESIZE_GRAD, grad, size=x.dims[2:], **attrs)),
)
RESIZE_GRAD: Op = define(
    "resize_grad",
    _resize_type,
    widened(_resize_grad),
    each(lambda grad, out, x, size, **attrs: resize(grad, x.dims[2:], **attrs)),
)


def resize(x: Tensor, size: Shape, scales: Scales, mode: str, coordinates: str) -> Tensor:
    """Resample `x`, which is a float tensor unless the mode is "nearest"."""
    return apply(RESIZE, x, size=tuple(size), scales=scales, mode=mode, coordinates=coordinates)
