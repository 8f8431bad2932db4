"""paddle.Model, einops 0.8.2, safetensors 0.8.0, and small programs on Paddle's own packages."""

import os

import numpy as np
import paddle
from paddle import callbacks, nn
from stages import fix, seed, stage


class Rows(paddle.io.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, i):
        return np.random.RandomState(i).randn(4).astype("f"), np.array([i % 3])


def fit(make_callbacks=list, load=None, shuffle=False, lr=None, **options):
    seed()
    model = paddle.Model(
        fix(
            nn.Sequential(
                nn.Linear(4, 8, bias_attr=False), nn.BatchNorm1D(8), nn.ReLU(), nn.Linear(8, 3)
            )
        ),
        paddle.static.InputSpec([None, 4], "float32", "x"),
        paddle.static.InputSpec([None, 1], "int64", "y"),
    )
    model.prepare(
        paddle.optimizer.Adam(
            lr or paddle.optimizer.lr.StepDecay(0.05, 2), parameters=model.parameters()
        ),
        nn.CrossEntropyLoss(),
        paddle.metric.Accuracy((1, 2)),
    )
    if load:
        model.load(load)
    seen = []

    class Note(paddle.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            seen.append(dict(sorted(logs.items())))

    model.fit(
        Rows(),
        Rows(),
        batch_size=4,
        epochs=2,
        shuffle=shuffle,
        verbose=0,
        save_dir="ck",
        callbacks=[Note(), *make_callbacks()],
        **options,
    )
    model.save("infer/m", training=False)
    return (
        seen,
        model.evaluate(Rows(), batch_size=6, verbose=0),
        model.predict(Rows(), batch_size=6, stack_outputs=True, verbose=0)[0].shape,
    )


def einops_():
    import einops
    from einops.layers.paddle import EinMix, Rearrange, Reduce

    net = fix(
        nn.Sequential(
            Rearrange("b (h w) c -> b h w c", h=2),
            EinMix("b h w c -> b h w d", "c d", "d", c=3, d=4),
            Reduce("b h w d -> b d", "max"),
        )
    )
    x = paddle.arange(24.0).reshape([2, 4, 3])
    y = net(einops.pack([x, einops.repeat(x, "b n c -> b (2 n) c")], "b * c")[0])
    y.sum().backward()
    return y, net[1].weight.grad.sum()


def safetensors_():
    from safetensors import safe_open
    from safetensors.paddle import load, load_file, save, save_file

    state = {"w": paddle.arange(6.0).reshape([2, 3]), "h": paddle.ones([2], "bfloat16")}
    save_file(state, "m.safetensors")
    with safe_open("m.safetensors", "paddle") as f:
        return load_file("m.safetensors")["w"], load(save(state))["h"].dtype, f.get_slice("w")[1:]


def safetensors_load():
    from safetensors.numpy import save_file
    from safetensors.paddle import load_file

    save_file({"w": np.arange(3, dtype="f")}, "n.safetensors")
    return load_file("n.safetensors")["w"]


def image_folder():
    from paddle.vision import datasets, transforms
    from PIL import Image

    for i in range(4):
        os.makedirs(f"images/{i % 2}", exist_ok=True)
        Image.fromarray(np.random.RandomState(i).randint(0, 255, (9, 9, 3), "uint8")).save(
            f"images/{i % 2}/{i}.png"
        )
    rows = datasets.DatasetFolder(
        "images", transform=transforms.Compose([transforms.CenterCrop(8), transforms.ToTensor()])
    )
    return rows.classes, [(x.mean(), y) for x, y in rows]


def vae():
    D, x = paddle.distribution, paddle.ones([2])
    return D.kl_divergence(D.Normal(x, x * 2), D.Normal(x * 0, x))


def qat():
    from paddle.quantization import QAT, QuantConfig
    from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver as Q

    return QAT(QuantConfig(Q(), Q())).quantize(fix(nn.Sequential(nn.Linear(2, 2))))(
        paddle.ones([1, 2])
    )


stage("fit", fit)
stage("fit resumed", lambda: fit(load="ck/0"))
stage("fit shuffled", fit, shuffle=True)
stage("fit accumulating", lambda: fit(accumulate_grad_batches=2))
stage(
    "fit early stopping, plateau",
    lambda: fit(
        lambda: [
            callbacks.EarlyStopping("acc_top1", "max", patience=1),
            callbacks.ReduceLROnPlateau(patience=1, min_delta=9),
        ],
        lr=0.05,
    ),
)
stage("fit VisualDL", lambda: fit(lambda: [callbacks.VisualDL("log")]) and None)
for function in einops_, safetensors_, safetensors_load, image_folder, vae, qat:
    stage(function.__name__.replace("_", " ").strip(), function)
stage(
    "audio",
    lambda: paddle.audio.features.MFCC(8000, 4, 64, n_mels=8)(
        paddle.sin(paddle.arange(400.0))[None]
    ).mean(),
)
