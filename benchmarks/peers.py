"""The cases for contenders that restate the work: PyTorch, JAX and NumPy.

A model gets its weights, input and target from the file that `cases.export` has written.
"""

import functools
import importlib
import os

import numpy as np
from inputs import PRODUCTS, numbers


def infer(way, name):
    return _models().infer(way, name, _exported(name))


def train(way, name):
    return _models().train(way, name, _exported(name))


def epoch(way, name):
    return _models().epoch(way, name, _exported(name))


def function(way, name):
    return getattr(_models(), name)()


def product(way, name):
    if os.environ["BENCH_SIDE"] != "numpy":
        return _models().product(name)
    left, right = (numbers(*shape) for shape in PRODUCTS[name])
    return functools.partial(np.matmul, left, right, out=left @ right)


def _models():
    return importlib.import_module(f"{os.environ['BENCH_SIDE']}_models")


def _exported(name):
    return dict(np.load(f"{os.environ['BENCH_FOLDER']}/{name}.npz"))
