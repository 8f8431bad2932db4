"""Activations and layer norm that are spelled out, layout, and cheaper arithmetic."""

import math

import numpy as np
import pytest

from optimizing import names, normal, optimized, weight
from sampan.runtime import ops
from sampan.runtime.ops import activation

X = 3 * normal(2, 4, 6)
ROOT = math.sqrt(2 / math.pi)


def spelled_norm(x, axes=(2,), root=lambda centred, v: centred / ops.sqrt(v)):
    centred = x - ops.reduce_mean(x, axes, True)
    return root(centred, ops.reduce_mean(centred**2, axes, True) + 1e-5)


CASES = [
    (lambda x: x * ops.clip(x + 3, 0, 6) / 6, "hardswish"),
    (lambda x: activation.hardtanh(3 + x, low=0, high=6) / 6 * x, "hardswish"),
    (lambda x: x * activation.hardsigmoid(x, alpha=0.1666667, beta=0.5), "hardswish"),
    (lambda x: x * ops.clip(x + 3, 0, 6), "hardswish multiply"),
    (lambda x: x * ops.clip(x + 2, 0, 6), "add clip multiply"),
    (lambda x: x * activation.hardsigmoid(x, alpha=0.2, beta=0.5), "hardsigmoid multiply"),
    (lambda x: ops.sigmoid(x * 1) * x, "silu"),
    (lambda x: ops.sigmoid(x * 2) * (x * 2), "multiply silu"),
    (lambda x: ops.sigmoid(x * 1.702) * x, "multiply sigmoid multiply"),
    (lambda x: (ops.sigmoid(x) + 1) * x, "sigmoid add multiply"),
    (lambda x: x * 0.5 * (1 + ops.erf(x / math.sqrt(2))), "gelu"),
    (lambda x: x * (ops.erf(x * 0.70711) + 1) * 0.5, "gelu"),
    (lambda x: x * ops.erf(x / math.sqrt(2)), "divide erf multiply"),
    (lambda x: 0.5 * x * (1 + ops.tanh(ROOT * (x + 0.044715 * x**3))), "gelu"),
    (lambda x: x * (0.5 + 0.5 * ops.tanh(x * ROOT * (1 + 0.044715 * x * x))), "gelu"),
    (lambda x: spelled_norm(x) * weight(6) + weight(6, seed=1), "layer_norm"),
    (lambda x: spelled_norm(x, (1, 2), lambda c, v: v**-0.5 * c), "layer_norm"),
    (lambda x: spelled_norm(x, (2,), lambda c, v: c * (1 / ops.sqrt(v))), "layer_norm"),
    (lambda x: spelled_norm(x, (1,)), "mean subtract multiply mean add sqrt divide"),
    (lambda x: ops.transpose(ops.transpose(x, (1, 2, 0)), (2, 0, 1)), ""),
    (lambda x: ops.transpose(ops.transpose(x, (1, 2, 0)), (1, 2, 0)), "transpose"),
    (lambda x: ops.transpose(ops.exp(ops.transpose(x, (0, 2, 1))), (0, 2, 1)), "exp"),
    (lambda x: ops.transpose(ops.expand_dims(x, 0), (1, 2, 0, 3)), "reshape"),
    (lambda x: ops.reshape(ops.reshape(x, (-1, 3)), x.dims), ""),
    (lambda x: x * ops.broadcast_to(x[:, :1], x.dims), "index multiply"),
    (lambda x: x[:, :1] * ops.broadcast_to(x[:, :1], x.dims), "index broadcast_to multiply"),
]


@pytest.mark.parametrize(("function", "expected"), CASES)
@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_rewrites(function, expected, open_axes):
    assert names(optimized(function, X, open_axes=open_axes)) == expected


def test_a_gate_whose_slope_is_known_only_when_it_runs_stays():
    def function(x, slope):
        return x * activation.hardsigmoid(x, alpha=ops.item(slope), beta=0.5)

    assert names(optimized(function, X, 0.3)) == "item hardsigmoid multiply"


def test_half_precision_keeps_its_rounding():
    result = optimized(lambda x: x * ops.sigmoid(x), X.astype(np.float16), tolerance=0)
    assert names(result) == "sigmoid multiply"
