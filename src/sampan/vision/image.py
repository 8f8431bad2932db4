"""Reading image files, with Pillow or OpenCV."""

import os
from typing import Any

import numpy as np

from sampan.runtime import ops
from sampan.runtime.files import PathLike
from sampan.utils import try_import

_BACKENDS = ("pil", "cv2", "tensor")
_backend = "pil"


def _checked(backend: str) -> str:
    if backend not in _BACKENDS:
        raise ValueError(f"Expected backend are one of {list(_BACKENDS)}, but got {backend}")
    return backend


def set_image_backend(backend: str) -> None:
    """Choose what `image_load` and the datasets give: "pil", "cv2" or "tensor"."""
    global _backend
    _backend = _checked(backend)


def get_image_backend() -> str:
    """Return that choice."""
    return _backend


def open_with_pillow(source: Any) -> Any:
    """Open a path or a file object."""
    return try_import("PIL.Image", "images are read with Pillow: pip install pillow").open(source)


def image_load(path: PathLike, backend: str | None = None) -> Any:
    """Read a Pillow image, OpenCV's BGR array [H, W, 3], or an RGB tensor [3, H, W]."""
    backend = _checked(backend or _backend)
    if backend == "cv2":
        return try_import("cv2").imread(os.fspath(path))
    if backend == "pil":
        return open_with_pillow(path)
    with open_with_pillow(path) as image:
        return ops.as_tensor(np.asarray(image.convert("RGB")).transpose(2, 0, 1).copy())
