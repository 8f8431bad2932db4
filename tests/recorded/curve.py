"""The losses of 200 steps of Adam on a small convolutional net, alike on Paddle and on Sampan.

To record them on real Paddle: `PYTHON tests/recorded/curve.py`.
"""

import json
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results" / "curve.json"
STEPS, BATCH, CLASSES = 200, 16, 5


def network(paddle, rng):
    nn = paddle.nn

    def block(inputs, outputs, groups=1):
        convolution = nn.Conv2D(inputs, outputs, 3, padding=1, groups=groups, bias_attr=False)
        return convolution, nn.BatchNorm2D(outputs), nn.ReLU()

    head = nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(16, CLASSES)
    net = nn.Sequential(*block(3, 8), nn.MaxPool2D(2), *block(8, 8, 8), *block(8, 16), *head)
    for weight in net.parameters():
        if weight.ndim > 1:
            weight.set_value(rng.normal(0, 0.3, tuple(weight.shape)).astype("float32"))
    return net


def losses(paddle, wrap=lambda step: step):
    """Return the loss of each step, and last that of a new batch under the running statistics."""
    rng = np.random.default_rng(0)
    net, patterns = network(paddle, rng), rng.normal(size=(CLASSES, 3, 12, 12))
    optimizer = paddle.optimizer.Adam(0.003, parameters=net.parameters())

    def batch():
        labels = rng.integers(0, CLASSES, BATCH)
        images = patterns[labels] + rng.normal(0, 0.5, (BATCH, 3, 12, 12))
        return paddle.to_tensor(images.astype("float32")), paddle.to_tensor(labels)

    def step(images, labels):
        loss = paddle.nn.functional.cross_entropy(net(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    step = wrap(step)
    found = [float(step(*batch())) for _ in range(STEPS)]
    net.eval()
    images, labels = batch()
    return [*found, float(paddle.nn.functional.cross_entropy(net(images), labels))]


if __name__ == "__main__":
    import paddle

    RESULTS.write_text(json.dumps([float(f"{loss:.7g}") for loss in losses(paddle)]) + "\n")
