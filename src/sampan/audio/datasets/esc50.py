"""The ESC-50 set of environmental sounds."""

import csv
from typing import Any

from sampan.audio.datasets.dataset import AudioClassificationDataset, is_in, unpacked
from sampan.tensor.checks import one_of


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
        folder = unpacked(self.audio_path, self.archive)
        with unpacked(self.meta, self.archive).open(newline="", encoding="utf-8") as table:
            rows = [r for r in csv.DictReader(table) if is_in(mode, int(r["fold"]), split)]
        files = [str(folder / row["filename"]) for row in rows]
        super().__init__(files, [int(row["target"]) for row in rows], feat_type, **kwargs)
