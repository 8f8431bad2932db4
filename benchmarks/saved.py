"""The cases that run a model's files: on `paddle.inference`, ONNX Runtime or OpenVINO."""

import functools
import os
from pathlib import Path

import numpy as np
from inputs import DISTILGPT2, NEW_TOKENS, PROMPT, SHAPES, changing_images, numbers

THREADS = int(os.environ["BENCH_THREADS"])


def _predictor(program, onednn):
    from paddle import inference

    config = inference.Config(program, str(Path(program).with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(THREADS)
    config.enable_mkldnn() if onednn else config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    given = [predictor.get_input_handle(name) for name in predictor.get_input_names()]
    names = predictor.get_output_names()

    def run(*arrays):
        for handle, array in zip(given, arrays):
            handle.copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in names]

    return run


def _session(file):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(file, options)
    names = [entry.name for entry in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays)))


def _request(file, shape):
    """OpenVINO would choose bfloat16 if it were left to."""
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    settings["INFERENCE_NUM_THREADS"] = str(THREADS)
    core = openvino.Core()
    model = core.read_model(file)
    if shape:
        model.reshape(list(shape))
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda *arrays: request.infer(list(arrays), share_inputs=True).to_tuple()


def _loaded(way, program, onnx_file, shape=None):
    """Return a function from a model's inputs to its outputs."""
    if way in ("inference", "plain"):
        return _predictor(program, way == "inference")
    if way == "onnx":
        return _session(onnx_file)
    # Of Paddle's two formats, OpenVINO reads the older.
    file = program if program.endswith(".pdmodel") else onnx_file
    return _request(file, shape if way == "reshaped" else None)


def _exported(way, name):
    prefix = f"{os.environ['BENCH_MODELS']}/{name}"
    return _loaded(way, f"{prefix}.json", f"{prefix}.onnx")


def infer(way, name):
    run, x = _exported(way, name), numbers(*SHAPES[name])
    return lambda: run(x)[0]


def generate(way, name):
    """The file holds one step, and Python carries the keys and values from each to the next."""
    run, heads = _exported(way, name), DISTILGPT2["n_head"]
    empty = np.zeros((1, heads, 0, DISTILGPT2["n_embd"] // heads), "float32")

    def call():
        tokens, caches = [PROMPT], [empty] * (2 * DISTILGPT2["n_layer"])
        for _ in range(NEW_TOKENS):
            fresh, *caches = run(tokens[-1], *caches)
            tokens.append(fresh)
        return np.concatenate(tokens, 1)

    return call


def ocr(way, program, onnx_file, task):
    """The model is loaded by the first call, so that a cold sample includes it."""
    image = numbers(*SHAPES[task])
    load = functools.cache(lambda: _loaded(way, program, onnx_file, image.shape))
    return lambda: load()(image)[0]


def changing_ocr(way, program, onnx_file, task):
    run, images = _loaded(way, program, onnx_file), changing_images(task)
    return lambda: run(next(images))[0]
