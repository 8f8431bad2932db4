"""Transforms of the values of pixels. Colours run to 1 in float tensors, and otherwise to 255."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.vision.transforms import array_colour
from sampan.vision.transforms.images import (
    is_pillow,
    like,
    on_pixels,
    on_planes,
    per_channel,
    planes,
    size_of,
)


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """Turn an image into a tensor; uint8 becomes float32 from 0 to 1."""
    one_of(data_format, ("CHW", "HWC"), "data_format")
    x = planes(pic.convert("L") if is_pillow(pic) and pic.mode == "1" else pic)
    if x.dtype is dtypes.uint8 and not isinstance(pic, Tensor):
        x = ops.as_float(x) / 255
    return x if data_format == "CHW" else ops.copy(ops.move_axis(x, -3, -1))


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """Return `(img - mean) / std` by channel. A Pillow image gives an array."""
    one_of(data_format, ("CHW", "HWC"), "data_format")
    size_of(img)
    shape = (-1, 1, 1) if data_format == "CHW" else (-1,)
    if isinstance(img, Tensor):
        img = ops.as_float(img)
        mean, std = (ops.reshape(ops.as_tensor(part, img.dtype), shape) for part in (mean, std))
    else:
        img = np.asarray(img, np.float32) if is_pillow(img) else img
        mean, std = (np.asarray(part, np.float32).reshape(shape) for part in (mean, std))
    if to_rgb:
        img = img[..., ::-1, :, :] if data_format == "CHW" else img[..., ::-1]
    return (img - mean) / std


def _grey(x: Tensor) -> Tensor:
    one_of(x.dims[-3], (1, 3), "the number of channels")
    x = ops.as_float(x)
    # The luma of ITU-R BT.601.
    return (
        x
        if x.dims[-3] == 1
        else ops.reduce_sum(x * per_channel([0.299, 0.587, 0.114], x), -3, True)
    )


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """Return the brightness, in one channel or repeated in three."""
    one_of(num_output_channels, (1, 3), "num_output_channels")
    if is_pillow(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if _has_colours(img):
        return on_pixels(img, array_colour.grey).repeat(num_output_channels, 2)
    return like(img, ops.concat([_grey(planes(img))] * num_output_channels, -3))


def _has_colours(img: Any) -> bool:
    return isinstance(img, np.ndarray) and img.shape[2:] in ((3,), (4,))


def _checked(factor: float) -> float:
    if factor < 0:
        raise invalid(ValueError, f"the factor must not be negative, but got {factor}")
    return factor


@on_planes
def _away_from(x: Any, neutral: Callable[[Tensor], Any], factor: float) -> Any:
    blend = ops.as_float(x) * _checked(factor) + neutral(x) * (1 - factor)
    return ops.clip(blend, 0, 1) if x.dtype.is_inexact else blend


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """Scale the distance from black."""
    if isinstance(img, np.ndarray):
        return on_pixels(img, array_colour.brightness, _checked(brightness_factor))
    return _away_from(img, lambda x: 0, brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """Scale the distance from the image's mean grey, or for an array of bytes from a fixed one."""
    if isinstance(img, np.ndarray) and img.dtype == np.uint8:
        return on_pixels(img, array_colour.contrast, _checked(contrast_factor))
    return _away_from(img, lambda x: ops.reduce_mean(_grey(x), (-2, -1), True), contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Scale each pixel's distance from its own grey."""
    if _has_colours(img):
        return on_pixels(img[..., :3], array_colour.saturation, _checked(saturation_factor))
    return _away_from(img, _grey, saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turn the hue by a fraction of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise invalid(ValueError, f"hue_factor must be in [-0.5, 0.5], but got {hue_factor}")
    if _has_colours(img):
        return on_pixels(img[..., :3], array_colour.hue, hue_factor)
    return _turn_hue(img, hue_factor)


@on_planes
def _turn_hue(img: Any, hue_factor: float) -> Any:
    if img.dims[-3] != 3:
        return _grey(img)
    x = ops.as_float(img)
    red, green, blue = (ops.slice_axis(x, -3, channel, channel + 1) for channel in range(3))
    top = ops.reduce_max(x, -3, True)
    chroma = top - ops.reduce_min(x, -3, True)
    sextant = ops.where(
        red == top,
        green - blue,
        ops.where(green == top, blue - red + chroma * 2, red - green + chroma * 4),
    )
    phase = (
        sextant / ops.where(chroma == 0, 1, chroma) + hue_factor * 6 + per_channel([5, 3, 1], x)
    ) % 6
    return top - chroma * ops.clip(ops.minimum(phase, 4 - phase), 0, 1)
