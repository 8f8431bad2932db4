"""Sizes that are huge, negative or overflow give an error or eager's result, and touch no guard."""

import numpy as np
import pytest

import guards
from engines import assert_equal, capture, eager
from optimizing import normal, weight
from sampan.compiler.errors import CaptureError
from sampan.runtime import ops
from sampan.runtime.ops import convolution, pooling
from sampan.runtime.ops.resize import resize

X = normal(1, 8, 4, 6)
NUMBERS = [0, -1, -7, -(2**63), 2**47, 2**58 + 3, 2**61 + 12345, 2**62, 2**63 - 1]
PLAIN = {"strides": (1, 1), "pads": ((1, 1), (1, 1))}


def conv(x, groups, kernel=3, **changes):
    attrs = PLAIN | {"dilations": (1, 1), "groups": groups} | changes
    return convolution.conv(x, weight(8, 8 // groups, kernel, kernel), **attrs)


def pool(x, **changes):
    return pooling.max_pool(x, **PLAIN | {"kernel": (3, 3), "ceil_mode": False} | changes)


USES = {
    "reshape": lambda x, n: ops.reshape(x, (n, n, 4, 48)),
    "reshape that wraps": lambda x, n: ops.reshape(x, (n * 3, 64)) + 1,
    "broadcast": lambda x, n: ops.broadcast_to(x, (n, 8, 4, 6)) + 1,
    "sum of a broadcast": lambda x, n: ops.reduce_sum(ops.broadcast_to(x, (n, 8, 4, 6)), (0, 2, 3)),
    "norm of a broadcast": lambda x, n: ops.reduce_max(ops.broadcast_to(x, (n, 8, 4, 6)) * 2, 0),
    "range": lambda x, n: ops.iota(n),
    "pad": lambda x, n: ops.pad(x, [(0, 0), (0, 0), (0, 0), (n, n)], 1),
    "index": lambda x, n: ops.index(x, (0, n)) + 1,
    "slice": lambda x, n: ops.index(x, (0, slice(n, None), slice(None, n))) + 1,
    "step": lambda x, n: ops.index(x, (0, slice(None, None, n))) + 1,
    "update": lambda x, n: ops.index_update(x, ops.reduce_sum(x), (0, n)),
    "resize": lambda x, n: resize(x, (4, n), None, "nearest", "asymmetric"),
    "stride": lambda x, n: conv(x, 1, strides=(n, n)),
    "pointwise stride": lambda x, n: conv(x, 1, 1, strides=(n, n), pads=((0, 0),) * 2),
    "depthwise stride": lambda x, n: conv(x, 8, strides=(n, n)),
    "dilation": lambda x, n: conv(x, 1, dilations=(1, n), pads=((1, 1), (n, n))),
    "depthwise dilation": lambda x, n: conv(x, 8, dilations=(1, n), pads=((1, 1), (n, n))),
    "padding": lambda x, n: conv(x, 8, pads=((1, 1), (n, 1))),
    "window": lambda x, n: pool(x, kernel=(1, n), pads=((0, 0), (n, 0))),
    "pooling stride": lambda x, n: pool(x, strides=(n, n)),
}


def outcome(function):
    try:
        return function()
    except (ArithmeticError, IndexError, MemoryError, ValueError, CaptureError):
        return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("given", ["in the program", "as an input"])
def test_a_hostile_size(name, given):
    use = USES[name]
    for number in [1, *NUMBERS]:
        function = lambda x, n: use(x, ops.item(n) if given == "as an input" else number)
        arrays = [X, np.array(number)]
        opened = lambda position, axis: axis == 3
        expected = outcome(lambda: eager(function, arrays))
        got = outcome(lambda: guards.Guarded(capture(function, arrays, opened), "end").run(arrays))
        assert got is not None or number != 1 or (name, given) == ("step", "as an input")
        if got is not None:
            assert expected is not None, number
            assert_equal(got, expected)
