"""The passes leave NaN, infinities and signed zeros where the captured program has them."""

import numpy as np
import pytest

from engines import COMPILING
from optimizing import capture, conv, gated, names, normal, weight
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.executable import prepared
from sampan.compiler.ir import replay
from sampan.runtime import ops
from sampan.runtime.ops import activation, convolution, normalization
from sampan.runtime.ops.activation import relu
from sampan.runtime.ops.resize import resize
from special_values import assert_alike


def check(function, x, backend, zeros=True):
    program = capture(function, x)
    (expected,) = replay(program, [ops.as_tensor(x)])
    executable = compile_program(program, backend)
    assert executable.backend == backend
    assert_alike(executable.run([x])[0], expected.numpy(), zeros, 1e-3, 1e-4)


def numbers(*values):
    return ops.constant(np.float32(values))


ELEMENTWISE = {
    "x + 0": lambda x: x + 0,
    "0 + x": lambda x: 0 + x,
    "x + -0": lambda x: x + -0.0,
    "x - 0": lambda x: x - 0,
    "x - -0": lambda x: x - -0.0,
    "0 - x": lambda x: 0 - x,
    "x * 0": lambda x: x * 0,
    "x * 1": lambda x: x * 1,
    "x - x": lambda x: x - x,
    "x / x": lambda x: x / x,
    "x + zeros": lambda x: x + numbers(0, 0),
    "swish of x + 0": lambda x: (x + 0) * ops.sigmoid(x),
    "gate": lambda x: x + x * ops.sigmoid(ops.reduce_mean(x, 1, True)),
    "gate of the other": lambda x: x + x * activation.hardsigmoid(x[:, :1], alpha=1.0, beta=0.0),
}


@pytest.mark.parametrize("backend", COMPILING)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise(name, backend):
    column = np.float32([0, -0.0, 1, -2, np.inf, -np.inf, np.nan])
    check(ELEMENTWISE[name], np.stack(np.meshgrid(column, column), -1).reshape(-1, 2), backend)


@pytest.mark.parametrize("backend", COMPILING)
@pytest.mark.parametrize(
    "scaled", [lambda y: -y, lambda y: y * -2, lambda y: y * 0, lambda y: -(2 * y + 0)]
)
def test_a_scale_after_a_product_gives_zeros_their_sign(scaled, backend):
    x = np.concatenate([np.zeros((1, 4), "f4"), normal(3, 4)])
    check(lambda x: scaled(x @ abs(weight(4, 3))), x, backend)


@pytest.mark.parametrize("backend", COMPILING)
@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda x: x @ (weight(4, 3) * 1e30) * 1e10, 1e-30),
        (lambda x: (x * 1e-11) @ (weight(4, 3) * 1e-36) * 1e20, 1e37),
        (lambda x: x @ (weight(4, 40) * 1e-25) @ (weight(40, 3) * 1e-25) * 1e20, 1e30),
        (lambda x: (x * 1e-20) @ (ops.matrix_transpose(x) * 1e-20), 1e20),
    ],
)
def test_scales_that_keep_a_product_in_range_stay(function, size, backend):
    check(function, normal(2, 4) * np.float32(size), backend)


def filled(x, channels, kernel=1, pad=0):
    w = ops.constant(np.full((channels, x.dims[1], kernel, kernel), 0.02, "f4"))
    return convolution.conv(x, w, (1, 1), ((pad, pad),) * 2, (1, 1), 1)


def doubled(x):
    return resize(x, [n * 2 for n in x.dims[2:]], (2.0, 2.0), "nearest", "asymmetric")


def up(x, channels):
    size = [n * 2 for n in x.dims[2:]]
    attrs = {"strides": (2, 2), "pads": ((0, 0),) * 2, "dilations": (1, 1), "groups": 1}
    return convolution.conv_transpose(x, weight(x.dims[1], channels, 2, 2), size, **attrs)


def norm(x):
    scale, bias, mean = (weight(x.dims[1], seed=seed) for seed in range(3))
    return normalization.batch_norm(x, scale, bias, mean, mean * mean + 0.5, 1e-5)


def pyramid(lateral, last=conv):
    return lambda x: last(lateral(x) + doubled(ops.tanh(conv(x, 96, stride=2))), 5, 3, 1)


def mean(x):
    return ops.reduce_mean(x, (2, 3), True)


def closing(y):
    return y + y * ops.sigmoid(mean(y))


IMAGES = {
    "upsampled": lambda x: conv(doubled(conv(x, 96) + 0.5 * relu(conv(x, 96))), 5, 3, 1),
    "upsampled, one sign": lambda x: filled(doubled(relu(filled(x, 96))), 5, 3, 1),
    "widened": pyramid(lambda x: conv(x, 96) + weight(96, 1, 1)),
    "widened, one sign": pyramid(lambda x: filled(x, 96), filled),
    "gated": pyramid(lambda x: gated(conv(x, 96))),
    "gate that closes": lambda x: closing(conv(x, 16)),
    "unbounded gate": lambda x: conv(x, 16) * mean(conv(x, 16, 3, 1)),
    "joined": lambda x: conv(conv(x, 40, 3, 1), 3),
    "joined, one sign": lambda x: filled(filled(x, 40), 3),
    "joined, some of one sign": lambda x: conv(conv(conv(x, 3), 4), 2),
    "folded": lambda x: relu(norm(conv(norm(x), 6, 3))),
    "ragged channels": lambda x: conv(relu(filled(x, 12)), 8, 3, 1),
    "ragged and wide": lambda x: filled(relu(filled(relu(filled(x, 20)), 36)), 4),
    "transposed": lambda x: up(relu(up(x, 1)), 2),
}


@pytest.mark.parametrize("backend", COMPILING)
@pytest.mark.parametrize("name", IMAGES)
def test_a_pixel_that_is_not_finite(name, backend):
    x = normal(4, 4, 32, 32)
    x[:3, 1, 5, 7] = np.inf, -np.inf, np.nan
    check(IMAGES[name], x, backend, zeros=False)


@pytest.mark.parametrize(
    ("name", "op"), [("gated", "conv_each"), ("widened", "index"), ("upsampled", "index")]
)
def test_the_pyramids_above_are_rewritten(name, op):
    assert op in names(prepared(capture(IMAGES[name], normal(4, 4, 32, 32)), "onnxruntime"))
