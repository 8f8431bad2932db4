"""CIFAR-10 and CIFAR-100 (Krizhevsky), in tar files of pickles, which are read and never run."""

import io
import pkgutil
import posixpath
import tarfile
from typing import Any

import numpy as np

from sampan.runtime.files import PathLike
from sampan.runtime.op import Array
from sampan.vision.datasets.published import Published, Transform

_URL_PREFIX = "https://dataset.bj.bcebos.com/cifar/"


def _batch(content: bytes) -> dict[str, Any]:
    load = pkgutil.resolve_name("sampan:load")  # of a later layer
    batch = load(io.BytesIO(content), return_numpy=True)
    return {key.decode() if isinstance(key, bytes) else key: item for key, item in batch.items()}


class Cifar10(Published):
    """Colour images of 32x32 pixels in ten classes. A label is an int64 array without axes."""

    NAME = "cifar"
    data_url = f"{_URL_PREFIX}cifar-10-python.tar.gz"
    data_md5 = "c58f30108f718f92721af3b95e74349a"
    # How the names of each mode's batches begin.
    _BATCHES, _LABELS = {"train": "data_batch", "test": "test_batch"}, "labels"

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, self._BATCHES, transform, download, backend)
        self.data_file = self._file(data_file, "data_file", self.data_url, self.data_md5)
        prefix, batches = self._BATCHES[self.mode], {}
        with tarfile.open(self.data_file) as archive:
            for member in archive:
                is_wanted = posixpath.basename(member.name).startswith(prefix)
                if is_wanted and (file := archive.extractfile(member)):
                    batches[member.name] = _batch(file.read())
        if not batches or any(self._LABELS not in batch for batch in batches.values()):
            raise ValueError(f"{self.data_file} has no {prefix} of {type(self).__name__}")
        self.data = [
            pair
            for _, batch in sorted(batches.items())
            for pair in zip(batch["data"], batch[self._LABELS], strict=True)
        ]

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        planes, label = self.data[idx]
        pixels = np.reshape(planes, (3, 32, 32)).transpose(1, 2, 0)
        return self._from_pixels(pixels), np.array(label, np.int64)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """The same in a hundred classes."""

    data_url = f"{_URL_PREFIX}cifar-100-python.tar.gz"
    data_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _BATCHES, _LABELS = {"train": "train", "test": "test"}, "fine_labels"
