"""The three kinds of image: Pillow images, arrays [H, W, C] or [H, W], and tensors [..., C, H, W].

Each transform hands back the kind that it was given. Arrays follow OpenCV, in `array_geometry` and
`array_colour`; the rest is written on tensors.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, show_shape
from sampan.runtime.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def is_pillow(img: Any) -> bool:
    """Whether `img` is a Pillow image, without importing Pillow."""
    return isinstance(img, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def size_of(img: Any) -> tuple[int, int]:
    """Return the height and the width, and refuse what is no image."""
    if is_pillow(img):
        return img.height, img.width
    if isinstance(img, Tensor) and img.ndim in (3, 4):
        return img.dims[-2], img.dims[-1]
    if isinstance(img, np.ndarray) and img.ndim in (2, 3):
        return img.shape[0], img.shape[1]
    given = f"{type(img).__name__} of shape {show_shape(getattr(img, 'shape', ()))}"
    raise invalid(
        TypeError,
        f"expected a Pillow image, an array [H, W, C] or a tensor [C, H, W], but got a {given}",
    )


def planes(img: Any) -> Tensor:
    """Return an image as a tensor with its channels first."""
    size_of(img)
    if isinstance(img, Tensor):
        return img
    eager_only("transforming an image that is no tensor")
    pixels = np.atleast_3d(img).transpose(2, 0, 1)
    # A tensor would take uint16 for bfloat16.
    return ops.as_tensor(pixels, dtypes.int32 if pixels.dtype == np.uint16 else None)


def like(img: Any, result: Tensor) -> Any:
    """Return a tensor as an image of the kind and element type of `img`."""
    held: Any = img.dtype if isinstance(img, Tensor) else np.asarray(img).dtype
    if result.dtype.is_inexact and (
        held.is_integer if isinstance(img, Tensor) else held.kind in "iu"
    ):
        limits = np.iinfo(getattr(held, "numpy", held))
        result = ops.clip(ops.floor(result + 0.5), limits.min, limits.max)
    if isinstance(img, Tensor):
        return ops.copy(ops.cast(result, held))
    pixels = np.ascontiguousarray(result.numpy().transpose(1, 2, 0), held)
    pixels = pixels[..., 0] if pixels.shape[2] == 1 and np.ndim(img) == 2 else pixels
    if not is_pillow(img):
        return pixels
    from PIL import Image

    if pixels.shape[2:] == (1,) or pixels.ndim != np.ndim(img) or img.mode == "1":
        return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    made = Image.frombytes(img.mode, pixels.shape[1::-1], pixels.tobytes())
    if img.mode == "P":
        made.putpalette(img.getpalette())
    return made


def on_planes(transform: F) -> F:
    """Let a transform of tensors take any kind of image."""

    @functools.wraps(transform)
    def convert(img: Any, *args: Any, **kwargs: Any) -> Any:
        return like(img, transform(planes(img), *args, **kwargs))

    return convert  # type: ignore[return-value]


def on_pixels(img: Array, transform: Callable[..., Array], *args: Any) -> Array:
    """Apply a transform of arrays [H, W, C] to one that may have no axis of channels."""
    size_of(img)
    eager_only("transforming an image that is no tensor")
    result = transform(np.atleast_3d(img), *args)
    return result[..., 0] if img.ndim == 2 else result


def per_channel(values: Any, x: Tensor) -> Tensor:
    """Shape a number, or one for each channel, to broadcast against the planes `x`."""
    return ops.reshape(ops.as_tensor(values, x.dtype), (-1, 1, 1))
