"""Colour changes of arrays [H, W, C], with the results that Paddle gets from OpenCV.

They work on bytes, and all but `grey` take the channels for blue, green and red.
"""

import numpy as np

from sampan.runtime.op import Array
from sampan.vision.transforms.array_geometry import saturated

# The luma of ITU-R BT.601, for red, green and blue.
_LUMA = 0.299, 0.587, 0.114
# The grey that a change of contrast leaves as it is, whatever the image.
_PIVOT = 74


def grey(pixels: Array) -> Array:
    """Return the brightness of red, green and blue, in one channel."""
    if pixels.dtype.kind == "f":
        return pixels[..., :3] @ np.array(_LUMA, pixels.dtype)[:, None]
    weighed = pixels[..., :3] @ np.array([[9798], [19235], [3735]])
    return np.asarray((weighed + (1 << 14)) >> 15, pixels.dtype)


def _mapped(pixels: Array, table: Array) -> Array:
    return table.clip(0, 255).astype(np.uint8).take(pixels.astype(np.uint8))


def brightness(pixels: Array, factor: float) -> Array:
    """Scale the distance from black."""
    return _mapped(pixels, np.arange(256) * float(factor))


def contrast(pixels: Array, factor: float) -> Array:
    """Scale the distance from a fixed grey."""
    return _mapped(pixels, (np.arange(256) - _PIVOT) * float(factor) + _PIVOT)


def saturation(pixels: Array, factor: float) -> Array:
    """Scale each pixel's distance from its own grey."""
    colours = pixels.astype(np.float32)
    blend = colours * factor + grey(colours[..., ::-1]) * (1 - factor)
    return blend.clip(0, 255).astype(pixels.dtype)


def hue(pixels: Array, turns: float) -> Array:
    """Turn the hue, by way of hue, saturation and value as bytes."""
    blue, green, red = np.moveaxis(pixels.astype(np.uint8).astype(np.int32), 2, 0)
    top = np.maximum(np.maximum(blue, green), red)
    chroma = top - np.minimum(np.minimum(blue, green), red)
    sextant = np.where(
        red == top,
        green - blue,
        np.where(green == top, blue - red + chroma * 2, red - green + chroma * 4),
    )
    angle = (_divided(sextant, chroma, 256 / 6) + int(turns * 255)) % 256
    fullness = _divided(chroma, top, 255).astype("f4")[..., None] / np.float32(255)
    phase = (angle.astype("f4")[..., None] * np.float32(6 / 255) + np.array([1, 3, 5], "f4")) % 6
    dip = np.minimum(phase, 4 - phase).clip(0, 1)
    return saturated(top[..., None] * (1 - fullness * dip), np.uint8).astype(pixels.dtype)


def _divided(numbers: Array, by: Array, scale: float) -> Array:
    """Return `scale * numbers / by`, through reciprocals of twelve bits."""
    reciprocals = np.rint(scale * 4096 / np.arange(256).clip(1)).astype(np.int32)
    return np.asarray((numbers * reciprocals[by] + 2048) >> 12)
