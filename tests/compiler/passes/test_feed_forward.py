"""Two linear layers as convolutions, against the program as it was captured."""

import pytest

from optimizing import capture, names, normal, on_the_engine, optimized, weight
from sampan.compiler.backends import compile_program
from sampan.compiler.passes import feed_forward
from sampan.nn import functional as F


@pytest.fixture(autouse=True)
def blocked_layout(monkeypatch):
    monkeypatch.setattr(feed_forward, "channel_block", lambda: 8)


def linear(x, width):
    return x @ (weight(x.dims[-1], width) / 2) + weight(width)


def block(x, activation=F.relu, hidden=200):
    return linear(activation(linear(x, hidden)), 12)


@pytest.mark.parametrize(
    "activation",
    [F.relu, F.gelu, lambda x: F.gelu(x, True), F.silu, F.tanh, F.sigmoid, F.hardswish],
)
@pytest.mark.parametrize("open_axes", [(), (0, 1)])
def test_a_wide_block_becomes_convolutions(activation, open_axes):
    others = [normal(1, 1, 20)] if open_axes else []
    program = on_the_engine(lambda x: block(x, activation), normal(2, 33, 20), others, open_axes)
    assert names(program).count("conv") == 2


def test_no_rows_give_no_rows():
    engine = compile_program(capture(block, normal(64, 20), open_axes=(0,)), "onnxruntime")
    assert engine.run([normal(0, 20)])[0].shape == (0, 12)


def shared(x):
    hidden = F.relu(linear(x, 200))
    return [linear(hidden, 12), hidden]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (block, normal(63, 20)),
        (block, normal(64, 21)),
        (lambda x: block(x, hidden=64), normal(64, 20)),
        (lambda x: F.relu(linear(x, 200)) @ weight(200, 12) + weight(64, 1), normal(64, 20)),
        (shared, normal(64, 20)),
    ],
)
def test_other_products_stay(function, x):
    assert "conv" not in names(optimized(function, x))
