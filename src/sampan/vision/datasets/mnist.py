"""MNIST (LeCun et al.) and Fashion-MNIST (Xiao et al.), in gzipped IDX files."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

from sampan.runtime.files import PathLike
from sampan.runtime.op import Array
from sampan.vision.datasets.published import Published, Transform


def _read_idx(path: str, ndim: int) -> Array:
    content, start = gzip.decompress(Path(path).read_bytes()), 4 + 4 * ndim
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    if content[:4] != bytes([0, 0, 8, ndim]) or len(content) != start + math.prod(shape):
        raise ValueError(f"{path} is no whole IDX file of bytes with {ndim} axes")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


class MNIST(Published):
    """Handwritten digits of 28x28 pixels. A label is an int64 array of one element."""

    NAME = "mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
    TEST_IMAGE_URL = f"{URL_PREFIX}t10k-images-idx3-ubyte.gz"
    TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
    TEST_LABEL_URL = f"{URL_PREFIX}t10k-labels-idx1-ubyte.gz"
    TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"
    TRAIN_IMAGE_URL = f"{URL_PREFIX}train-images-idx3-ubyte.gz"
    TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
    TRAIN_LABEL_URL = f"{URL_PREFIX}train-labels-idx1-ubyte.gz"
    TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"

    def __init__(
        self,
        image_path: PathLike | None = None,
        label_path: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, ("train", "test"), transform, download, backend)
        self.image_path = self._file(image_path, "image_path", *self._address("IMAGE"))
        self.label_path = self._file(label_path, "label_path", *self._address("LABEL"))
        images, labels = _read_idx(self.image_path, 3), _read_idx(self.label_path, 1)
        if len(images) != len(labels):
            raise ValueError(f"there are {len(images)} images, but {len(labels)} labels")
        self._shape = images.shape[1:]
        # Programs shorten and shuffle these lists.
        self.images = list(images.reshape(len(images), math.prod(self._shape)).astype(np.float32))
        self.labels = list(labels.astype(np.int64)[:, None])

    def _address(self, kind: str) -> tuple[str, str]:
        prefix = f"{self.mode.upper()}_{kind}"
        return getattr(self, f"{prefix}_URL"), getattr(self, f"{prefix}_MD5")

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        image = self._from_pixels(np.reshape(self.images[idx], self._shape))
        return image, np.array(self.labels[idx], np.int64)

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in MNIST's format."""

    NAME = "fashion-mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    TEST_IMAGE_URL = f"{URL_PREFIX}t10k-images-idx3-ubyte.gz"
    TEST_IMAGE_MD5 = "bef4ecab320f06d8554ea6380940ec79"
    TEST_LABEL_URL = f"{URL_PREFIX}t10k-labels-idx1-ubyte.gz"
    TEST_LABEL_MD5 = "bb300cfdad3c16e7a12a480ee83cd310"
    TRAIN_IMAGE_URL = f"{URL_PREFIX}train-images-idx3-ubyte.gz"
    TRAIN_IMAGE_MD5 = "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    TRAIN_LABEL_URL = f"{URL_PREFIX}train-labels-idx1-ubyte.gz"
    TRAIN_LABEL_MD5 = "25c81989df183df01b3e8a0aad5dffbe"
