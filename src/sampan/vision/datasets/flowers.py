"""The 102 kinds of flower of Nilsback and Zisserman."""

from pathlib import Path
from typing import Any

import numpy as np

from sampan.runtime.files import PathLike
from sampan.runtime.op import Array
from sampan.utils.archives import unpack
from sampan.vision.datasets.published import Published, Transform
from sampan.vision.image import open_with_pillow

_FOLDER = "http://paddlemodels.bj.bcebos.com/flowers"
_IMAGES = f"{_FOLDER}/102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"
_LABELS = f"{_FOLDER}/imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"
_SPLITS = f"{_FOLDER}/setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"
# Paddle trains on the published test set, which is the larger one.
_MODES = {"train": "tstid", "test": "trnid", "valid": "valid"}


class Flowers(Published):
    """Photographs of flowers. A label is an int64 array of one element, which counts from 1."""

    NAME = "flowers"

    def __init__(
        self,
        data_file: PathLike | None = None,
        label_file: PathLike | None = None,
        setid_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        from scipy.io import loadmat

        super().__init__(mode, _MODES, transform, download, backend)
        self.labels = loadmat(self._file(label_file, "label_file", *_LABELS))["labels"][0]
        self.indexes = loadmat(self._file(setid_file, "setid_file", *_SPLITS))[_MODES[self.mode]][0]
        self._folder = unpack(Path(self._file(data_file, "data_file", *_IMAGES)))

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        number = int(self.indexes[idx])
        image = open_with_pillow(self._folder / f"image_{number:05}.jpg")
        image.load()
        return self._from_pillow(image), np.array([self.labels[number - 1]], np.int64)

    def __len__(self) -> int:
        return len(self.indexes)
