"""The segmentation task of PASCAL VOC 2012 (Everingham et al.), read from its tar file."""

import io
import tarfile
from typing import Any

import numpy as np

from sampan.runtime.files import PathLike
from sampan.vision.datasets.published import Published, Transform
from sampan.vision.image import open_with_pillow

_URL = "https://dataset.bj.bcebos.com/voc/VOCtrainval_11-May-2012.tar"
_MD5 = "6cd6e144f989b92b3379bac3b3de84fd"
# Paddle's choice of the published lists. Its "test" images are among those that it trains on.
_MODES = {"train": "trainval", "test": "train", "valid": "val"}
_ROOT = "VOCdevkit/VOC2012"


class VOC2012(Published):
    """Photographs, each with an image of the class of every pixel."""

    NAME = "voc2012"

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, _MODES, transform, download, backend)
        self.data_file = self._file(data_file, "data_file", _URL, _MD5)
        with tarfile.open(self.data_file) as archive:
            self._members = {member.name: member for member in archive}
        listing = self._read(f"{_ROOT}/ImageSets/Segmentation/{_MODES[self.mode]}.txt")
        names = listing.getvalue().decode().split()
        self.data = [f"{_ROOT}/JPEGImages/{name}.jpg" for name in names]
        self.labels = [f"{_ROOT}/SegmentationClass/{name}.png" for name in names]

    def _read(self, name: str) -> io.BytesIO:
        # A file that stayed open would share its position among a DataLoader's workers.
        with tarfile.open(self.data_file) as archive:
            if name not in self._members or not (file := archive.extractfile(self._members[name])):
                raise ValueError(f"{self.data_file} has no file {name}")
            return io.BytesIO(file.read())

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image = self._from_pillow(open_with_pillow(self._read(self.data[idx])))
        mask = open_with_pillow(self._read(self.labels[idx]))
        return image, mask if self.backend == "pil" else np.array(mask).astype(self.dtype)

    def __len__(self) -> int:
        return len(self.data)
