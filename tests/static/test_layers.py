"""Layers that need more than ops to work in a static program, against eager code."""

import numpy as np
import pytest

import sampan
from sampan import nn, static
from sampan.pir_utils import IrGuard

X = np.linspace(-1, 2, 24, dtype="float32").reshape(2, 3, 4)
FIRST = nn.initializer.Constant(0.2)
ATTRS = dict.fromkeys(["weight_ih_attr", "weight_hh_attr", "bias_ih_attr", "bias_hh_attr"], FIRST)
LAYERS = {
    "cell": lambda: nn.RNN(nn.GRUCell(4, 3, **ATTRS), is_reverse=True),
    "two cells": lambda: nn.BiRNN(nn.LSTMCell(4, 3, **ATTRS), nn.SimpleRNNCell(4, 3, **ATTRS)),
    "weight norm": lambda: nn.utils.weight_norm(nn.Linear(4, 3, FIRST)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_trains_over_open_sizes(name):
    batches, expected = [X, X[:1, :2], X], []
    layer = LAYERS[name]()
    optimizer = sampan.optimizer.SGD(0.5, parameters=layer.parameters())
    for batch in batches:
        loss = layer(sampan.to_tensor(batch))[0].mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        expected.append(loss.item())
    with IrGuard(), static.program_guard(static.Program(), startup := static.Program()):
        loss = LAYERS[name]()(static.data("x", [None, None, 4]))[0].mean()
        sampan.optimizer.SGD(0.5).minimize(loss)
        executor, scope = static.Executor(), static.Scope()
        executor.run(startup, scope=scope)
        runs = [executor.run(feed={"x": x}, fetch_list=[loss], scope=scope) for x in batches]
    np.testing.assert_allclose(np.ravel(runs), expected, atol=1e-5)
