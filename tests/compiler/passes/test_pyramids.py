"""Convolutions of upsampled, joined and widened images, against the program as it was captured."""

import random

import numpy as np
import onnxruntime
import pytest

import sampan as paddle
from engines import COMPILING
from optimizing import capture, conv, gated, names, normal, on_the_engine, optimized, weight
from sampan.compiler.backends import compile_program
from sampan.runtime import ops
from sampan.runtime.ops import convolution
from sampan.runtime.ops.resize import resize


def upsampled(x, factor, mode="nearest"):
    size = [n * factor for n in x.dims[2:]]
    return resize(x, size, (float(factor),) * 2, mode, "asymmetric")


LATERALS = {
    "plain": lambda x, n: ops.tanh(conv(x, n)),
    "widened": conv,
    "biased": lambda x, n: conv(x, n) + weight(n, 1, 1),
    "gated": lambda x, n: gated(conv(x, n)),
    "gated and biased": lambda x, n: gated(conv(x, n) + weight(n, 1, 1)),
}


def summed(x, lateral="gated"):
    coarse = ops.tanh(conv(x, 96))
    return conv(LATERALS[lateral](ops.tanh(upsampled(x, 2)), 96) + upsampled(coarse, 2), 5, 3, 1)


def widest_window(program):
    """The most input channels of any convolution of three rows or more."""
    weights = [node.inputs[1].shape for node in program.nodes if node.op.name.startswith("conv")]
    return max(shape[-3] for shape in weights if shape[-2] >= 3)


@pytest.mark.parametrize("lateral", ["widened", "biased", "gated", "gated and biased"])
@pytest.mark.parametrize("open_axes", [(), (0, 2, 3)])
def test_a_sum_is_convolved_before_it_is_upsampled_or_widened(lateral, open_axes):
    function, x = lambda x: summed(x, lateral), normal(2, 4, 16, 17)
    assert widest_window(optimized(function, x, open_axes=open_axes, tolerance=1e-4)) <= 5
    others = [normal(1, 4, 1, 1), normal(3, 4, 2, 5)] if open_axes else []
    assert ("conv_each" in names(on_the_engine(function, x, others, open_axes))) == (
        "gated" in lateral
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_pyramids(seed):
    rng = random.Random(seed)
    factors = [rng.choice([2, 4, 8]) for _ in range(3)]
    pads = tuple((rng.randrange(4), rng.randrange(4)) if seed % 3 else (0, 0) for _ in range(2))
    kernel, lateral = [sum(pair) + 1 for pair in pads], rng.choice([*LATERALS.values()])

    def function(x):
        levels = {8: x, **{8 // n: ops.tanh(upsampled(x, n)) for n in (2, 4, 8)}}
        parts = [upsampled(ops.sin(conv(levels[n], 40 + at)), n) for at, n in enumerate(factors)]
        parts.insert(seed % 4, lateral(levels[1], 12))
        y = ops.concat(parts, 1)
        y = convolution.conv(y, weight(3, y.dims[1], *kernel), (1, 1), pads, (1, 1), 1)
        return y + weight(3, 1, 1)

    open_axes = (0, 2, 3) * (seed % 2)
    others = [normal(1, 4, 1, 2)] if open_axes else []
    program = on_the_engine(function, normal(2, 4, 4, 5), others, open_axes)
    assert all(value.shape[1:2] != (135,) for value in program.values())


@pytest.mark.parametrize("backend", COMPILING)
def test_an_empty_batch_stays_empty(backend):
    engine = compile_program(capture(summed, normal(2, 4, 16, 16), open_axes=(0,)), backend)
    assert engine.run([normal(0, 4, 16, 16)])[0].shape == (0, 5, 32, 32)


def test_a_lateral_that_is_broadcast_meets_the_padding_as_a_whole_image():
    def function(x):
        row = ops.reduce_mean(upsampled(x, 2), 2, True)
        return conv(conv(row, 96) + weight(96, 1, 1) + upsampled(conv(x, 96), 2), 5, 3, 1)

    assert widest_window(on_the_engine(function, normal(2, 4, 2, 128))) <= 5


@pytest.mark.parametrize("backend", COMPILING)
def test_images_that_cannot_be_joined_are_still_refused(backend):
    def function(x, y):
        return conv(ops.concat([upsampled(ops.tanh(conv(y, 96)), 2), x], 1), 5, 3, 1)

    fitting, y = normal(1, 4, 32, 32), normal(1, 4, 16, 16)
    engine = compile_program(capture(function, fitting, y, open_axes=(0, 2, 3)), backend)
    assert widest_window(engine.program) <= 5 or backend != "onnxruntime"
    assert engine.run([fitting, y])[0].shape == (1, 5, 32, 32)
    for shape in [(1, 4, 1, 32), (1, 4, 32, 31), (2, 4, 32, 32)]:
        with pytest.raises(ValueError, match="cannot be joined"):
            engine.run([normal(*shape), y])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: conv(upsampled(x, 2, "linear"), 5, 3, 1),
        lambda x: conv(upsampled(x, 3), 5, 3, 1),
        lambda x: conv(upsampled(x, 2), 5, 3, 1, stride=2),
        lambda x: conv(upsampled(x, 2), 5, 3, 0),
        lambda x: conv(upsampled(x, 2) + ops.tanh(upsampled(x, 2)), 5, 3, 1),
    ],
)
def test_other_convolutions_stay(function):
    assert widest_window(optimized(function, normal(1, 96, 16, 16))) == 96


def test_an_exported_pyramid_runs_on_a_stock_session(tmp_path):
    class Pyramid(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.fine, self.coarse = (paddle.nn.Conv2D(4, 96, 1) for _ in range(2))
            self.excite = paddle.nn.Conv2D(96, 96, 1)
            self.out = paddle.nn.Conv2D(96, 5, 3, padding=1)

        def forward(self, x):
            lateral = self.fine(upsampled(x, 2).tanh())
            lateral += lateral * self.excite(lateral.mean((2, 3), True)).sigmoid()
            return self.out(lateral + upsampled(self.coarse(x).tanh(), 2))

    net = Pyramid()
    spec, x = paddle.static.InputSpec([None, 4, None, None], name="x"), normal(2, 4, 5, 6)
    paddle.onnx.export(net, str(tmp_path / "pyramid"), input_spec=[spec])
    assert b"Scan" in (tmp_path / "pyramid.onnx").read_bytes()
    (result,) = onnxruntime.InferenceSession(tmp_path / "pyramid.onnx").run(None, {"x": x})
    np.testing.assert_allclose(result, net(ops.as_tensor(x)).numpy(), 1e-4, 1e-4)
