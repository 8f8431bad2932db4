"""Datasets of the files under a folder."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.io import Dataset
from sampan.runtime.files import PathLike
from sampan.vision.image import get_image_backend, image_load, open_with_pillow

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def pil_loader(path: str) -> Any:
    """Read an RGB image with Pillow."""
    with open_with_pillow(path) as image:
        return image.convert("RGB")


def cv2_loader(path: str) -> Any:
    """Read an RGB array with OpenCV."""
    if (image := image_load(path, "cv2")) is None:
        raise ValueError(f"OpenCV cannot read {path}")
    return np.ascontiguousarray(image[..., ::-1])


def default_loader(path: str) -> Any:
    """Read an RGB image with the image backend."""
    return cv2_loader(path) if get_image_backend() == "cv2" else pil_loader(path)


class _Files(Dataset):
    samples: list[Any]

    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Callable[[Any], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        if extensions is None and is_valid_file is None:
            extensions = IMG_EXTENSIONS
        self.extensions = (extensions,) if isinstance(extensions, str) else extensions
        endings = tuple(ending.lower() for ending in self.extensions or ("",))

        def files_under(folder: str) -> list[str]:
            walk = sorted(os.walk(folder, followlinks=True))
            paths = [os.path.join(home, name) for home, _, names in walk for name in sorted(names)]
            paths = [path for path in paths if path.lower().endswith(endings)]
            return list(filter(is_valid_file, paths))

        self.samples = self._find(os.path.expanduser(root), files_under)
        if not self.samples:
            wanted = f" with the endings {', '.join(endings)}" if self.extensions else ""
            raise RuntimeError(f"Found 0 files in subfolders of: {root}{wanted}")

    def _find(self, root: str, files_under: Callable[[str], list[str]]) -> list[Any]:
        return files_under(root)

    def _read(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Files):
    """The files under `root`, without labels. Each sample is a list of one image."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._read(self.samples[index])]


class DatasetFolder(_Files):
    """The files under `root`, whose folders are the classes, numbered in the order of the names."""

    def _find(self, root: str, files_under: Callable[[str], list[str]]) -> list[Any]:
        self.classes = sorted(entry.name for entry in os.scandir(root) if entry.is_dir())
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        samples = [
            (path, label)
            for name, label in self.class_to_idx.items()
            for path in files_under(os.path.join(root, name))
        ]
        self.targets = [label for _, label in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self._read(path), label
