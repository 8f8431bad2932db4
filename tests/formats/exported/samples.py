"""The seeded inputs of the exported cases, and the short form in which their results are kept."""

import numpy as np


def inputs():
    """Two sets of inputs that differ in every open size."""
    rng = np.random.default_rng(0)
    return [
        [
            rng.standard_normal((batch, 4, height, width)).astype("float32"),
            rng.standard_normal((batch, length, 4)).astype("float32"),
            rng.integers(0, 4, (batch, length)),
        ]
        for batch, height, width, length in [(2, 8, 12, 5), (3, 12, 16, 7)]
    ]


def summary(array):
    """The dtype, the shape, and a sum in which every position has its own weight."""
    weights = np.random.default_rng(0).uniform(-1, 1, array.shape) / max(array.size, 1) ** 0.5
    return [str(array.dtype), list(array.shape), float((array.clip(-1e9, 1e9) * weights).sum())]
