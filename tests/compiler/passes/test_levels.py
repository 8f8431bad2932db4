"""Rounding an activation to levels costs one clamp and one rounding beside its convolution."""

import numpy as np
import pytest

from engines import eager
from optimizing import capture, conv, names, normal, optimized
from sampan.compiler.backends import compile_program
from sampan.compiler.passes import optimize
from sampan.nn.quant.rounding import from_levels, to_levels
from sampan.runtime import ops
from sampan.runtime.ops.activation import hardtanh, relu

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": relu,
    "relu6": lambda x: hardtanh(x, low=0.0, high=6.0),
    "clip": lambda x: ops.clip(x, -1, 0.3),
}


def levels(x, largest, away):
    return to_levels(x, ops.constant(np.array(largest, "f4")), 127, away)


@pytest.mark.parametrize("away", [False, True])
@pytest.mark.parametrize("activation", ["relu", "relu6"])
def test_the_scales_fold_into_the_weights(activation, away):
    def block(x):
        rounded = levels(ACTIVATIONS[activation](conv(x, 4) + 0.5), 2, away)
        return conv(from_levels(rounded, ops.constant(np.array(2, "f4")), 127), 3)

    rounding = "floor" if away else "round"
    assert names(optimized(block, normal(1, 3, 2, 2))) == f"conv add hardtanh {rounding} conv"


@pytest.mark.parametrize("away", [False, True])
@pytest.mark.parametrize("largest", [127, 0.37, 9])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_reordering_changes_no_level(activation, largest, away):
    halves = ((np.arange(-140, 140) + 0.5) * largest / 127).astype("float32")
    corners = np.float32([0, np.nan, np.inf, -np.inf, 3e38, -3e38])
    x = np.concatenate([np.nextafter(halves, 0), halves, np.nextafter(halves, halves * 2), corners])

    def function(x):
        return levels(ACTIVATIONS[activation](x), largest, away)

    (got,) = compile_program(optimize(capture(function, x)), "numpy").run([x])
    np.testing.assert_array_equal(got, eager(function, [x])[0], strict=True)


def test_a_step_that_others_read_is_not_computed_twice():
    def function(x):
        y = relu(x)
        return [y, levels(y, 2, away=False)]

    assert names(optimized(function, normal(5))) == "relu multiply hardtanh round"
