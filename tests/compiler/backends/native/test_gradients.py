"""Convolutions and pooling with their gradients, at sizes that reach each form of the kernels."""

import numpy as np
import pytest

import guards
from engines import assert_equal, capture, compiled, eager, with_gradients
from optimizing import normal
from sampan.runtime import dtypes, ops
from sampan.runtime.backward import gradients
from sampan.runtime.ops import activation, convolution, pooling, resize


def check(function, *shapes, dtype="float32"):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    both = with_gradients(function)
    expected = eager(both, arrays)
    for opened in ((), lambda position, axis: position == 0 and axis != 1):
        executable = compiled(both, *arrays, opened=opened, backend="native")
        for got, wanted in zip(executable.run(arrays), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 5e-5 * np.abs(wanted).max(initial=0))
        assert (executable.backend, executable.reruns) == ("native", 0)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("image", "filters", "kernel", "stride", "pad", "dilation", "groups"),
    [
        ((4, 24, 13, 18), 20, (3, 3), 1, 1, 1, 1),
        ((3, 20, 9, 11), 20, (3, 3), 2, 1, 1, 20),
        ((2, 3, 17, 40), 10, (3, 3), 2, 1, 1, 1),
        slow((64, 64, 2, 2), 64, (3, 3), 1, 1, 1, 1),
        slow((9, 7, 6, 5), 9, (1, 1), 2, 0, 1, 1),
        slow((2, 6, 40, 37), 33, (1, 1), 1, 0, 1, 1),
        slow((2, 9, 12, 14), 9, (5, 5), 1, 2, 1, 9),
        slow((2, 8, 15, 14), 12, (3, 2), 3, 2, 2, 4),
        slow((2, 4, 15, 14), 8, (4, 3), 2, 0, 2, 4),
        ((2, 9, 7, 6, 5), 9, (3, 2, 3), 2, 1, 1, 9),
        slow((2, 5, 8, 6, 9), 5, (2, 3, 3), 1, 2, 2, 5),
        slow((2, 4, 6, 7, 8), 6, (3, 3, 2), 2, 1, 1, 2),
        slow((2, 3, 4, 9, 8), 16, (3, 3, 3), 1, 1, 1, 1),
        slow((3, 6, 21), 6, (3,), 2, 1, 1, 6),
        slow((3, 6, 21), 5, (4,), 1, 3, 2, 1),
    ],
)
def test_convolutions(image, filters, kernel, stride, pad, dilation, groups):
    rank = len(kernel)
    geometry = (stride,) * rank, ((pad, pad),) * rank, (dilation,) * rank, groups

    def function(x, weight):
        return activation.silu(convolution.conv(x, weight, *geometry) * 0.1) + 1

    check(function, image, (filters, image[1] // groups, *kernel))


@pytest.mark.parametrize(
    ("kernel", "strides", "pads", "ceil_mode", "dtype"),
    [
        ((3, 2), (2, 2), (1, 0), False, "float32"),
        ((2, 3, 3), (2, 1, 2), (1, 1, 0), True, "float32"),
        slow((3, 2), (2, 2), (1, 0), True, "float64"),
        slow((3, 3), (1, 4), (2, 1), False, "float64"),
        slow((2, 2), (5, 3), (0, 1), False, "float32"),
        slow((7, 6), (2, 1), (3, 2), True, "float32"),
        slow((3, 2, 2), (1, 2, 2), (1, 0, 1), False, "float32"),
    ],
)
def test_pooling(kernel, strides, pads, ceil_mode, dtype):
    window = {"kernel": kernel, "strides": strides, "pads": tuple(zip(pads, pads))}
    window["ceil_mode"] = ceil_mode

    def function(x):
        # Rounding makes ties, of which the first takes the gradient.
        peaks = pooling.max_pool(x + (x.round() - x).detach(), **window)
        return peaks, pooling.avg_pool(x, exclusive=ceil_mode, **window)

    check(function, (3, 11, 10, 13, 5)[: 2 + len(kernel)], dtype=dtype)


@pytest.mark.parametrize("kernel", [(2, 2), (3, 3), slow((2, 2, 2))])
def test_the_maximum_of_special_values_takes_the_gradient(kernel):
    window = {"kernel": kernel, "strides": (2,) * len(kernel), "pads": ((1, 1),) * len(kernel)}
    rng, shape = np.random.default_rng(0), (2, 11, 7, 6, 3)[: 2 + len(kernel)]
    x = rng.choice([np.nan, np.inf, -np.inf, 0, -0.0], shape, p=[0.03, 0.03, 0.84, 0.05, 0.05])

    def function(x):
        peaks = pooling.max_pool(x, **window, ceil_mode=False)
        return gradients([peaks], [x], [ops.full(peaks.dims, 1, x.dtype)])

    arrays = [x.astype("float32")]
    for side in guards.SIDES:
        executable = guards.Guarded(capture(function, arrays), side)
        assert_equal(executable.run(arrays), eager(function, arrays))
        assert (executable.backend, executable.reruns) == ("native", 0)


@pytest.mark.parametrize("dtype", [dtypes.bool_, dtypes.int64])
def test_a_product_may_end_in_another_dtype(dtype):
    arrays = [normal(3, 3, 4, 5), normal(6, 1, 3, 3), normal(5, 70)]

    def function(x, kernel, matrix):
        images = convolution.conv(x, kernel, (1, 1), ((1, 1), (1, 1)), (1, 1), 3)
        return [ops.cast(y > 0.5, dtype) for y in (images, x @ matrix)]

    executable = guards.Guarded(capture(function, arrays), "end")
    assert_equal(executable.run(arrays), eager(function, arrays))
    assert (executable.backend, executable.reruns) == ("native", 0)


@pytest.mark.parametrize("mode", ["nearest", "linear", slow("cubic")])
def test_resizing(mode):
    def function(x):
        doubled = [2 * size for size in x.dims[2:]]
        return [resize.resize(x, size, None, mode, "asymmetric") for size in (doubled, (4, 13))]

    check(function, (2, 5, 6, 7))
