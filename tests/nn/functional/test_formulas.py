"""What Paddle on a CPU cannot show: formulas, derivatives by finite differences, and errors."""

import numpy as np
import pytest

import sampan
from oracles import check_gradients, tensors
from sampan.nn import functional as F
from sampan.runtime.backward import gradients
from sampan.runtime.op import OPS, TensorType
from sampan.runtime.tensor import type_of

RNG = np.random.default_rng(0)
t = sampan.to_tensor


def r(*shape):
    return RNG.standard_normal(shape)


def p(*shape):
    return RNG.uniform(0.1, 0.9, shape)


def ctc(x):
    return F.ctc_loss(x, t([[1, 1], [2, 9]]), t([4, 3]), t([2, 1]), reduction="none")


def rnnt(x):
    return F.rnnt_loss(x, t([[1, 1], [2, 9]]), t([3, 2]), t([2, 1]), 0, 0.0, "none")


SOFT = np.array([0.2, 0.9, 0.6])


@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (ctc, [r(4, 2, 3)]),
        (rnnt, [r(2, 3, 3, 3)]),
        (lambda x: F.binary_cross_entropy(x, t(SOFT), reduction="none"), [p(3)]),
        (lambda x: F.binary_cross_entropy_with_logits(x, t(SOFT)), [np.array([0.0, 1, -2])]),
        (F.gaussian_nll_loss, [r(5), r(5), p(5)]),
        (lambda x, w: F.hsigmoid_loss(x, t([0, 4]), 5, w), [r(2, 3), r(4, 3)]),
        (lambda x: F.margin_cross_entropy(x, t([0, 2]), scale=4.0), [p(2, 3)]),
        (lambda x: F.softmax_with_cross_entropy(x, t([0, 2]), return_softmax=True), [r(2, 3)]),
        (lambda x, w: F.rms_norm(x, [3], w), [r(2, 3), r(3)]),
        (lambda x: F.group_norm(x, 2, data_format="NLC"), [r(2, 3, 4)]),
        (lambda x: F.celu(x, -0.5), [r(6)]),
        (
            lambda x, w: F.conv1d_transpose(x, w, output_padding=2, dilation=3),
            [r(1, 2, 4), r(2, 3, 2)],
        ),
    ],
)
def test_gradient(function, arrays):
    check_gradients(function, *arrays)


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("ctc", [r(2, 4, 3).astype("f4"), [[0, 1, 0]] * 2, [4, 3], [1, 0]]),
        ("transducer", [*r(2, 2, 4, 3).astype("f2"), [4, 3], [2, 0]]),
        ("gather_tree", [np.ones((3, 1, 2), "i4"), np.ones((3, 1, 2), "i4")]),
    ],
)
def test_sequence_shape_rules_agree_with_kernels(name, arrays):
    op = OPS[name]
    results, types = op.kernel(*map(np.asarray, arrays)), op.infer(*map(type_of, tensors(arrays)))
    if isinstance(types, TensorType):
        results, types = [results], [types]
    assert [(a.shape, a.dtype) for a in results] == [(a.shape, a.dtype.numpy) for a in types]


def test_ctc_refuses_a_second_derivative():
    (x,) = tensors([r(4, 2, 3)], grad=True)
    (slope,) = gradients([ctc(x).sum()], [x], [None], retain_graph=True, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (slope * slope).sum().backward()


def test_rms_norm():
    x, weight = r(2, 3, 4), r(3, 4)
    expected = x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 0.1) * weight
    np.testing.assert_allclose(F.rms_norm(t(x), [3, 4], t(weight), 0.1).numpy(), expected)


def test_margin_cross_entropy():
    cosines = p(1, 3)
    scores = 8 * np.array(
        [cosines[0, 0], np.cos(np.arccos(cosines[0, 1]) * 1.1 + 0.5) - 0.2, cosines[0, 2]]
    )
    found = F.margin_cross_entropy(t(cosines), t([1]), 1.1, 0.5, 0.2, 8.0)
    assert float(found) == pytest.approx(np.log(np.exp(scores).sum()) - scores[1])


def test_label_smoothing_leaves_out_ignored_samples():
    x = t(r(3, 4))
    found = F.cross_entropy(x, t([1, 3, 2]), ignore_index=3, label_smoothing=0.1)
    expected = F.cross_entropy(x[::2], t([1, 2]), label_smoothing=0.1)
    assert float(found) == pytest.approx(float(expected))


def test_in_place_forms_write_to_their_input():
    x, weight = t([-1.0, 2.0]), t([[3.0, 4.0], [6.0, 8.0]])
    assert F.silu(x, inplace=True) is x
    assert x.tolist() == pytest.approx(F.swish(t([-1.0, 2.0])).tolist())
    F.embedding_renorm_(t([1]), weight, 1.0)
    assert weight.flatten().tolist() == pytest.approx([3, 4, 0.6, 0.8])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.conv2d(x, sampan.ones([2, 2, 3, 3]), padding=1),
        lambda x: F.max_pool2d(x, 3, 1, 1),
        lambda x: F.avg_pool2d(x, 3, 1, 1),
        lambda x: F.batch_norm(x, sampan.zeros([2]), sampan.ones([2])),
        lambda x: F.layer_norm(x, 4),
        lambda x: F.group_norm(x, 2),
        lambda x: F.interpolate(F.interpolate(x, scale_factor=2), (4, 4), mode="bilinear"),
        lambda x: F.softmax(F.gelu(x), 0),
    ],
)
def test_an_empty_batch_passes_through(function):
    (x,) = tensors([np.zeros((0, 2, 4, 4), "f4")], grad=True)
    y = function(x)
    y.sum().backward()
    assert y.shape == x.grad.shape == x.shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.conv2d(x, t(r(4, 3, 3, 3))), r"conv2d: .*\[1, 2, 4, 4\].*\[4, 3, 3, 3\]"),
        (lambda x: F.conv2d(x, t(r(4, 2, 5, 5))), r"conv2d: a window of \[5, 5\]"),
        (lambda x: F.max_pool2d(x, 7, 1), r"max_pool2d: a window of \[7, 7\]"),
        (lambda x: F.avg_pool2d(x, 2, 0), r"avg_pool2d: stride .*\[0, 0\]"),
        (lambda x: F.one_hot(t([1, -3]), 4), "one_hot: ids must be from 0 to 3, .* -3 to 1"),
        (lambda x: F.interpolate(x, 3, mode="linear"), r"interpolate: .*'linear'.*\[1, 2, 4, 4\]"),
        (lambda x: ctc(t(r(3, 2, 3))), r"ctc_loss: input_lengths .* 0 to 3, but got \[4, 3\]"),
    ],
)
def test_errors_name_the_function_and_the_values(call, message):
    error = IndexError if message.startswith("one_hot") else ValueError
    with pytest.raises(error, match=f"^paddle.nn.functional.{message}"):
        call(t(r(1, 2, 4, 4)))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: F.prelu(x, t([0.25])), [0.25, 0.25, 1]),
        (lambda x: x.abs().sqrt(), [-0.25, 0, 0.25]),
    ],
)
def test_the_slope_at_zero_is_that_of_paddle(function, expected):
    x = t([-4.0, 0.0, 4.0], stop_gradient=False)
    function(x).sum().backward()
    assert x.grad.tolist() == expected


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_keeps_a_nan_within_its_window(mode):
    x = np.ones([1, 1, 16, 16], "float32")
    x[..., 0, 0] = np.nan
    y = F.interpolate(sampan.to_tensor(x), [8, 8], mode=mode, antialias=True).numpy()[0, 0]
    assert np.isnan(y[0, 0]) and np.isnan(y).sum() == (1 if mode == "bilinear" else 4)
