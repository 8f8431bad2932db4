"""paddleseg 2.8.0: core.train with resume, EMA, workers and to_static; core.predict; export.

Its cross entropies, its log of losses and its evaluation fail on Paddle 3.3.1, and are left out.
"""

import contextlib
import importlib.util
import io
import os
from pathlib import Path

import cv2
import numpy as np
import paddle
import paddleseg
from paddleseg import models, transforms
from paddleseg.core import train
from stages import fix, seed, stage

if not importlib.util.find_spec("sampan"):
    # train() ends by calling it, and Paddle 3.3.1's fails with NumPy 2.4.
    paddle.flops = lambda *args, **options: 0
seed()
for i in range(4):
    cv2.imwrite(f"{i}.png", np.random.randint(0, 255, (72, 72, 3), "uint8"))
    cv2.imwrite(
        f"l{i}.png", np.kron(np.random.randint(0, 3, (6, 6)), np.ones((12, 12))).astype("uint8")
    )
Path("list.txt").write_text("".join(f"{i}.png l{i}.png\n" for i in range(4)))


def data(mode, *steps):
    return paddleseg.datasets.Dataset(
        mode=mode,
        dataset_root=".",
        transforms=[*steps, transforms.Normalize()],
        num_classes=3,
        train_path="list.txt",
        val_path="list.txt",
    )


def build():
    return fix(
        models.PPLiteSeg(
            3,
            models.backbones.MobileNetV3_small_x0_35(),
            [1, 2, 3],
            arm_out_chs=[8] * 3,
            seg_head_inter_chs=[8] * 3,
            cm_out_ch=8,
        )
    )


def run(iters=4, **options):
    with contextlib.redirect_stdout(io.StringIO()):
        net = build()
        before = net.seg_heads[0].conv_out.weight.flatten()[:3].clone()
        seed()
        optimizer = paddle.optimizer.Momentum(
            paddle.optimizer.lr.PolynomialDecay(0.01, 10),
            parameters=net.parameters(),
            weight_decay=4e-5,
        )
        losses = {
            "types": [
                models.losses.DiceLoss(),
                models.losses.LovaszSoftmaxLoss(),
                models.losses.BCELoss(),
            ],
            "coef": [1] * 3,
        }
        train(
            net,
            data("train", transforms.Resize((64, 64))),
            None,
            optimizer,
            iters=iters,
            batch_size=4,
            save_interval=2,
            log_iters=99,
            losses=losses,
            **options,
        )
    return sorted(os.listdir(f"output/iter_{iters}")), net.seg_heads[0].conv_out.weight.flatten()[
        :3
    ] - before


def predict():
    net = build()
    paddle.save(net.state_dict(), "m.pdparams")
    paddleseg.core.predict(
        net, "m.pdparams", transforms.Compose([transforms.Normalize()]), ["0.png"], save_dir="seen"
    )
    return cv2.imread("seen/pseudo_color_prediction/0.png").mean()


def export():
    net = build()
    net.eval()
    paddle.jit.save(
        paddle.jit.to_static(
            net, input_spec=[paddle.static.InputSpec([None, 3, None, None], "float32")]
        ),
        "export/model",
    )
    return paddle.jit.load("export/model")(paddle.ones([1, 3, 64, 96]))[0].abs().mean()


stage("train", run)
stage("resume", run, resume_model="output/iter_2")
stage(
    "ema, amp, workers, visualdl",
    run,
    2,
    use_ema=True,
    precision="fp16",
    num_workers=1,
    use_vdl=True,
)
stage("predict", predict)
stage("export", export)
stage("to_static", run, 2, to_static_training=True)
