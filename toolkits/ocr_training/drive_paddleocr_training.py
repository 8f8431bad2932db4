"""paddleocr 2.10.0: tools/train.py, eval.py and export_model.py on a tiny text recogniser.

The wheel has the scripts, the data pipeline and the checkpoints, but not the packages of models,
losses, optimizers and metrics. Small ones of our own take their places.
"""

import importlib.util
import logging
import os
import re
import runpy
import sys
import types
from pathlib import Path

import cv2
import numpy as np
import paddle
import yaml
from paddle import nn
from stages import fix, stage

ROOT = Path(importlib.util.find_spec("paddleocr").origin).parent
SIZE = [3, 32, 64]


class Recogniser(nn.Layer):
    def __init__(self, classes):
        super().__init__()
        convolution = nn.Conv2D(3, 8, 3, 2, 1, bias_attr=False)
        self.backbone = nn.Sequential(convolution, nn.BatchNorm2D(8), nn.Hardswish())
        self.neck = nn.LSTM(8, 6, direction="bidirectional")
        self.head = nn.Linear(12, classes)
        fix(self)
        # A low score for the blank makes the first steps read letters.
        self.head.bias.set_value(np.array([-1] + [0] * (classes - 1), "float32"))

    def forward(self, x, data=None):
        columns = nn.functional.avg_pool2d(self.backbone(x), [16, 2]).squeeze(2)
        scores = self.head(self.neck(columns.transpose([0, 2, 1]))[0])
        return scores if self.training else nn.functional.softmax(scores, axis=2)


def loss(scores, batch):
    steps = paddle.to_tensor([scores.shape[1]] * scores.shape[0], dtype="int64")
    labels, lengths = batch[1].astype("int32"), batch[2].astype("int64")
    each = nn.CTCLoss(reduction="none")(scores.transpose([1, 0, 2]), labels, steps, lengths)
    return {"loss": each.mean()}


def build_optimizer(config, epochs, step_each_epoch, model):
    decay = paddle.optimizer.lr.CosineAnnealingDecay(0.02, 8)
    rate = paddle.optimizer.lr.LinearWarmup(decay, 2, 0.0, 0.02)
    clip = nn.ClipGradByNorm(clip_norm=10)
    options = {"weight_decay": 3e-5, "grad_clip": clip, "parameters": model.parameters()}
    return paddle.optimizer.Adam(rate, **options), rate


class Confidence:
    main_indicator = "acc"

    def __call__(self, results, batch, **options):
        self.value = float(np.mean([score for _, score in results[0]]))

    def get_metric(self):
        return {"acc": self.value}


def apply_to_static(model, config, logger):
    if not config["Global"].get("to_static"):
        return model
    return paddle.jit.to_static(model, input_spec=[paddle.static.InputSpec([None, *SIZE])])


def supply(name, **members):
    sys.modules[f"ppocr.{name}"] = module = types.ModuleType(f"ppocr.{name}")
    vars(module).update(members)


supply("modeling")
supply(
    "modeling.architectures",
    build_model=lambda config: Recogniser(config["Head"]["out_channels"]),
    apply_to_static=apply_to_static,
)
supply("losses", build_loss=lambda config: loss)
supply("optimizer", build_optimizer=build_optimizer)
supply("metrics", build_metric=lambda config: Confidence())

WORDS = ["ab", "cab", "bb", "a"]
for index in range(len(WORDS)):
    cv2.imwrite(f"{index}.png", np.random.RandomState(index).randint(0, 255, (32, 64, 3), "uint8"))
Path("labels.txt").write_text("".join(f"{i}.png\t{word}\n" for i, word in enumerate(WORDS)))
Path("letters.txt").write_text("a\nb\nc\n")
DATA = {
    "dataset": {
        "name": "SimpleDataSet",
        "data_dir": ".",
        "label_file_list": ["labels.txt"],
        "transforms": [
            {"DecodeImage": {"img_mode": "BGR", "channel_first": False}},
            {"CTCLabelEncode": None},
            {"RecResizeImg": {"image_shape": SIZE}},
            {"KeepKeys": {"keep_keys": ["image", "label", "length"]}},
        ],
    },
    "loader": {"shuffle": True, "batch_size_per_card": 2, "drop_last": False, "num_workers": 1},
}
CONFIG = {
    "Global": {
        "use_gpu": False,
        "epoch_num": 2,
        "log_smooth_window": 1,
        "print_batch_step": 1,
        "save_model_dir": "output",
        "save_inference_dir": "exported",
        "save_epoch_step": 1,
        "eval_batch_step": [0, 2],
        "cal_metric_during_train": True,
        "character_dict_path": "letters.txt",
        "max_text_length": 5,
    },
    "Architecture": {
        "model_type": "rec",
        "algorithm": "CRNN",
        "Backbone": {"name": "Own"},
        "Head": {"name": "Own"},
    },
    "PostProcess": {"name": "CTCLabelDecode"},
    **{part: {"name": "Own"} for part in ("Loss", "Optimizer", "Metric")},
    "Train": DATA,
    "Eval": DATA | {"loader": DATA["loader"] | {"shuffle": False}},
}
Path("config.yml").write_text(yaml.safe_dump(CONFIG))


def script(name, *settings, arguments=()):
    """Run one of the scripts, and return its log."""
    lines, handler, own = [], logging.Handler(), sys.argv
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("ppocr").addHandler(handler)
    overrides = [f"Global.{each}" for each in ("seed=1", *settings)]
    sys.argv = [name, "-c", "config.yml", *arguments, "-o", *overrides]
    try:
        runpy.run_path(str(ROOT / "tools" / name), run_name="__main__")
    finally:
        sys.argv = own
    return "\n".join(lines)


def numbers(pattern, log):
    return [float(number) for number in re.findall(pattern, log, re.MULTILINE)]


def train(*settings, **options):
    return numbers(r" loss: ([\d.naif]+)", script("train.py", *settings, **options))


def evaluate():
    return numbers(r"^acc:([\d.]+)", script("eval.py", "checkpoints=output/latest"))


def export(*settings):
    script("export_model.py", "pretrained_model=output/latest", *settings)
    return paddle.jit.load("exported/inference")(paddle.ones([1, 3, 32, 48]))[0, -1]


def export_while_training():
    train(
        "uniform_output_enabled=true",
        "export_with_pir=true",
        "pdx_model_name=Own",
        "save_model_dir=all",
    )
    return sorted(os.listdir("all/latest/inference"))


stage("train", train)
stage("resume", train, "checkpoints=output/iter_epoch_1", "save_model_dir=resumed")
stage("evaluate", evaluate)
stage("export", export, "export_with_pir=true")
stage("amp", train, "use_amp=true", "amp_level=O1", "save_model_dir=other")
stage("to_static", train, "to_static=true", "save_model_dir=other")
stage(
    "profiler",
    train,
    "save_model_dir=other",
    arguments=["-p", "batch_range=[1,3];state=CPU;exit_on_finished=False"],
)
stage("export while training", export_while_training)
