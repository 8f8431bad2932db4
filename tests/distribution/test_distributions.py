"""What recorded results cannot show: draws, gradients that Paddle drops, and subclasses."""

import numpy as np
import pytest

import sampan as paddle
from sampan import distribution as D

T = paddle.to_tensor
MAKERS = {
    "Normal": lambda: D.Normal(1.0, 2.0),
    "LogNormal": lambda: D.LogNormal(0.2, 0.4),
    "Uniform": lambda: D.Uniform(-1.0, 2.0),
    "Laplace": lambda: D.Laplace(1.0, 2.0),
    "Gumbel": lambda: D.Gumbel(1.0, 2.0),
    "StudentT": lambda: D.StudentT(9.0, 1.0, 2.0),
    "Exponential": lambda: D.Exponential(2.0),
    "Gamma": lambda: D.Gamma(2.0, 3.0),
    "Chi2": lambda: D.Chi2(3.0),
    "Beta": lambda: D.Beta(2.0, 3.0),
    "Dirichlet": lambda: D.Dirichlet([1.0, 2.0, 3.0]),
    "Bernoulli": lambda: D.Bernoulli(0.3),
    "ContinuousBernoulli": lambda: D.ContinuousBernoulli([0.1, 0.5]),
    "Binomial": lambda: D.Binomial(7, 0.3),
    "Geometric": lambda: D.Geometric(0.3),
    "Multinomial": lambda: D.Multinomial(4, [[1.0, 3.0], [2.0, 1.0]]),
    "Poisson": lambda: D.Poisson(3.0),
    "MultivariateNormal": lambda: D.MultivariateNormal([0.0, 1.0], [[2.0, 0.9], [0.9, 1.0]]),
}


@pytest.mark.parametrize("name", MAKERS)
def test_draws_have_the_moments_and_the_entropy(name):
    paddle.seed(0)
    made = MAKERS[name]()
    drawn = made.sample([20000])
    np.testing.assert_allclose(drawn.mean(0), made.mean, 0.03, 0.04)
    np.testing.assert_allclose(drawn.var(0), made.variance, 0.08)
    np.testing.assert_allclose(-made.log_prob(drawn).mean(0), made.entropy(), 0.03, 0.03)


def test_cauchy_draws_have_the_quartiles():
    paddle.seed(0)
    found = np.quantile(D.Cauchy(1.0, 2.0).sample([20000]).numpy(), [0.25, 0.75])
    np.testing.assert_allclose(found, [-1, 3], atol=0.15)


def test_categorical_draws_follow_the_softmax():
    paddle.seed(0)
    made = D.Categorical(T([[0.0, np.log(3), -np.inf], [0.0, -np.inf, 0.0]], "float32"))
    np.testing.assert_allclose(made.sample([9000]).numpy().mean(0), [0.75, 1], atol=0.04)
    assert made.entropy()[1].item() == pytest.approx(np.log(2))


@pytest.mark.parametrize("method", ["onion", "cvine"])
def test_lkj_draws_are_correlations_of_the_known_variance(method):
    paddle.seed(0)
    factors = D.LKJCholesky(4, 1.5, method).sample([5000])
    matrices = (factors @ factors.mT).numpy()
    np.testing.assert_allclose(matrices.mean(0), np.eye(4), atol=0.03)
    np.testing.assert_allclose(matrices.var(0), (1 - np.eye(4)) / 6, atol=0.012)


def test_a_tiny_concentration_gives_shares():
    np.testing.assert_allclose(D.Dirichlet([1e-5] * 3).sample([50]).sum(-1), 1, 1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: D.StudentT(3.5, 0.0, x).variance,
        lambda x: D.Geometric(x).variance,
        lambda x: D.Binomial(5, x).entropy(),
        lambda x: D.Multinomial(3, paddle.stack([x, x * x])).entropy(),
        lambda x: D.ExponentialFamily.entropy(D.Exponential(x)),
    ],
)
def test_gradients_agree_with_finite_differences(function):
    x = T(0.3, "float64", stop_gradient=False)
    expected = (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
    assert paddle.grad(function(x), x)[0].item() == pytest.approx(expected.item(), 1e-5)


def test_an_exponential_family_gets_entropy_and_divergence():
    class Waiting(D.ExponentialFamily):
        _mean_carrier_measure = 0
        _natural_parameters = property(lambda self: (-self.rate,))

        def __init__(self, rate):
            super().__init__(rate.shape)
            self.rate = rate

        def _log_normalizer(self, x):
            return -(-x).log()

    p, q = T([1.0, 2.0]), T([3.0, 0.5])
    np.testing.assert_allclose(Waiting(p).entropy(), D.Exponential(p).entropy(), 1e-6)
    expected = D.kl_divergence(D.Exponential(p), D.Exponential(q))
    np.testing.assert_allclose(D.kl_divergence(Waiting(p), Waiting(q)), expected, 1e-6)


def test_the_nearest_registered_divergence_wins():
    class Mine(D.Normal):
        pass

    D.register_kl(Mine, Mine)(lambda p, q: "both")
    D.register_kl(Mine, D.Normal)(lambda p, q: "first")
    mine, plain = Mine(0.0, 1.0), D.Normal(0.0, 1.0)
    assert [D.kl_divergence(mine, q) for q in (mine, plain)] == ["both", "first"]
    assert D.kl_divergence(plain, mine) == 0


def test_a_constant_slope_counts_for_each_element_of_an_event():
    base = D.Independent(D.Normal(paddle.zeros([3]), paddle.ones([3])), 1)
    made, x = D.AffineTransform(T(1.0), T(2.0))(base), T([0.0, 1.0, 4.0])
    assert made.log_prob(x).item() == pytest.approx(D.Normal(1.0, 2.0).log_prob(x).sum().item())


@pytest.mark.parametrize("full_graph", [True, False])
def test_compiled_draws_and_gradients_are_eager_codes(full_graph):
    def loss(loc):
        policy = D.Normal(loc, loc.exp())
        return policy.log_prob(policy.rsample([2]) * 2) + D.kl_divergence(policy, D.Normal(0, 1))

    static, found = paddle.jit.to_static(loss, full_graph=full_graph), []
    for function in (loss, static):
        paddle.seed(1)
        loc = T([0.5, -1.0], stop_gradient=False)
        found.append(paddle.grad(function(loc).sum(), loc)[0])
    np.testing.assert_allclose(*found, 1e-5)
    assert len(paddle.jit.report(static).graphs) == 1
