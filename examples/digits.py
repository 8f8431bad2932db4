"""Train a small convolutional network on handwritten digits, then compile it.

This is an ordinary Paddle program, apart from `jit.report`: `sampan run examples/digits.py`.
The images are the UCI optical digits of Alpaydin and Kaynak, as scikit-learn ships them.
"""

import argparse
import timeit

import numpy as np
import paddle
from paddle import nn
from rich.progress import track
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def block(channels_in, channels_out):
    convolution = nn.Conv2D(channels_in, channels_out, 3, padding=1, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(channels_out), nn.ReLU(), nn.MaxPool2D(2))


def train(model, images, labels, epochs):
    samples = list(zip(images, labels))
    loader = paddle.io.DataLoader(samples, batch_size=32, shuffle=True, drop_last=True)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, epochs * len(loader))
    optimizer = paddle.optimizer.AdamW(schedule, parameters=model.parameters())
    for _ in track(range(epochs), "Training"):
        for batch, answers in loader:
            nn.functional.cross_entropy(model(batch), answers).backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()


def milliseconds(function, batch):
    """The best time of a call. The first calls, which compile, are never the best."""
    return min(timeit.repeat(lambda: function(batch), number=10, repeat=10)) * 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    epochs = parser.parse_args().epochs
    paddle.seed(0)
    np.random.seed(0)

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target, test_size=0.2, random_state=0
    )
    model = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 2 * 2, 10))
    train(model, train_images, train_labels, epochs)

    model.eval()
    batch = paddle.to_tensor(test_images)
    with paddle.no_grad():
        expected, eager = model(batch), milliseconds(model, batch)
        model = paddle.jit.to_static(model)
        compiled, scores = milliseconds(model, batch), model(batch)
    np.testing.assert_allclose(scores.numpy(), expected.numpy(), rtol=1e-3, atol=1e-3)

    accuracy = (scores.argmax(1).numpy() == test_labels).mean()
    engines = ", ".join(graph.backend for graph in paddle.jit.report(model).graphs)
    print(f"Accuracy: {accuracy:.1%} on {len(test_labels)} held-out digits")
    print(f"Eager:    {eager:.2f} ms for all of them")
    print(f"Compiled: {compiled:.2f} ms on {engines}, with the same scores")
    print(f"Speed-up: {eager / compiled:.1f}x")


if __name__ == "__main__":
    main()
