"""Random tensors have the right distribution, and seeds make them repeat."""

import numpy as np
import pytest

import sampan as paddle

N = 20_000


def filled(value, dtype="float32"):
    return paddle.full([N], value, dtype)


# Each draw with its dtype, mean and standard deviation.
DRAWS = {
    "rand": (lambda: paddle.rand(N), "float32", 0.5, 12**-0.5),
    "rand_like": (lambda: paddle.rand_like(filled(0, "float16")), "float16", 0.5, 12**-0.5),
    "uniform": (lambda: paddle.uniform([N], "float64", -1, 3), "float64", 1, 4 * 12**-0.5),
    "uniform_": (lambda: filled(9).uniform_(2, 3), "float32", 2.5, 12**-0.5),
    "randn": (lambda: paddle.randn(2, N // 2), "float32", 0, 1),
    "randn_like": (lambda: paddle.randn_like(filled(0), "float64"), "float64", 0, 1),
    "standard_normal": (
        lambda: paddle.standard_normal([N], "complex64").real(),
        "float32",
        0,
        0.5**0.5,
    ),
    "gaussian": (lambda: paddle.tensor.gaussian([N], 1.0, 2.0), "float32", 1, 2),
    "normal": (lambda: paddle.normal(filled(3, "float64"), 2.0), "float64", 3, 2),
    "normal_": (lambda: filled(9).normal_(1, 2), "float32", 1, 2),
    "log_normal": (lambda: paddle.log_normal(1, 2, [N]).log(), "float32", 1, 2),
    "log_normal_": (lambda: filled(0).log_normal_().log(), "float32", 1, 2),
    "randint": (lambda: paddle.randint(1, 4, [N]), "int64", 2, (2 / 3) ** 0.5),
    "randint_like": (lambda: paddle.randint_like(filled(0), 2), "float32", 0.5, 0.5),
    "random_": (lambda: filled(0, "uint8").random_() / 255, "float32", 0.5, 12**-0.5),
    "bernoulli": (lambda: paddle.bernoulli(filled(0.2)), "float32", 0.2, 0.4),
    "bernoulli_": (lambda: filled(0).bernoulli_(0.8), "float32", 0.8, 0.4),
    "binomial": (lambda: paddle.binomial(filled(16), filled(0.5)), "int64", 8, 2),
    "poisson": (lambda: paddle.poisson(filled(4)), "float32", 4, 2),
    "standard_gamma": (lambda: paddle.standard_gamma(filled(4)), "float32", 4, 2),
    "exponential_": (lambda: filled(0).exponential_(2), "float32", 0.5, 0.5),
    "geometric_": (lambda: filled(0).geometric_(0.5).ceil(), "float32", 2, 2**0.5),
    "cauchy_": (lambda: ((filled(0).cauchy_(1, 2) - 1) / 2).atan(), "float32", 0, np.pi / 12**0.5),
    "multinomial": (
        lambda: paddle.multinomial(paddle.to_tensor([4.0, 1, 0]), N, True),
        "int64",
        0.2,
        0.4,
    ),
    "multinomial rows": (
        lambda: paddle.multinomial(paddle.to_tensor([[4.0, 1, 0]] * N)),
        "int64",
        0.2,
        0.4,
    ),
    "top_p_sampling": (
        lambda: paddle.tensor.top_p_sampling(
            paddle.to_tensor([[0.72, 0.18, 0.1]] * N), filled(0.8)
        )[1],
        "int64",
        0.2,
        0.4,
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    draw, dtype, mean, deviation = DRAWS[name]
    paddle.seed(1)
    values = draw().numpy()
    assert values.dtype == dtype
    wide = values.astype("float64")
    np.testing.assert_allclose([wide.mean(), wide.std()], [mean, deviation], atol=0.05 * deviation)
    assert not np.array_equal(draw().numpy(), values)
    paddle.seed(1)
    assert np.array_equal(draw().numpy(), values)


def test_orders_repeat_nothing():
    assert sorted(paddle.randperm(50).tolist()) == list(range(50)) != paddle.randperm(50).tolist()
    assert sorted(paddle.multinomial(paddle.to_tensor([1.0, 0, 2, 3]), 3).tolist()) == [0, 2, 3]


def test_state_can_be_saved_and_a_local_seed_leaves_it_alone():
    assert paddle.seed(7).initial_seed() == 7
    state, first = paddle.get_rng_state(), paddle.rand([3]).tolist()
    paddle.set_rng_state(state)
    assert paddle.uniform([3], seed=5).tolist() == paddle.uniform([3], seed=5).tolist()
    assert paddle.rand([3]).tolist() == first
    paddle.set_cuda_rng_state(paddle.get_cuda_rng_state())


@pytest.mark.parametrize(
    "call",
    [
        lambda: paddle.randint(3, 3),
        lambda: paddle.normal(),
        lambda: paddle.multinomial(paddle.to_tensor([1.0, 0]), 2),
        lambda: paddle.multinomial(paddle.to_tensor([1.0, -1])),
        lambda: paddle.set_rng_state([paddle.ones([3])]),
        lambda: paddle.set_cuda_rng_state(paddle.get_rng_state()),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError):
        call()
