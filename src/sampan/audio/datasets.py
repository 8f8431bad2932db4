"""Labelled sounds, read from Paddle's folder of data sets."""

import csv
from pathlib import Path
from typing import Any

from sampan.audio import features
from sampan.audio.backends import load
from sampan.io import Dataset
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

__all__ = ["ESC50", "TESS"]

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


def _unpacked(path: str, archive: dict[str, str]) -> Path:
    home = Path(DATA_HOME).expanduser()
    if not (home / path).exists():
        raise FileNotFoundError(f"{home / path} is missing: unpack {archive['url']} into {home}")
    return home / path


class ESC50(AudioClassificationDataset):
    """Environmental sounds of 50 kinds in five folds. The mode "train" has all but fold `split`."""

    archive = {
        "url": "https://paddleaudio.bj.bcebos.com/datasets/ESC-50-master.zip",
        "md5": "7771e4b9d86d0945acce719c7a59305a",
    }
    label_list = [
        "Dog",
        "Rooster",
        "Pig",
        "Cow",
        "Frog",
        "Cat",
        "Hen",
        "Insects (flying)",
        "Sheep",
        "Crow",
        "Rain",
        "Sea waves",
        "Crackling fire",
        "Crickets",
        "Chirping birds",
        "Water drops",
        "Wind",
        "Pouring water",
        "Toilet flush",
        "Thunderstorm",
        "Crying baby",
        "Sneezing",
        "Clapping",
        "Breathing",
        "Coughing",
        "Footsteps",
        "Laughing",
        "Brushing teeth",
        "Snoring",
        "Drinking, sipping",
        "Door knock",
        "Mouse click",
        "Keyboard typing",
        "Door, wood creaks",
        "Can opening",
        "Washing machine",
        "Vacuum cleaner",
        "Clock alarm",
        "Clock tick",
        "Glass breaking",
        "Helicopter",
        "Chainsaw",
        "Siren",
        "Car horn",
        "Engine",
        "Train",
        "Church bells",
        "Airplane",
        "Fireworks",
        "Hand saw",
    ]
    meta = "ESC-50-master/meta/esc50.csv"
    audio_path = "ESC-50-master/audio"

    def __init__(
        self,
        mode: str = "train",
        split: int = 1,
        feat_type: str = "raw",
        archive: dict[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        one_of(split, range(1, 6), "split")
        self.archive = archive or self.archive
        folder = _unpacked(self.audio_path, self.archive)
        with _unpacked(self.meta, self.archive).open(newline="", encoding="utf-8") as table:
            rows = [r for r in csv.DictReader(table) if _is_in(mode, int(r["fold"]), split)]
        files = [str(folder / row["filename"]) for row in rows]
        super().__init__(files, [int(row["target"]) for row in rows], feat_type, **kwargs)


class TESS(AudioClassificationDataset):
    """Words spoken with seven emotions. The files are dealt into folds in order of their names."""

    archive = {
        "url": "https://bj.bcebos.com/paddleaudio/datasets/TESS_Toronto_emotional_speech_set.zip",
        "md5": "1465311b24d1de704c4c63e4ccc470c7",
    }
    label_list = ["angry", "disgust", "fear", "happy", "neutral", "ps", "sad"]
    audio_path = "TESS_Toronto_emotional_speech_set"

    def __init__(
        self,
        mode: str = "train",
        n_folds: int = 5,
        split: int = 1,
        feat_type: str = "raw",
        archive: dict[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        one_of(split, range(1, n_folds + 1), "split")
        self.archive = archive or self.archive
        found = sorted(_unpacked(self.audio_path, self.archive).rglob("*.wav"))
        paths = [path for at, path in enumerate(found) if _is_in(mode, at % n_folds + 1, split)]
        emotions = [path.stem.rpartition("_")[2] for path in paths]
        for path, emotion in zip(paths, emotions):
            one_of(emotion, self.label_list, f"the last word of {path.name}")
        labels = [self.label_list.index(emotion) for emotion in emotions]
        super().__init__(list(map(str, paths)), labels, feat_type, **kwargs)


def _is_in(mode: str, fold: int, split: int) -> bool:
    return (fold != split) == (mode == "train")
