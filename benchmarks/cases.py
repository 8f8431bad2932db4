"""What one timed call does. A case takes the way to run it and gives a function of no arguments."""

import functools
import os
import time

import numpy as np
import paddle
import workloads
from inputs import BATCHES, LEARNING_RATE, NEW_TOKENS, PRODUCTS, PROMPT, numbers
from paddle.static import InputSpec

# What `to_static` gave and the seconds that it took, which count towards a first result.
COMPILED = []


def _compiled(function, way, **options):
    if way == "eager":
        return function
    began = time.perf_counter()
    options |= {"backend": "xla"} if way == "xla" else {}
    compiled = paddle.jit.to_static(function, full_graph=way != "bytecode", **options)
    COMPILED.append((compiled, time.perf_counter() - began))
    return compiled


def _forward(model, inputs, way):
    model.eval()
    return functools.partial(_compiled(model, way), *inputs)


def infer(way, name):
    model, x = workloads.model_and_input(name)
    return _forward(model, [x], way)


def generate(way, name):
    specs = [InputSpec([1, None], "int64"), InputSpec([], "int64")]
    compiled = _compiled(workloads.gpt2().generate, way, input_spec=specs)
    return functools.partial(compiled, paddle.to_tensor(PROMPT), paddle.to_tensor(NEW_TOKENS))


def export(name):
    """Write what a peer needs to do the same work: the weights, the input and the target."""
    model, x = workloads.model_and_input(name)
    tensors = {**model.state_dict(), "input": x, "target": workloads.objective(name, x)[1]}
    # A recurrent layer lists each weight a second time, under its cell.
    arrays = {key: tensor.numpy() for key, tensor in tensors.items() if ".cell" not in key}
    np.savez(f"{os.environ['BENCH_FOLDER']}/{name}.npz", **arrays)


def _training(way, name):
    """The ways "whole" and "xla" compile the whole step, and "source" only the model."""
    model, x = workloads.model_and_input(name)
    optimizer = paddle.optimizer.Adam(LEARNING_RATE, parameters=model.parameters())
    (loss_of, target), whole = workloads.objective(name, x), way in ("whole", "xla")
    forward = model if whole else _compiled(model, way)

    def step(x, target):
        loss = loss_of(forward(x), target)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return _compiled(step, way) if whole else step, x, target


def train(way, name):
    return functools.partial(*_training(way, name))


def epoch(way, name):
    step, x, target = _training(way, name)
    batches = list(zip(x.chunk(BATCHES), target.chunk(BATCHES)))
    return lambda: [float(step(*batch)) for batch in batches]


def product(way, name):
    left, right = (numbers(*shape) for shape in PRODUCTS[name])
    if name == "matmul":
        operands = paddle.to_tensor(left), paddle.to_tensor(right)
        return functools.partial(_compiled(lambda x, y: x @ y, way), *operands)
    conv = paddle.nn.Conv2D(*left.shape, 1, bias_attr=False)
    conv.weight.set_value(left[:, :, None, None])
    return _forward(conv, [paddle.to_tensor(right.reshape(*right.shape[:2], 12, -1))], way)


def small_op(way):
    x = paddle.to_tensor(numbers(4, 4))
    return lambda: x + x


def function(way, name):
    body, shape = workloads.FUNCTIONS[name]
    return functools.partial(_compiled(body, way), paddle.to_tensor(numbers(*shape)))


def decode(way):
    inputs = [paddle.to_tensor(numbers(1, 64)), paddle.to_tensor(64)]
    return _forward(workloads.seeded(workloads.Decoder()), inputs, way)


def deep(way, layers):
    model, x = workloads.deep(layers)
    return _forward(model, [x], way)
