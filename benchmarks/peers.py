"""The cases for contenders that do not speak Paddle's API: PyTorch, JAX and OpenVINO.

A model gets its weights, input and target from the file that `cases.export` has written.
"""

import functools
import importlib
import os

import numpy as np

LEARNING_RATE = 1e-5


def infer(way, name):
    return _models().infer(way, name, _exported(name))


def train(way, name):
    return _models().train(way, name, _exported(name), LEARNING_RATE)


def ocr(way, prefix, onnx_file, shape):
    """OpenVINO reads Paddle's own file. It would choose bfloat16 if it were left to."""
    image = np.random.default_rng(shape).standard_normal(shape, dtype="float32")

    @functools.cache
    def load():
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        settings["INFERENCE_NUM_THREADS"] = os.environ["BENCH_THREADS"]
        model = openvino.Core().compile_model(f"{prefix}.pdmodel", "CPU", settings)
        return model.create_infer_request()

    return lambda: load().infer([image])[0]


def _models():
    return importlib.import_module(f"{os.environ['BENCH_SIDE']}_models")


def _exported(name):
    return dict(np.load(f"{os.environ['BENCH_FOLDER']}/{name}.npz"))
