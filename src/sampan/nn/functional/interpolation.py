"""Resizing of sequences, images and volumes."""

from typing import Any

from sampan.nn.functional.adaptive_pooling import adaptive_average
from sampan.nn.functional.arguments import (
    channels_back,
    channels_first,
    expect_axes,
    is_channels_last,
    per_axis,
)
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape
from sampan.runtime.ops.resize import Scales, resize
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api

# Each mode with the numbers of axes that its input may have.
_MODES = {
    "nearest": (3, 4, 5),
    "area": (3, 4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "trilinear": (5,),
}


def _numbers(value: Any) -> list[Any]:
    listed = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0
    return [ops.as_number(item) for item in (value if listed else [value])]


def scaled_size(length: int, scale: float) -> Any:
    """Return a size times a factor, rounded down."""
    # Whole numbers keep an open size comparable with others.
    if scale.is_integer():
        return length * int(scale)
    if scale in (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32):
        return length // int(1 / scale)
    return symbolic.build("int", length * scale)


def _target(old: Shape, size: Any, scale_factor: Any) -> tuple[Shape, Scales]:
    """Return the new size, and the factors unless they are just the ratios of the sizes."""
    if (size is None) == (scale_factor is None):
        raise invalid(ValueError, "exactly one of size and scale_factor must be given")
    if size is not None:
        return per_axis([symbolic.build("int", n) for n in _numbers(size)], len(old), "size"), None
    scales = tuple(map(float, _numbers(scale_factor)))
    scales = scales * len(old) if len(scales) == 1 else scales
    if len(scales) != len(old) or min(scales) <= 0:
        expected = f"one positive number or {len(old)}"
        raise invalid(ValueError, f"scale_factor must be {expected}, but got {list(scales)}")
    new = per_axis(list(map(scaled_size, old, scales)), len(old), "the scaled size")
    return new, None if all(scale.is_integer() for scale in scales) else scales


def coordinates_of(mode: str, align_corners: bool, align_mode: int) -> str:
    """Return what the op `resize` calls these settings."""
    if align_corners:
        return "align_corners"
    if mode == "nearest" or (align_mode == 1 and mode != "bicubic"):
        return "asymmetric"
    return "pytorch_half_pixel" if mode in ("bilinear", "bicubic") else "half_pixel"


def antialiased(x: Tensor, size: Shape, scales: Scales, cubic: bool, corners: bool) -> Tensor:
    """Filter with a triangle or with Keys' cubic, widened to cover all that a new pixel spans."""
    for axis, new in enumerate(size, 2):
        old = x.dims[axis]
        step = 1 / scales[axis - 2] if scales else old / new
        step = (old - 1) / symbolic.maximum(new - 1, 1) if corners else step
        spread, centres = (
            symbolic.maximum(step, 1.0),
            (ops.cast(ops.iota(new), x.dtype) + 0.5) * step,
        )
        reach = spread * (2 if cubic else 1)
        first = ops.cast(ops.floor(centres - reach + 0.5), dtypes.int64)
        taps = ops.expand_dims(first, 1) + ops.iota(symbolic.build("int", 2 * reach) + 1)
        d = ops.absolute(ops.cast(taps, x.dtype) + 0.5 - ops.expand_dims(centres, 1)) / spread
        if cubic:
            far = ops.where(d < 2, ((d * -0.5 + 2.5) * d - 4) * d + 2, 0)
            weights = ops.where(d < 1, (d * 1.5 - 2.5) * d * d + 1, far)
        else:
            weights = ops.maximum(1 - d, 0)
        weights = ops.where((taps >= 0) & (taps < old), weights, 0)
        weights = ops.expand_dims(
            weights / ops.reduce_sum(weights, 1, True), *range(2, x.ndim - axis + 1)
        )
        pixels = ops.gather(x, [ops.minimum(ops.maximum(taps, 0), old - 1)], axis)
        # A weight of 0 would not keep a NaN or an infinity out.
        x = ops.reduce_sum(ops.where(weights == 0, 0, pixels) * weights, axis + 1)
    return x


@api
def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize the spatial axes to `size`, or by `scale_factor` and rounding down.

    Without `align_corners`, the linear modes align the pixels' centres, or with `align_mode=1`
    their origins.
    """
    mode = mode.lower()
    one_of(mode, _MODES, "mode")
    one_of(align_mode, (0, 1), "align_mode")
    expect_axes(x, *_MODES[mode], what=f"for the mode {mode!r} an input")
    if align_corners and mode in ("nearest", "area"):
        raise invalid(ValueError, f"align_corners cannot be used with the mode {mode!r}")
    last = data_format is not None and is_channels_last(data_format.upper())
    source = channels_first(x, last)
    new, scales = _target(source.dims[2:], size, scale_factor)
    scales = None if recompute_scale_factor else scales
    if antialias:
        one_of(mode, ("bilinear", "bicubic"), "with antialias, mode")
        y = antialiased(ops.as_float(source), new, scales, mode == "bicubic", align_corners)
    elif mode == "area":
        y = adaptive_average(source, new)
    else:
        kind = {"nearest": "nearest", "bicubic": "cubic"}.get(mode, "linear")
        source = source if mode == "nearest" else ops.as_float(source)
        y = resize(source, new, scales, kind, coordinates_of(mode, align_corners, align_mode))
    return channels_back(ops.cast(y, x.dtype), last)


def upsample(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
