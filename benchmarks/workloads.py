"""The models and inputs that are timed, in Paddle's API and with the same numbers on each side."""

import runpy
from pathlib import Path

import networks
import numpy as np
import paddle
from inputs import DISTILGPT2, SHAPES, numbers
from paddle import nn
from paddle.nn import functional
from paddle.vision import models


def seeded(model):
    """Give every weight, bias and statistic a value that is no framework's own."""
    rng = np.random.default_rng(0)
    for _, tensor in sorted(model.state_dict().items()):
        shape = tuple(tensor.shape)
        values = rng.standard_normal(shape, dtype="float32")
        if len(shape) == 1:
            tensor.set_value(values * 0.05 + float(tensor.numpy().min() == 1))
        else:
            inputs = shape[0] if len(shape) == 2 else int(np.prod(shape[1:]))
            tensor.set_value(values * inputs**-0.5)
    for layer in model.sublayers():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0  # the two sides would draw different masks
    return model


def _mlp():
    hidden = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(256, 10))


MODELS = {
    "mlp": _mlp,
    "encoder": lambda: networks.transformer(256, 4, 1024, 4),
    "resnet18": lambda: models.resnet18(num_classes=10),
    "mobilenet_v3": lambda: models.mobilenet_v3_small(num_classes=10),
    "vit": networks.VisionTransformer,
    "yolo": networks.Detector,
    "lstm": networks.Recurrent,
    "detector": networks.Detector,
    "recogniser": networks.Recogniser,
}


def model_and_input(name):
    return seeded(MODELS[name]()), paddle.to_tensor(numbers(*SHAPES[name]))


def _detection_loss(y, target):
    boxes = functional.smooth_l1_loss(y[:, :4], target[:, :4])
    return boxes + functional.binary_cross_entropy_with_logits(y[:, 4:], target[:, 4:])


def _reading_loss(y, labels):
    steps, letters = (paddle.full(y.shape[:1], part.shape[1], "int64") for part in (y, labels))
    return functional.ctc_loss(y.transpose([1, 0, 2]), labels, steps, letters)


def objective(name, x):
    """Return the loss that a model is trained with, and its target."""
    if name == "encoder":
        return functional.mse_loss, x * 0.5
    if name == "detector":
        cells = sum(x.shape[2] * x.shape[3] // stride**2 for stride in (8, 16, 32))
        return _detection_loss, paddle.to_tensor(numbers(len(x), 84, cells) > 2).astype("float32")
    if name == "recogniser":
        labels = np.random.default_rng(0).integers(1, 6625, (len(x), 12), "int32")
        return _reading_loss, paddle.to_tensor(labels)
    return functional.cross_entropy, paddle.arange(x.shape[0]) % 10


def gpt2():
    """Return the example's model, at the size of DistilGPT2."""
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/gpt2.py"))
    model = seeded(example["GPT2"](DISTILGPT2))
    model.eval()
    return model


def deep(layers):
    """Return a stack of small layers and its input."""
    model = nn.Sequential(*(nn.Sequential(nn.Linear(16, 16), nn.Tanh()) for _ in range(layers)))
    return seeded(model), paddle.to_tensor(numbers(4, 16))


class Decoder(nn.Layer):
    """Decodes greedily with a small recurrent cell, for as many steps as a tensor says."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(128, 64)
        self.cell = nn.Linear(64, 64)
        self.head = nn.Linear(64, 128)

    def forward(self, state, steps):
        token = paddle.zeros([1], "int64")
        score = paddle.zeros([1])
        step = paddle.zeros([], "int64")
        while step < steps:
            state = paddle.tanh(self.cell(state) + self.embed(token))
            logits = nn.functional.log_softmax(self.head(state))
            token = logits.argmax(-1)
            score = score + logits.max(-1)
            step = step + 1
        return score


def tiny(x):
    return x * 2 + 1


def chain(x):
    y = (x * 1.5 + 0.25) * x
    return ((paddle.tanh(y) - x).abs() * 0.5 + y).sum()


def breaking(x):
    """Each of 100 turns hands a tensor's elements to NumPy, which no graph can do."""
    for _ in range(100):
        x = paddle.tanh(x * 1.5 + 0.25)
        if np.isnan(x.numpy()).any():
            break
    return x


FUNCTIONS = {"tiny": (tiny, (4, 4)), "chain": (chain, (2048, 2048)), "breaking": (breaking, (4, 4))}
