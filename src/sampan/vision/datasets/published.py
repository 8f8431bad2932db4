"""What the public datasets share: their cache folder, their options and their kinds of image."""

import os
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from sampan.framework import get_default_dtype
from sampan.io import Dataset
from sampan.runtime.files import PathLike
from sampan.runtime.op import Array
from sampan.utils import download, try_import
from sampan.vision.image import get_image_backend

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")

Transform = Callable[[Any], Any] | None


class Published(Dataset):
    """Gives Pillow images with the backend "pil", and with "cv2" RGB arrays of floats."""

    NAME: str

    def __init__(
        self,
        mode: str,
        modes: Collection[str],
        transform: Transform,
        may_download: bool,
        backend: str | None,
    ) -> None:
        self.mode, self.backend = mode.lower(), backend or get_image_backend()
        self.transform, self.dtype, self._may_download = (
            transform,
            get_default_dtype(),
            may_download,
        )
        for name, known in ("mode", list(modes)), ("backend", ["pil", "cv2"]):
            if (given := getattr(self, name)) not in known:
                raise ValueError(f"{type(self).__name__}: {name} must be in {known}, not {given!r}")

    def _file(self, given: PathLike | None, argument: str, url: str, md5sum: str) -> str:
        """Return the file that the program has named, or else the published one."""
        if given is not None:
            return os.fspath(given)
        if not self._may_download:
            raise ValueError(f"{type(self).__name__}: {argument} is needed with download=False")
        folder = os.path.join(DATA_HOME, self.NAME)
        return download.get_path_from_url(url, folder, md5sum, decompress=False)

    def _from_pixels(self, pixels: Array) -> Any:
        if self.backend == "cv2":
            return self._finished(pixels.copy())
        pillow = try_import("PIL.Image", 'pip install pillow, or pass backend="cv2" for arrays')
        return self._finished(pillow.fromarray(pixels.astype(np.uint8)))

    def _from_pillow(self, image: Any) -> Any:
        return self._finished(image if self.backend == "pil" else np.array(image))

    def _finished(self, image: Any) -> Any:
        image = image if self.transform is None else self.transform(image)
        return image if self.backend == "pil" else image.astype(self.dtype)
