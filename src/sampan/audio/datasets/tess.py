"""The Toronto emotional speech set."""

from typing import Any

from sampan.audio.datasets.dataset import AudioClassificationDataset, is_in, unpacked
from sampan.tensor.checks import one_of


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
        found = sorted(unpacked(self.audio_path, self.archive).rglob("*.wav"))
        paths = [path for at, path in enumerate(found) if is_in(mode, at % n_folds + 1, split)]
        emotions = [path.stem.rpartition("_")[2] for path in paths]
        for path, emotion in zip(paths, emotions):
            one_of(emotion, self.label_list, f"the last word of {path.name}")
        labels = [self.label_list.index(emotion) for emotion in emotions]
        super().__init__(list(map(str, paths)), labels, feat_type, **kwargs)
