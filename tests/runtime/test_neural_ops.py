"""The neural primitives: shape rules against kernels, and gradients against finite differences."""

import itertools
import math

import numpy as np
import pytest

from oracles import check_gradients, tensors, weighted_sum
from sampan.runtime import dtypes, symbolic
from sampan.runtime.backward import gradients
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS, TensorType
from sampan.runtime.ops import activation, convolution, normalization, pooling, recurrent, resize
from sampan.runtime.ops.error_function import error_function

MODULES = (activation, convolution, normalization, pooling, recurrent, resize)
RNG = np.random.default_rng(0)


def r(*shape):
    return RNG.standard_normal(shape)


def geometry(strides, pads, dilations, groups):
    return {"strides": strides, "pads": pads, "dilations": dilations, "groups": groups}


CONVOLUTIONS = [
    ((2, 3, 9), (4, 3, 3), geometry((2,), ((1, 0),), (2,), 1)),
    ((2, 4, 12, 11), (6, 2, 3, 2), geometry((1, 1), ((1, 2), (0, 1)), (1, 2), 2)),
    ((5, 4, 7, 6), (6, 4, 3, 3), geometry((2, 2), ((1, 1), (1, 1)), (1, 1), 1)),
    ((2, 3, 10, 9), (3, 1, 3, 3), geometry((1, 1), ((1, 1), (1, 1)), (1, 1), 3)),
    ((1, 3, 10, 40), (3, 1, 5, 3), geometry((1, 1), ((2, 1), (4, 0)), (1, 2), 3)),
    ((4, 3, 9, 9), (3, 1, 5, 5), geometry((2, 1), ((2, 2), (2, 2)), (1, 1), 3)),
    ((2, 3, 8, 9), (6, 1, 3, 3), geometry((2, 2), ((1, 1), (0, 1)), (1, 1), 3)),
    ((2, 4, 9, 9), (5, 4, 1, 1), geometry((1, 1), ((0, 0), (0, 0)), (1, 1), 1)),
    ((3, 4, 5, 5), (1, 4, 1, 1), geometry((2, 2), ((1, 1), (0, 0)), (1, 1), 1)),
    ((1, 40, 27, 24), (2, 40, 3, 3), geometry((1, 1), ((1, 1), (1, 1)), (1, 1), 1)),
    ((1, 2, 4, 5, 6), (2, 2, 2, 3, 2), geometry((1, 2, 3), ((1, 1),) * 3, (1, 1, 1), 1)),
]
WINDOW = {"kernel": (3, 2), "strides": (2, 2), "pads": ((1, 1), (0, 0)), "ceil_mode": True}
CLIPPED = {"kernel": (3, 2), "strides": (3, 1), "pads": ((0, 0), (1, 0)), "ceil_mode": False}


def layer(cell):
    width, states = 3 * recurrent.GATES[cell], [r(2, 3)] * recurrent.state_count(cell)
    return [r(4, 2, 5), r(width, 5), r(width, 3), r(width), r(width), *states]


CASES = [
    *[("conv", [r(*x), r(*weight)], attrs) for x, weight, attrs in CONVOLUTIONS],
    ("conv_transpose", [r(2, 4, 3), r(4, 3, 3)], {"size": (9,), **CONVOLUTIONS[0][2]}),
    ("conv_weight", [r(2, 3, 9), r(2, 4, 3)], {"kernel": (3,), **CONVOLUTIONS[0][2]}),
    ("max_pool", [r(2, 2, 6, 5)], WINDOW),
    ("max_pool", [r(2, 2, 2, 5)], CLIPPED),
    ("max_pool_indices", [r(2, 2, 6, 5)], WINDOW),
    ("max_pool_grad", [r(2, 2, 4, 3), r(2, 2, 6, 5)], WINDOW),
    ("avg_pool", [r(2, 2, 6, 5)], {**WINDOW, "exclusive": True}),
    ("avg_pool", [r(2, 2, 2, 5)], {**CLIPPED, "exclusive": False}),
    ("avg_pool_grad", [r(2, 2, 4, 3)], {**WINDOW, "exclusive": False, "size": (6, 5)}),
    ("moments", [r(3, 2, 4)], {"axes": (0, 2)}),
    ("moments", [r(1, 2, 9, 8)], {"axes": (0, 2, 3)}),
    ("batch_norm", [r(3, 2, 4), r(2), r(2), r(2), r(2) ** 2 + 1], {"epsilon": 1e-3}),
    ("layer_norm", [r(3, 2, 4), r(2, 4), r(2, 4)], {"axis": 1, "epsilon": 1e-3}),
    *[(name, [r(3, 9) * 3], {}) for name in ("relu", "silu", "hardswish", "softplus")],
    *[(name, [r(3, 9)], {"alpha": 0.3}) for name in ("leaky_relu", "elu")],
    ("leaky_relu", [r()], {"alpha": 2.0}),
    ("hardsigmoid", [r(3, 9) * 3], {"alpha": 0.2, "beta": 0.5}),
    ("hardtanh", [r(3, 9)], {"low": -1.0, "high": 0.5}),
    *[("gelu", [r(3, 9) * 2], {"approximate": flag}) for flag in (False, True)],
    *[(name, [r(3, 4, 2)], {"axis": 1}) for name in ("softmax", "log_softmax")],
    *[
        (name, [r(1, 2, 4, 5)], {"size": (7, 3), "scales": None, "mode": m, "coordinates": c})
        for name in ("resize", "resize_grad")
        for m, c in [
            ("nearest", "asymmetric"),
            ("linear", "half_pixel"),
            ("cubic", "align_corners"),
        ]
    ],
    *[("recurrent", layer(cell), {"cell": cell, "reverse": False}) for cell in recurrent.GATES],
    *[
        ("recurrent", [*layer(cell), np.array([2, 4])], {"cell": cell, "reverse": True})
        for cell in ("lstm", "gru")
    ],
    ("recurrent", [*layer("lstm"), np.array([0, 3])], {"cell": "lstm", "reverse": False}),
    ("recurrent_kept", layer("lstm"), {"cell": "lstm", "reverse": True}),
    (
        "recurrent_grad",
        [r(4, 2, 15), r(4, 2, 3), r(2, 3), *layer("gru")],
        {"cell": "gru", "reverse": False},
    ),
]


def each_case(*skipped):
    chosen = [case for case in CASES if case[0] not in skipped]
    return pytest.mark.parametrize(("name", "arrays", "attrs"), chosen, ids=[c[0] for c in chosen])


def listed(result):
    return result if isinstance(result, list) else [result]


@each_case()
@pytest.mark.parametrize("dtype", [dtypes.float32, dtypes.float64, dtypes.bfloat16], ids=str)
def test_shape_rule_agrees_with_kernel(name, arrays, attrs, dtype):
    arrays = [a.astype(dtype.numpy) if a.dtype.kind == "f" else a for a in map(np.asarray, arrays)]
    types = [TensorType(a.shape, dtypes.as_dtype(a.dtype)) for a in arrays]
    results = listed(OPS[name].kernel(*arrays, **attrs))
    expected = [(t.shape, t.dtype.numpy) for t in listed(OPS[name].infer(*types, **attrs))]
    assert [(result.shape, result.dtype) for result in results] == expected
    assert not any(np.shares_memory(*pair) for pair in itertools.product(results, arrays))


@each_case()
def test_shape_rule_takes_open_sizes(name, arrays, attrs):
    first, *rest = [TensorType(np.shape(a), dtypes.float32) for a in arrays]
    sizes = [n if axis == 1 else symbolic.open_size(n) for axis, n in enumerate(first.shape)]
    results = listed(OPS[name].infer(TensorType(tuple(sizes), first.dtype), *rest, **attrs))
    found = [tuple(getattr(size, "hint", size) for size in t.shape) for t in results]
    assert found == [t.shape for t in listed(OPS[name].infer(first, *rest, **attrs))]


@each_case("max_pool_indices", "recurrent_kept", "recurrent_grad")
def test_gradient(name, arrays, attrs):
    check_gradients(lambda *inputs: apply(OPS[name], *inputs, **attrs), *arrays)


@each_case("max_pool_indices", "recurrent", "recurrent_kept", "recurrent_grad")
def test_second_derivative(name, arrays, attrs):
    def slopes(*inputs):
        for tensor in inputs:
            tensor.stop_gradient = False
        squares = [y * y for y in listed(apply(OPS[name], *inputs, **attrs))]
        return gradients(
            [weighted_sum(squares)], inputs, [None], retain_graph=True, create_graph=True
        )

    check_gradients(slopes, *arrays, tolerance=1e-4)


@pytest.mark.parametrize(("x", "weight", "attrs"), CONVOLUTIONS)
def test_convolution_is_the_sum_over_each_window(x, weight, attrs):
    x, weight = r(*x), r(*weight)
    found = convolution.conv(*tensors([x, weight]), **attrs).numpy()
    source, width = np.pad(x, ((0, 0), (0, 0), *attrs["pads"])), weight.shape[1]
    for channel, *place in np.ndindex(found.shape[1:]):
        group = channel // (len(weight) // attrs["groups"])
        axes = zip(place, attrs["strides"], attrs["dilations"], weight.shape[2:])
        window = [slice(p * s, p * s + d * (k - 1) + 1, d) for p, s, d, k in axes]
        patch = source[:, group * width : (group + 1) * width, *window] * weight[channel]
        assert np.allclose(found[:, channel, *place], patch.reshape(len(x), -1).sum(1))


@pytest.mark.parametrize("cell", recurrent.GATES)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_short_sequence_runs_as_if_alone(cell, reverse):
    x, *rest = tensors(layer(cell))
    options = {"cell": cell, "reverse": reverse}
    y, *last = recurrent.recurrent(x, *rest[:4], rest[4:], *tensors([[2, 4]]), **options)
    alone, *ends = recurrent.recurrent(x[:2], *rest[:4], rest[4:], **options)
    for found, expected in [(y[:2, 0], alone[:, 0]), *((a[0], b[0]) for a, b in zip(last, ends))]:
        np.testing.assert_allclose(found.numpy(), expected.numpy())
    assert not y[2:, 0].numpy().any()


def test_the_float32_error_function_is_exact_to_rounding():
    x = np.concatenate([np.linspace(-6, 6, 70001), [1e-30, 1e30, -np.inf, np.nan]]).astype("f4")
    np.testing.assert_allclose(error_function(x), list(map(math.erf, x)), rtol=4e-7)
    assert error_function(np.float32([-5, 5])).tolist() == [-1, 1]
