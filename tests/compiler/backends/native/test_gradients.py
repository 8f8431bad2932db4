"""Convolutions and pooling with their gradients, at sizes that reach each form of the kernels."""

import numpy as np
import pytest

from engines import compiled, eager, with_gradients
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


@pytest.mark.parametrize("dtype", ["float32", slow("float64")])
@pytest.mark.parametrize("ceil_mode", [False, slow(True)])
def test_pooling(dtype, ceil_mode):
    window = {"kernel": (3, 2), "strides": (2, 2), "pads": ((1, 1), (0, 0)), "ceil_mode": ceil_mode}

    def function(x):
        # Rounding makes ties, of which the first takes the gradient.
        peaks = pooling.max_pool(x + (x.round() - x).detach(), **window)
        return peaks, pooling.avg_pool(x, exclusive=ceil_mode, **window)

    check(function, (3, 11, 10, 13), dtype=dtype)


@pytest.mark.parametrize("mode", ["nearest", "linear", slow("cubic")])
def test_resizing(mode):
    def function(x):
        doubled = [2 * size for size in x.dims[2:]]
        return [resize.resize(x, size, None, mode, "asymmetric") for size in (doubled, (4, 13))]

    check(function, (2, 5, 6, 7))
