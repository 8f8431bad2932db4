"""Transforms that move pixels: crops, flips, padding, resizing and warps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.nn import functional
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.vision.ops.boxes import cells
from sampan.vision.transforms import array_geometry
from sampan.vision.transforms.images import (
    is_pillow,
    like,
    on_pixels,
    on_planes,
    per_channel,
    planes,
    size_of,
)

_PILLOW_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}


def pair(size: Any) -> tuple[int, int]:
    """Return (height, width), given both or one number for both."""
    if np.ndim(size) and len(size) != 2:
        raise invalid(ValueError, f"expected a size or (height, width), but got {size!r}")
    return (size[0], size[1]) if np.ndim(size) else (int(size), int(size))


@on_planes
def hflip(img: Any) -> Any:
    """Swap left and right."""
    return img[..., ::-1]


@on_planes
def vflip(img: Any) -> Any:
    """Swap top and bottom."""
    return img[..., ::-1, :]


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """Cut out a rectangle."""
    size_of(img)
    if is_pillow(img):
        return img.crop((left, top, left + width, top + height))
    window = slice(top, top + height), slice(left, left + width)
    return img[(..., *window)] if isinstance(img, Tensor) else img[window]


def center_crop(img: Any, output_size: Any) -> Any:
    """Cut a rectangle out of the middle."""
    wanted, held = pair(output_size), size_of(img)
    top, left = (round((whole - part) / 2) for whole, part in zip(held, wanted))
    if min(top, left) < 0 and not is_pillow(img):
        raise invalid(ValueError, f"cannot cut {wanted} out of an image of {held}")
    return crop(img, top, left, *wanted)


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Add a border: one width, (sides, top and bottom), or (left, top, right, bottom)."""
    if isinstance(img, np.ndarray):
        fill = array_geometry.border_colour(fill, np.atleast_3d(img)).tolist()
    return _pad(img, padding, fill, padding_mode)


@on_planes
def _pad(img: Any, padding: Any, fill: Any, padding_mode: str) -> Any:
    one_of(padding_mode, ("constant", "edge", "reflect", "symmetric"), "padding_mode")
    widths = list(ops.as_ints(padding))
    if len(widths) not in (1, 2, 4) or min(widths) < 0:
        raise invalid(ValueError, f"expected 1, 2 or 4 widths of at least 0, but got {padding!r}")
    left, top, right, bottom = (widths * 4)[:4]
    margins = [(top, bottom), (left, right)]
    if padding_mode == "constant":
        inside = ops.pad(ops.full(img.dims[-2:], 1, img.dtype), margins)
        return ops.where(
            inside, ops.pad(img, [*[(0, 0)] * (img.ndim - 2), *margins]), per_channel(fill, img)
        )
    mode: Any = padding_mode
    for axis, margin in zip((-2, -1), margins):
        img = ops.gather(
            img, [ops.as_tensor(np.pad(np.arange(int(img.dims[axis])), margin, mode))], axis
        )
    return img


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Fill the rectangle of `h` rows from `i` and `w` columns from `j` with `v`."""
    size_of(img)
    if isinstance(img, Tensor):
        img = img if inplace else ops.copy(img)
        img[..., i : i + h, j : j + w] = v
        return img
    pixels = img if inplace and not is_pillow(img) else np.array(img)
    pixels[i : i + h, j : j + w] = v
    if not is_pillow(img):
        return pixels
    img = img if inplace else img.copy()
    img.paste(like(img, planes(pixels)))
    return img


def _batched(x: Tensor) -> Tensor:
    return ops.as_float(x if x.ndim == 4 else ops.expand_dims(x, 0))


def resize(img: Any, size: Any, interpolation: str = "bilinear") -> Any:
    """Scale to (height, width), or with one number so that the shorter side has that length."""
    height, width = size_of(img)
    if np.ndim(size) == 0:
        size = (
            (int(size * height / width), size)
            if width < height
            else (size, int(size * width / height))
        )
    size = pair(size)
    if is_pillow(img):
        one_of(interpolation, _PILLOW_FILTERS, "interpolation")
        return img.resize(size[::-1], _PILLOW_FILTERS[interpolation])
    if isinstance(img, np.ndarray):
        one_of(interpolation, array_geometry.INTERPOLATIONS, "interpolation")
        if min(*size, height, width) < 1:
            raise invalid(ValueError, f"cannot resize an image of {(height, width)} to {size}")
        return on_pixels(img, array_geometry.resize, size, interpolation)
    one_of(interpolation, ("nearest", "bilinear", "bicubic", "area"), "interpolation")
    x = planes(img)
    scaled = functional.interpolate(_batched(x), size, mode=interpolation)
    return like(img, scaled if x.ndim == 4 else scaled[0])


def _warp(img: Any, source: Array, size: tuple[int, int], interpolation: str, fill: Any) -> Any:
    """Fill each point p of the result from `source @ p`.

    Pixel (0, 0) covers the unit square, but in an array it lies around the point (0, 0).
    """
    if isinstance(img, np.ndarray):
        one_of(interpolation, array_geometry.INTERPOLATIONS, "interpolation")
        return on_pixels(img, array_geometry.warp, source, size, interpolation, fill)
    if is_pillow(img):
        from PIL import Image

        one_of(interpolation, ("nearest", "bilinear", "bicubic"), "interpolation")
        colour = tuple(fill) if np.ndim(fill) else (fill,) * len(img.getbands())
        return img.transform(
            size[::-1],
            Image.Transform.PERSPECTIVE,
            source.ravel()[:8].tolist(),
            _PILLOW_FILTERS[interpolation],
            fillcolor=colour,
        )
    one_of(interpolation, ("nearest", "bilinear"), "interpolation")
    x = _batched(planes(img))
    matrix, background = ops.as_tensor(source.T, x.dtype), per_channel(fill or 0, x)
    points = (cells(*size, x.dtype) + 0.5) @ matrix[:2] + matrix[2]
    grid = points[..., :2] / points[..., 2:] * 2 / ops.as_tensor(size_of(img)[::-1], x.dtype) - 1
    grid = ops.broadcast_to(grid, (x.dims[0], *size, 2))
    warped = functional.grid_sample(x - background, grid, interpolation, align_corners=False)
    warped = warped + background
    return like(img, warped if np.ndim(img) == 4 else warped[0])


def _shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def _turn(degrees: float) -> Array:
    """Return a clockwise rotation, rounded so that quarter turns are exact."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]).round(15)


def _about(img: Any, center: Any, change: Array) -> Array:
    x, y = np.divide(size_of(img)[::-1], 2) if center is None else center
    return _shift(x, y) @ change @ _shift(-x, -y)


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = 0,
) -> Any:
    """Turn counter-clockwise by `angle` degrees; with `expand` the result holds the whole image."""
    (height, width), source = size_of(img), _about(img, center, _turn(angle))
    size = height, width
    if expand:
        corners = source[:2] @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        size = pair((np.ceil(corners.max(1)) - np.floor(corners.min(1))).astype(int).tolist()[::-1])
        if angle % 90 == 0 and not isinstance(img, np.ndarray):
            size = (width, height) if angle % 180 else (height, width)
        source = source @ _shift((width - size[1]) / 2, (height - size[0]) / 2)
    return _warp(img, source, size, interpolation, fill)


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: Any,
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Any = None,
) -> Any:
    """Shear, scale and turn clockwise about `center`, then move. Angles are in degrees.

    As in Paddle, an array turns the other way, and about its first pixel whatever `center` is.
    """
    if scale <= 0 or len(translate) != 2:
        raise invalid(
            ValueError, f"expected a positive scale and (x, y), but got {scale} and {translate}"
        )
    slants = np.tan(np.radians(np.resize(shear, 2) if np.ndim(shear) else [shear, 0]))
    across, down = np.eye(3), np.eye(3)
    if isinstance(img, np.ndarray):
        across[1, 0], across[0, 1] = slants
        forward = _shift(*translate) @ across @ _turn(-angle) @ np.diag([scale, scale, 1])
        fill = fill if np.ndim(fill) else [fill or 0] * 3
        return _warp(img, np.linalg.inv(forward), size_of(img), interpolation, fill)
    across[0, 1], down[1, 0] = -slants
    change = _turn(angle) @ down @ across @ np.diag([scale, scale, 1])
    forward = _shift(*translate) @ _about(img, center, change)
    return _warp(img, np.linalg.inv(forward), size_of(img), interpolation, fill)


def perspective(
    img: Any, startpoints: Any, endpoints: Any, interpolation: str = "nearest", fill: Any = 0
) -> Any:
    """Warp so that the four points (x, y) of `startpoints` land on `endpoints`."""
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise invalid(
            ValueError, f"expected four points each, but got {startpoints} and {endpoints}"
        )
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    entries = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints), None)[0]
    return _warp(img, np.append(entries, 1).reshape(3, 3), size_of(img), interpolation, fill)
