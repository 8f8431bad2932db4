"""The models and inputs that are timed, in Paddle's API and with the same numbers on each side."""

import numpy as np
import paddle
from paddle import nn
from paddle.vision import models


def numbers(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype="float32")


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


def _encoder():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, activation="gelu")
    return nn.TransformerEncoder(layer, 4)


class _Reader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(256, 96, num_layers=2, direction="bidirect")
        self.head = nn.Linear(192, 10)

    def forward(self, x):
        return self.head(self.lstm(x)[0].mean(1))


MODELS = {
    "mlp": (_mlp, (128, 784)),
    "encoder": (_encoder, (8, 128, 256)),
    "resnet18": (lambda: models.resnet18(num_classes=10), (16, 3, 64, 64)),
    "mobilenet_v3": (lambda: models.mobilenet_v3_small(num_classes=10), (8, 3, 96, 96)),
    "lstm": (_Reader, (32, 40, 256)),
}


def model_and_input(name):
    build, shape = MODELS[name]
    return seeded(build()), paddle.to_tensor(numbers(*shape))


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
