"""The standard workloads on PyTorch, eager or under `torch.compile`."""

import functools
import os
from types import SimpleNamespace

import architectures
import torch
from torch.nn import functional

torch.set_num_threads(int(os.environ["BENCH_THREADS"]))


def _ops(training):
    return SimpleNamespace(
        linear=functional.linear,
        conv=lambda x, w, b, stride, pad, groups: functional.conv2d(
            x, w, b, stride, pad, 1, groups
        ),
        batch_norm=lambda *args: functional.batch_norm(*args[:5], training, eps=args[5]),
        layer_norm=lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
        max_pool=lambda x: functional.max_pool2d(x, 3, 2, 1),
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
            tensors[key] = torch.nn.Parameter(tensor.T.contiguous() if tensor.ndim == 2 else tensor)
    ops, architecture = _ops(training), getattr(architectures, name)
    return _compiled(lambda x: architecture(ops, tensors, x), way), tensors, x, target


def _compiled(function, way):
    return function if way == "eager" else torch.compile(function, fullgraph=True, dynamic=False)


def infer(way, name, arrays):
    model, _, x, _ = _load(way, name, arrays, False)
    return functools.partial(torch.no_grad()(model), x)


def train(way, name, arrays, rate):
    model, tensors, x, target = _load(way, name, arrays, True)
    optimizer = torch.optim.Adam([w for w in tensors.values() if w.requires_grad], rate, fused=True)
    loss_of = functional.mse_loss if target.is_floating_point() else functional.cross_entropy

    def step():
        loss = loss_of(model(x), target)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step
