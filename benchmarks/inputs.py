"""The numbers that every contender is given. This needs NumPy alone."""

import itertools
import math
import random

import numpy as np

SHAPES = {
    "mlp": (128, 784),
    "encoder": (8, 128, 256),
    "resnet18": (16, 3, 64, 64),
    "mobilenet_v3": (8, 3, 96, 96),
    "vit": (1, 3, 224, 224),
    "yolo": (1, 3, 640, 640),
    "lstm": (32, 40, 256),
    "detector": (4, 3, 256, 256),
    "recogniser": (32, 3, 48, 320),
    "det": (1, 3, 640, 640),
    "rec": (6, 3, 48, 320),
}
# The operands of each product. The second is a convolution, as BLAS sees one.
PRODUCTS = {"matmul": ((1536, 1536), (1536, 1535)), "pointwise": ((480, 480), (6, 480, 960))}
# The recogniser's lines are an epoch of this many batches.
BATCHES = 4
LEARNING_RATE = 1e-5
DISTILGPT2 = {
    "n_embd": 768,
    "n_head": 12,
    "n_layer": 6,
    "n_positions": 1024,
    "vocab_size": 50257,
    "eos_token_id": 50256,
    "layer_norm_epsilon": 1e-5,
}
PROMPT, NEW_TOKENS = np.arange(100, 108)[None], 16


def numbers(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype="float32")


def changing_images(task):
    """Return an iterator over pages or batches of lines, no two of which have the same size."""
    if task == "det":
        shapes = [(1, 3, *sides) for sides in itertools.product(range(416, 865, 32), repeat=2)]
    else:
        shapes = [(6, 3, 48, width) for width in range(160, 481)]
    random.Random(0).shuffle(shapes)
    pixels = numbers(max(map(math.prod, shapes)))
    return (pixels[: math.prod(shape)].reshape(shape) for shape in shapes)
