"""PaddleClas's `Engine`, as the wheel of paddlex 2.1.0 holds it: training, inference and export.

The engine builds the data, model, losses, metrics and optimizer of each config. Its own loop takes
element 0 of a loss, which has no axes since Paddle 2.5, so the steps are taken here.
"""

import contextlib
import copy
import importlib.util
import io
import re
import sys
from pathlib import Path

import cv2
import numpy as np
import paddle
import yaml
from stages import fix, stage

sys.path.append(str(Path(importlib.util.find_spec("PaddleClas").origin).parent))
from ppcls.engine.engine import Engine
from ppcls.engine.train.train import forward
from ppcls.utils import config as configs
from ppcls.utils import logger, save_load

Path("images").mkdir()
for index in range(8):
    pixels = np.random.RandomState(index).randint(0, 255, (10, 10, 3), "uint8")
    cv2.imwrite(f"images/{index}.png", cv2.resize(pixels, (72, 72)))
Path("single.txt").write_text("".join(f"{i}.png {i // 2}\n" for i in range(8)))
Path("multi.txt").write_text("".join(f"{i}.png\t{i % 2},{i // 4},1,0\n" for i in range(8)))

READ = [{"DecodeImage": {"to_rgb": True, "channel_first": False}}, {"ResizeImage": {"size": 64}}]
SCALE = [{"NormalizeImage": {"scale": 1 / 255, "mean": [0.5] * 3, "std": [0.2] * 3, "order": ""}}]
NET = {"name": "ResNet18", "class_num": 4}
BASE = {
    "Global": {
        **dict.fromkeys(["checkpoints", "pretrained_model"]),
        **dict.fromkeys(["use_visualdl", "eval_during_train"], False),
        "output_dir": "output",
        "save_inference_dir": "exported",
        "device": "cpu",
        "epochs": 3,
        "seed": 1,
        "image_shape": [3, 64, 64],
    },
    "Arch": NET,
    "Loss": {"Train": [{"CELoss": {"weight": 1.0, "epsilon": 0.1}}]},
    "Metric": {"Train": [{"TopkAcc": {"topk": [1, 2]}}]},
    "Optimizer": {
        "name": "Momentum",
        "momentum": 0.9,
        "lr": {"name": "Piecewise", "decay_epochs": [1], "values": [1e-4, 5e-5]},
        "regularizer": {"name": "L2", "coeff": 1e-2},
    },
    "Infer": {
        "infer_imgs": "images/0.png",
        "batch_size": 1,
        "transforms": [*READ, *SCALE, {"ToCHWImage": None}],
        "PostProcess": {"name": "Topk", "topk": 2},
    },
}


def data(sampler=None, workers=0, more=(), **dataset):
    files = {"name": "ImageNetDataset", "image_root": "images", "cls_label_path": "single.txt"}
    plain = {
        "name": "DistributedBatchSampler",
        "batch_size": 4,
        "drop_last": False,
        "shuffle": True,
    }
    return {
        "Train": {
            "dataset": files | {"transform_ops": [*READ, *more, *SCALE]} | dataset,
            "sampler": plain | (sampler or {}),
            "loader": {"num_workers": workers, "use_shared_memory": True},
        }
    }


def engine(mode, settings=None, **parts):
    whole = BASE | {"DataLoader": data()} | parts
    whole["Global"] = BASE["Global"] | (settings or {})
    Path("config.yaml").write_text(yaml.safe_dump(copy.deepcopy(whole)))
    # It refuses to set up its log twice in a process.
    logger._logger = None
    return Engine(configs.get_config("config.yaml"), mode)


def train(settings=None, saves=None, **parts):
    own, seen = engine("train", settings, **parts), []
    fix(own.model)
    if own.config["Global"]["checkpoints"]:
        save_load.init_model(own.config["Global"], own.model, own.optimizer)
    for batch in own.train_dataloader:
        batch[1] = batch[1].reshape([len(batch[0]), -1])
        out = forward(own, batch)
        losses = own.train_loss_func(out, batch[1])
        losses["loss"].backward()
        own.optimizer.step()
        own.optimizer.clear_grad()
        own.lr_sch.step()
        metrics = own.train_metric_func(out, batch[-1]) if own.train_metric_func else {}
        seen.append([*losses.values(), *metrics.values(), own.optimizer.get_lr()])
    if saves:
        save_load.save_model(own.model, own.optimizer, {"epoch": 1}, "output", prefix=saves)
    return seen


def losses(**named):
    return {"Train": [{name: {"weight": 1.0} | options} for name, options in named.items()]}


def recognition(head, margins, **named):
    arch = {
        "name": "RecModel",
        "Backbone": {"name": "MobileNetV1_x0_25", "class_num": 16},
        "Neck": {"name": "FC", "embedding_size": 16, "class_num": 8},
        "Head": {"name": head, "embedding_size": 8, "class_num": 4, **margins},
    }
    pairs = data({"name": "PKSampler", "sample_per_id": 2, "shuffle": False})
    optimizer = BASE["Optimizer"] | {"clip_norm": 0.1}
    return train(Arch=arch, DataLoader=pairs, Loss=losses(CELoss={}, **named), Optimizer=optimizer)


def infer():
    own = engine("infer", {"pretrained_model": "output/first"})
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        own.infer()
    return [float(number) for number in re.findall(r"\b\d(?:\.\d+)?(?=[],])", shown.getvalue())]


def export():
    engine("export", {"pretrained_model": "output/first"}).export()
    return paddle.jit.load("exported/inference")(paddle.ones([1, 3, 64, 64]))


MIXED = [
    {
        "OpSampler": {
            name: {"alpha": 1.0, "prob": 0.5} for name in ("MixupOperator", "CutmixOperator")
        }
    }
]
WARM = {"learning_rate": 1e-5, "warmup_epoch": 1, "warmup_start_lr": 1e-6}
PAIR = [["Student", "Teacher"]]
stage("train", train, saves="first", DataLoader=data(workers=1))
stage("resume", train, {"checkpoints": "output/first"})
stage("infer", infer)
stage("export", export)
stage("to_static", train, {"to_static": True})
stage(
    "AdamW with mixup",
    train,
    Arch={"name": "MobileNetV3_small_x0_35", "class_num": 4, "dropout_prob": 0.0},
    DataLoader=data(more=[{"RandFlipImage": {"flip_code": 1}}], batch_transform_ops=MIXED),
    Metric={},
    Optimizer={
        "name": "AdamW",
        "weight_decay": 0.05,
        "no_weight_decay_name": "bias bn",
        "one_dim_param_no_weight_decay": True,
        "clip_norm": 5.0,
        "lr": {"name": "Cosine", **WARM},
    },
)
stage(
    "RMSProp with several labels",
    train,
    Arch={"name": "ShuffleNetV2_x0_25", "class_num": 4},
    DataLoader=data(name="MultiLabelDataset", cls_label_path="multi.txt"),
    Loss=losses(MultiLabelLoss={"epsilon": 0.1}),
    Metric={"Train": [{"HammingDistance": None}, {"AccuracyScore": None}]},
    Optimizer={
        "name": "RMSProp",
        "momentum": 0.9,
        "epsilon": 1e-3,
        "lr": {"name": "Linear", **WARM},
    },
)
stage(
    "distillation",
    train,
    Arch={
        "name": "DistillationModel",
        "freeze_params_list": [True, False],
        "models": [{"Teacher": NET | {"name": "MobileNetV1_x0_25"}}, {"Student": NET}],
    },
    Loss=losses(
        DistillationGTCELoss={"model_names": ["Student"]},
        DistillationCELoss={"model_name_pairs": PAIR},
        DistillationDMLLoss={"model_name_pairs": PAIR, "act": "softmax"},
    ),
    Metric={"Train": [{"DistillationTopkAcc": {"model_key": "Student", "topk": [1]}}]},
)
stage("ArcMargin", recognition, "ArcMargin", {"scale": 8}, TripletLossV2={})
stage("CosMargin", recognition, "CosMargin", {"scale": 8}, SupConLoss={"views": 2})
stage(
    "CircleMargin",
    recognition,
    "CircleMargin",
    {"margin": 0.35, "scale": 8},
    TriHardLoss={"batch_size": 4},
)
