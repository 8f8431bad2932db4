"""The rewrites around convolutions and products whose weights are constant."""

import numpy as np
import pytest

from optimizing import conv, names, normal, optimized, weight
from sampan.runtime import ops
from sampan.runtime.ops import convolution, normalization
from sampan.runtime.ops.activation import relu

IMAGE, ROWS = normal(2, 4, 6, 6), normal(2, 5, 4)


def norm(x):
    scale, bias, mean, root = (weight(x.dims[1], seed=seed) for seed in range(4))
    return normalization.batch_norm(x, scale, bias, mean, root * root + 0.5, 1e-5)


def up(x, channels, kernel=(2, 2), strides=(2, 2), groups=1):
    size = [(n - 1) * s + k for n, s, k in zip(x.dims[2:], strides, kernel)]
    attrs = {"strides": strides, "pads": ((0, 0),) * 2, "dilations": (1, 1), "groups": groups}
    return convolution.conv_transpose(x, weight(x.dims[1], channels, *kernel), size, **attrs)


def shared(x):
    y = conv(x, 8)
    return y * weight(1, 8, 1, 1), y


CASES = [
    (IMAGE, lambda x: norm(conv(x, 6, 3, 1)), "conv add"),
    (IMAGE, lambda x: (norm(conv(x, 6, 3, groups=2) + weight(6, 1, 1)) - 1) / 3, "conv add"),
    (IMAGE, lambda x: -conv(x, 6), "conv negative"),
    (IMAGE, lambda x: 2 - conv(x, 6), "conv add"),
    (IMAGE, lambda x: conv(norm(x), 6, 3, groups=2), "conv add"),
    (IMAGE, lambda x: conv(x * weight(4, 1, 1), 4, 3, 1, 4), "conv"),
    (IMAGE, lambda x: conv(x * 2 + 1, 6, 3, 1), "multiply add conv"),
    (IMAGE, lambda x: conv((x - 1e4) * 0.5, 6), "subtract multiply conv"),
    (IMAGE, lambda x: conv(x, 6) * 1e30, "conv multiply"),
    (IMAGE, lambda x: 2 / ops.exp(conv(x, 6)), "conv exp divide"),
    (IMAGE, lambda x: conv(norm(conv(x, 40, 3, 1, stride=2)), 6), "multiply add conv add"),
    (IMAGE, lambda x: conv(conv(x, 1), 6), "conv conv"),
    (IMAGE, lambda x: conv(conv(x, 8), 6, 3, 1), "conv conv"),
    (ROWS, lambda x: (x @ weight(4, 40) + 1) @ weight(40, 3), "multiply add matmul add"),
    (IMAGE, shared, "conv multiply"),
    (IMAGE, lambda x: conv(relu(conv(x, 8)) * 2 + 1, 8, 3, 1), "conv relu multiply add conv"),
    (IMAGE, lambda x: norm(up(x * weight(4, 1, 1), 3, (3, 3), groups=2)), "conv_transpose add"),
    (IMAGE, lambda x: up(x + 1, 3, (3, 3)), "add conv_transpose"),
    (ROWS, lambda x: ((x * weight(4) + 1) @ weight(4, 3) + weight(3)) * 0.5, "matmul add"),
    (ROWS, lambda x: (x @ weight(4, 5)) * weight(5, 1), "matmul multiply"),
    (ROWS[0], lambda x: norm(x @ weight(4, 3)), "matmul add"),
    (ROWS, lambda x: norm(x @ weight(4, 5)), "matmul batch_norm"),
]


@pytest.mark.parametrize(("x", "function", "expected"), CASES)
@pytest.mark.parametrize("is_open", [False, True])
def test_rewrites(x, function, expected, is_open):
    open_axes = [(), (0, 2, 3) if x is IMAGE else (0,)][is_open]
    assert names(optimized(function, x, open_axes=open_axes)) == expected


def test_a_scale_that_varies_over_the_image_stays():
    assert names(optimized(lambda x: conv(x, 6) * weight(6), IMAGE)) == "conv multiply"


def test_a_mask_of_infinities_is_not_scaled_into_a_bias():
    def function(x):
        return (x @ weight(4, 2) + ops.constant(np.float32([0, -np.inf]))) * 2

    assert names(optimized(function, ROWS)) == "matmul add multiply"


@pytest.mark.parametrize("open_axes", [(), (0, 2, 3)])
@pytest.mark.parametrize("bias", [0, 1])
def test_a_gate_scales_the_weights_of_a_widening_convolution(open_axes, bias):
    def function(x):
        y = conv(x, 16) + bias
        return y * ops.sigmoid(conv(relu(ops.reduce_mean(y, (2, 3), True)), 16))

    result = optimized(function, normal(2, 4, 16, 17), open_axes=open_axes)
    assert names(result).startswith("mean")
    assert names(result).endswith("multiply matmul reshape")
