"""Labelled sounds, read from Paddle's folder of data sets."""

from pathlib import Path
from typing import Any

from sampan.audio import features
from sampan.audio.backends import load
from sampan.io import Dataset
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.utils import download

DATA_HOME = "~/.cache/paddle/dataset"
feat_funcs: dict[str, Any] = {
    "raw": None,
    "melspectrogram": features.MelSpectrogram,
    "mfcc": features.MFCC,
    "logmelspectrogram": features.LogMelSpectrogram,
    "spectrogram": features.Spectrogram,
}


class AudioClassificationDataset(Dataset):
    """Pairs of a sound, or of its features, and a label. `kwargs` go to the feature's layer."""

    def __init__(
        self,
        files: list[str],
        labels: list[int],
        feat_type: str = "raw",
        sample_rate: int | None = None,
        **kwargs: Any,
    ) -> None:
        one_of(feat_type, tuple(feat_funcs), "feat_type")
        self.files, self.labels, self.sample_rate = files, labels, sample_rate
        self.feat_type, self.feat_config = feat_type, kwargs
        # By the sample rate, which each file gives.
        self._extractors: dict[int, Any] = {}

    def __getitem__(self, idx: int) -> tuple[Tensor, int]:
        channels, rate = load(self.files[idx])
        self.sample_rate, kind = rate, feat_funcs[self.feat_type]
        sound = channels[0] if channels.dims[0] == 1 else channels
        if kind is None:
            return sound, self.labels[idx]
        if rate not in self._extractors:
            own = {} if kind is features.Spectrogram else {"sr": rate}
            self._extractors[rate] = kind(**own, **self.feat_config)
        return self._extractors[rate](sound), self.labels[idx]

    def __len__(self) -> int:
        return len(self.files)


def unpacked(path: str, archive: dict[str, str]) -> Path:
    """Return a path within the folder of data sets, downloading its archive if need be."""
    home = Path(DATA_HOME).expanduser()
    if not (home / path).exists():
        download.get_path_from_url(archive["url"], home, archive.get("md5"))
    if not (home / path).exists():
        raise FileNotFoundError(f"{home / path} is missing, and {archive['url']} does not have it")
    return home / path


def is_in(mode: str, fold: int, split: int) -> bool:
    """Whether a fold belongs to a mode: "train" has all but the fold `split`."""
    return (fold != split) == (mode == "train")
