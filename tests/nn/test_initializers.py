import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.nn import init, initializer


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


# The deviations are those that Paddle gives for a weight of [200, 100, 3].
@pytest.mark.parametrize(
    ("fill", "mean", "std"),
    [
        (initializer.KaimingNormal(), 0, 0.0816),
        (initializer.KaimingNormal(mode="fan_out"), 0, 0.0577),
        (initializer.KaimingUniform(negative_slope=1, nonlinearity="leaky_relu"), 0, 0.0577),
        (initializer.XavierNormal(), 0, 0.0471),
        (initializer.XavierUniform(fan_in=1, fan_out=1, gain=2), 0, 2),
        (initializer.TruncatedNormal(std=2.0), 0, 1.079),
        (initializer.TruncatedNormal(std=0.02), 0, 0.02),
        (initializer.Normal(1, 3), 1, 3),
        (initializer.Uniform(1, 4), 2.5, 0.866),
        (init.kaiming_normal_, 0, 0.0816),
        (init.kaiming_uniform_, 0, 0.0816),
        (init.xavier_normal_, 0, 0.0471),
        (init.xavier_uniform_, 0, 0.0471),
        (init.normal_, 0, 1),
        (init.trunc_normal_, 0, 0.88),
        (init.uniform_, 0.5, 0.2887),
        (init.ones_, 1, 0),
        (init.zeros_, 0, 0),
    ],
)
def test_distributions(fill, mean, std):
    weight = paddle.create_parameter([200, 100, 3], "float32")
    fill(weight)
    assert weight.trainable and weight.is_leaf
    assert weight.numpy().mean() == pytest.approx(mean, abs=0.02 * std)
    assert weight.numpy().std() == pytest.approx(std, rel=0.02)


@pytest.mark.parametrize(
    ("make", "std"),
    [
        (lambda: nn.Conv2D(64, 128, 3, groups=4), 0.0589),
        (lambda: nn.Conv2DTranspose(64, 128, 3), 0.034),
        (lambda: nn.Linear(100, 300), 0.0707),
    ],
)
def test_layers_start_as_in_paddle(make, std):
    assert make().weight.numpy().std() == pytest.approx(std, rel=0.02)


def test_truncation_far_from_the_mean():
    x = paddle.zeros([1000])
    init.trunc_normal_(x, a=3, b=3.5)
    assert 3 <= x.min() < 3.01 and 3.4 < x.max() <= 3.5


@pytest.mark.parametrize("shape", [(3, 2, 4), (6, 3)])
def test_orthogonal(shape):
    x = paddle.zeros(shape)
    init.orthogonal_(x, 2)
    np.testing.assert_allclose(np.linalg.svd(x.flatten(1).numpy())[1], [2, 2, 2], 1e-5)


def test_identities():
    matrix, conv, x = paddle.ones([2, 3]), nn.Conv1D(2, 2, 3, padding=1), paddle.rand([1, 2, 4])
    init.eye_(matrix)
    init.dirac_(conv.weight)
    assert matrix.tolist() == np.eye(2, 3).tolist() and conv(x).tolist() == x.tolist()


def test_an_attribute_beats_the_global_initializer_which_beats_the_layers():
    initializer.set_global_initializer(initializer.Constant(2), initializer.Constant(3))
    try:
        conv = nn.Conv1D(1, 1, 1, bias_attr=initializer.Constant(4))
    finally:
        initializer.set_global_initializer(None)
    assert (conv.weight.item(), conv.bias.item()) == (2, 4)


def test_param_attr_reaches_the_parameter():
    decay = paddle.regularizer.L2Decay(0.1)
    attr = paddle.ParamAttr("mine", None, 0.5, decay, trainable=False, need_clip=False)
    layer = nn.Linear(2, 2, attr, decay)
    weight = layer.weight
    assert (weight.name, weight.optimize_attr["learning_rate"]) == ("mine", 0.5)
    assert weight.stop_gradient and not weight.need_clip
    assert weight.regularizer is layer.bias.regularizer is decay
    with pytest.raises(TypeError, match="int64"):
        paddle.create_parameter([2], "int64")


def test_lazy_parameters_wait():
    with paddle.LazyGuard():
        layer = nn.Linear(2, 2)
    assert not layer.weight._is_initialized()
    for parameter in layer.parameters():
        parameter.initialize()
    assert layer.weight._is_initialized() and layer(paddle.ones([2])).isfinite().all()
