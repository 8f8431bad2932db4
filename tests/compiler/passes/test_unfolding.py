"""Convolutions as matrix products with the batch last, with their gradients."""

import itertools

import pytest

from optimizing import capture, conv, names, normal, optimized
from sampan.compiler.passes import optimize, unfolding
from sampan.runtime import ops
from sampan.runtime.backward import gradients
from sampan.runtime.ops import activation, convolution, normalization

GEOMETRIES = [
    # kernel, strides, pads, dilations
    ((1, 1), (1, 1), ((0, 0), (0, 0)), (1, 1)),
    ((1, 1), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    ((3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    ((3, 2), (2, 1), ((0, 1), (2, 0)), (1, 2)),
    ((2, 2), (2, 2), ((0, 0), (0, 0)), (1, 1)),
    ((5, 5), (3, 2), ((2, 2), (4, 4)), (1, 1)),
]


def with_gradients(function):
    def differentiated(*inputs):
        for x in inputs:
            x.stop_gradient = False
        y = function(*inputs)
        return [y, *gradients([ops.reduce_mean(ops.sin(y))], inputs, [None])]

    return differentiated


@pytest.mark.parametrize(
    ("geometry", "size", "channels"),
    list(
        itertools.product(
            GEOMETRIES, [(6, 5), (2, 2)], [(4, 6, 1), (4, 6, 2), (4, 4, 4), (3, 1, 1)]
        )
    ),
)
def test_a_convolution_and_its_gradients(geometry, size, channels):
    (kernel, *window), (inputs, outputs, groups) = geometry, channels
    function = with_gradients(lambda x, w: convolution.conv(x, w, *window, groups))
    x, w = normal(4, inputs, *size), normal(outputs, inputs // groups, *kernel)
    assert "conv" not in names(optimized(function, x, w))


@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_the_layout_holds_from_one_convolution_to_the_next(open_axes):
    def block(x, w, scale, bias):
        for _ in range(2):
            y = convolution.conv(x, w, (1, 1), ((1, 1),) * 2, (1, 1), 1)
            y = normalization.batch_norm(y, scale, bias, *normalization.moments(y), 1e-5)
            y = activation.relu(y) * ops.sigmoid(ops.reduce_mean(y, (2, 3), True)) + x
            x = y + ops.expand_dims(bias, 1, 2)
        return x

    arrays = normal(4, 3, 5, 5), normal(3, 3, 3, 3), normal(3), normal(3, seed=1)
    result = optimized(with_gradients(block), *arrays, open_axes=open_axes, tolerance=1e-4)
    transposed = [node.inputs[0] for node in result.nodes if node.op.name == "transpose"]
    # The input, the result and the input's gradient.
    assert sum(len(x.shape) == 4 for x in transposed) == 3


def test_constant_weights_unfold_only_on_narrow_images():
    assert "conv" not in names(optimized(lambda x: conv(x, 128, 3, 1), normal(4, 64, 2, 2)))
    assert names(optimized(lambda x: conv(x, 128, 3, 1), normal(4, 64, 4, 4))) == "conv"


@pytest.mark.parametrize(("batch", "limit"), [(1, 10**6), (4, 100)])
def test_small_batches_and_large_images_stay(batch, limit, monkeypatch):
    monkeypatch.setattr(unfolding, "MAX_UNFOLDED", limit)
    function = lambda x, w: convolution.conv(x, w, (1, 1), ((0, 0),) * 2, (1, 1), 1)
    assert names(optimize(capture(function, normal(batch, 2, 5, 5), normal(2, 2, 3, 3)))) == "conv"
