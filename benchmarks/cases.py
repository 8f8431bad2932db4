"""What one timed call does. A case takes the way to run it and gives a function of no arguments."""

import functools
import os
import tempfile
import time

import numpy as np
import paddle
import workloads

# What `to_static` gave and the seconds that it took, which count towards a first result.
COMPILED = []


def _compiled(function, way):
    if way == "eager":
        return function
    began = time.perf_counter()
    # Sampan's engine is named, so that the figures do not depend on whether JAX is installed.
    ours = os.environ["BENCH_SIDE"] != "paddle"
    options = {"backend": "xla" if way == "xla" else "onnxruntime"} if ours else {}
    compiled = paddle.jit.to_static(function, full_graph=way != "bytecode", **options)
    COMPILED.append((compiled, time.perf_counter() - began))
    return compiled


def _forward(model, inputs, way):
    model.eval()
    return functools.partial(_compiled(model, way), *inputs)


def _predictor(prefix, suffix, onednn):
    from paddle import inference

    config = inference.Config(prefix + suffix, prefix + ".pdiparams")
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(int(os.environ["BENCH_THREADS"]))
    config.enable_mkldnn() if onednn else config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    given = predictor.get_input_handle(predictor.get_input_names()[0])

    def run(array):
        given.copy_from_cpu(array)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def infer(way, name):
    model, x = workloads.model_and_input(name)
    if way != "inference":
        return _forward(model, [x], way)
    model.eval()
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(model, f"{folder}/model", [paddle.static.InputSpec(x.shape)])
        return functools.partial(_predictor(f"{folder}/model", ".json", True), x.numpy())


def _objective(name, x):
    if name == "encoder":
        return paddle.nn.functional.mse_loss, x * 0.5
    return paddle.nn.functional.cross_entropy, paddle.arange(x.shape[0]) % 10


def export(name):
    """Write what a peer needs to do the same work: the weights, the input and the target."""
    model, x = workloads.model_and_input(name)
    tensors = {**model.state_dict(), "input": x, "target": _objective(name, x)[1]}
    arrays = {key: tensor.numpy() for key, tensor in tensors.items()}
    np.savez(f"{os.environ['BENCH_FOLDER']}/{name}.npz", **arrays)


def train(way, name):
    """The ways "whole" and "xla" compile the whole step, and "source" only the model."""
    model, x = workloads.model_and_input(name)
    optimizer = paddle.optimizer.Adam(1e-5, parameters=model.parameters())
    (loss_of, target), whole = _objective(name, x), way in ("whole", "xla")
    forward = model if whole else _compiled(model, way)

    def step(x, target):
        loss = loss_of(forward(x), target)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return functools.partial(_compiled(step, way) if whole else step, x, target)


def small_op(way):
    x = paddle.to_tensor(workloads.numbers(4, 4))
    return lambda: x + x


def function(way, name):
    body, shape = workloads.FUNCTIONS[name]
    return functools.partial(_compiled(body, way), paddle.to_tensor(workloads.numbers(*shape)))


def decode(way):
    inputs = [paddle.to_tensor(workloads.numbers(1, 64)), paddle.to_tensor(64)]
    return _forward(workloads.seeded(workloads.Decoder()), inputs, way)


def deep(way, layers):
    model, x = workloads.deep(layers)
    return _forward(model, [x], way)


def ocr(way, prefix, onnx_file, shape):
    """The model is loaded by the first call, so that a cold sample includes it."""
    image = workloads.numbers(*shape)

    @functools.cache
    def load():
        if way != "onnx":
            return _predictor(prefix, ".pdmodel", way == "inference")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["BENCH_THREADS"])
        session = onnxruntime.InferenceSession(onnx_file, options)
        name = session.get_inputs()[0].name
        return lambda array: session.run(None, {name: array})[0]

    return lambda: load()(image)
