"""The workloads on PyTorch, eager or under `torch.compile`."""

import functools
import os
from types import SimpleNamespace

import architectures
import torch
from inputs import BATCHES, LEARNING_RATE, PRODUCTS, numbers
from torch.nn import functional

torch.set_num_threads(int(os.environ["BENCH_THREADS"]))


def _lstm(training, x, cells):
    state = torch.zeros(len(cells), len(x), cells[0][1].shape[1])
    weights = [weight for cell in cells for weight in cell]
    return torch.lstm(x, (state, state), weights, True, 2, 0.0, training, True, True)[0]


def _ops(training):
    return SimpleNamespace(
        linear=functional.linear,
        conv=lambda x, w, b, stride, pad, groups: functional.conv2d(
            x, w, b, stride, pad, 1, groups
        ),
        batch_norm=lambda *args: functional.batch_norm(*args[:5], training, eps=args[5]),
        layer_norm=lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
        max_pool=lambda x, size, stride: functional.max_pool2d(x, size, stride, size // 2),
        doubled=functools.partial(functional.interpolate, scale_factor=2),
        concat=torch.cat,
        lstm=functools.partial(_lstm, training),
        silu=functional.silu,
        attention=functional.scaled_dot_product_attention,
        relu=functional.relu,
        gelu=functional.gelu,
        hardswish=functional.hardswish,
        hardsigmoid=functional.hardsigmoid,
    )


def _load(way, name, arrays, training):
    tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
    x, target = tensors.pop("input"), tensors.pop("target")
    for key, tensor in tensors.items():
        if not architectures.is_statistic(key):
            # Paddle keeps the weight of a linear layer transposed.
            turned = tensor.ndim == 2 and key.endswith(".weight")
            tensors[key] = torch.nn.Parameter(tensor.T.contiguous() if turned else tensor)
    ops, architecture = _ops(training), getattr(architectures, name)
    return _compiled(lambda x: architecture(ops, tensors, x), way), tensors, x, target


def _compiled(function, way):
    if way == "eager":
        return function
    # Each row would count as a recompilation of the same function, of which it allows eight.
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


def infer(way, name, arrays):
    model, _, x, _ = _load(way, name, arrays, False)
    return functools.partial(torch.no_grad()(model), x)


def _detection_loss(y, target):
    boxes = functional.smooth_l1_loss(y[:, :4], target[:, :4])
    return boxes + functional.binary_cross_entropy_with_logits(y[:, 4:], target[:, 4:])


def _reading_loss(y, labels):
    steps, letters = ([part.shape[1]] * len(part) for part in (y, labels))
    return functional.ctc_loss(y.swapaxes(0, 1).log_softmax(2), labels, steps, letters)


_LOSSES = {"encoder": functional.mse_loss, "detector": _detection_loss, "recogniser": _reading_loss}


def _training(way, name, arrays):
    model, tensors, x, target = _load(way, name, arrays, True)
    weights = [tensor for tensor in tensors.values() if tensor.requires_grad]
    optimizer = torch.optim.Adam(weights, LEARNING_RATE, fused=True)
    loss_of = _LOSSES.get(name, functional.cross_entropy)

    def step(x, target):
        loss = loss_of(model(x), target)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step, x, target


def train(way, name, arrays):
    return functools.partial(*_training(way, name, arrays))


def epoch(way, name, arrays):
    step, x, target = _training(way, name, arrays)
    batches = list(zip(x.chunk(BATCHES), target.chunk(BATCHES)))
    return lambda: [float(step(*batch)) for batch in batches]


def product(name):
    left, right = (torch.from_numpy(numbers(*shape)) for shape in PRODUCTS[name])
    return functools.partial(torch.matmul, left, right)
