"""Train a CRNN with CTC loss on rendered lines of text, save it, and read new lines with it.

This is an ordinary Paddle program: `sampan run examples/crnn.py`. Pillow draws the lines in its
built-in font, so nothing is downloaded.
"""

import argparse
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import inference, nn
from paddle.static import InputSpec
from PIL import Image, ImageDraw, ImageFont
from rich.progress import track

# Class 0 is CTC's blank, and class k is ALPHABET[k - 1].
ALPHABET = "0123456789ABCDEFGHJKLMNPRSTUVWXYZ-/"
HEIGHT = 16
font = functools.cache(ImageFont.load_default)


def random_text(rng, shortest, longest):
    return "".join(rng.choice(list(ALPHABET), rng.integers(shortest, longest + 1)))


def render(texts, rng):
    """A noisy batch [lines, 1, HEIGHT, width], padded to its widest line."""
    fonts = [font(int(rng.integers(12, 15))) for _ in texts]
    width = int(max(face.getlength(text) for text, face in zip(texts, fonts))) + 8
    lines = []
    for text, face in zip(texts, fonts):
        image = Image.new("L", (width, HEIGHT))
        corner = rng.uniform(1, 5), HEIGHT / 2 + rng.uniform(-1.5, 1.5)
        ImageDraw.Draw(image).text(corner, text, int(rng.integers(160, 256)), face, anchor="lm")
        lines.append(np.asarray(image) / 255 + rng.normal(0, 0.05, (HEIGHT, width)))
    return np.array(lines, "float32")[:, None]


def block(channels_in, channels_out, pooling):
    convolution = nn.Conv2D(channels_in, channels_out, 3, padding=1, bias_attr=False)
    return convolution, nn.BatchNorm2D(channels_out), nn.ReLU(), nn.MaxPool2D(pooling)


class CRNN(nn.Layer):
    """Convolutions turn a line into columns, and an LSTM scores the classes of each column."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(*block(1, 16, 2), *block(16, 32, (2, 1)))
        self.context = nn.LSTM(32 * HEIGHT // 4, 48, direction="bidirectional")
        self.classes = nn.Linear(2 * 48, len(ALPHABET) + 1)

    def forward(self, images):
        columns = self.features(images).flatten(1, 2).transpose([0, 2, 1])
        return self.classes(self.context(columns)[0])


def ctc_loss(scores, texts):
    lengths = [len(text) for text in texts]
    labels = np.zeros((len(texts), max(lengths)), "int32")
    for row, text in zip(labels, texts):
        row[: len(text)] = [ALPHABET.index(letter) + 1 for letter in text]
    columns = paddle.full([len(texts)], scores.shape[1], "int64")
    return F.ctc_loss(
        scores.transpose([1, 0, 2]), paddle.to_tensor(labels), columns, paddle.to_tensor(lengths)
    )


def train(model, steps, rng):
    """Returns the loss of each step."""
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, steps)
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.AdamW(schedule, parameters=model.parameters(), grad_clip=clip)
    losses = []
    for _ in track(range(steps), "Training"):
        texts = [random_text(rng, 2, 7) for _ in range(16)]
        loss = ctc_loss(model(paddle.to_tensor(render(texts, rng))), texts)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        losses.append(float(loss))
    return losses


def export(model, prefix):
    """Save the model for lines of any number and width, and open the files as a server would."""
    model.eval()
    paddle.jit.save(model, prefix, input_spec=[InputSpec([None, 1, HEIGHT, None], "float32")])
    return inference.create_predictor(inference.Config(f"{prefix}.json", f"{prefix}.pdiparams"))


def predict(predictor, images):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(images)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def decode(scores):
    """The likeliest class of each column, without repeats and blanks."""
    return "".join(ALPHABET[k - 1] for k, _ in itertools.groupby(scores.argmax(-1)) if k)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--save", metavar="PREFIX", help="keep the model's files, as PREFIX.*")
    options = parser.parse_args()
    paddle.seed(0)
    rng = np.random.default_rng(0)

    model = CRNN()
    losses = train(model, options.steps, rng)
    print(f"Loss: {losses[0]:.2f} at first, {losses[-1]:.2f} at last")
    with tempfile.TemporaryDirectory() as folder:
        predictor = export(model, options.save or str(Path(folder, "crnn")))

    # Longer than any line of the training.
    texts = [random_text(rng, 8, 14) for _ in range(200)]
    readings = [decode(predict(predictor, render([text], rng))[0]) for text in texts]
    for text, reading in zip(texts[:5], readings):
        print(f"{text:>16} is read as {reading}")
    right = sum(text == reading for text, reading in zip(texts, readings))
    print(f"Accuracy: {right} of {len(texts)} new lines are read without a fault")


if __name__ == "__main__":
    main()
