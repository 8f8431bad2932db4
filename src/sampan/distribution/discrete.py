"""Distributions of choices and counts."""
# Several have a parameter `probs`, which hides the method of that name.
# mypy: disable-error-code="assignment"

import math
from typing import Any

from sampan import tensor
from sampan.distribution.arguments import (
    broadcast,
    expect,
    floats,
    inside_unit,
    spread,
    times_log,
)
from sampan.distribution.distribution import (
    Distribution,
    ExponentialFamily,
    Sizes,
    own_divergence,
)
from sampan.nn.functional import log_softmax, softmax
from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor


def _coin_cost(p: Tensor, q: Tensor) -> Tensor:
    """Return the cross entropy of two coins."""
    return -times_log(p, q) - times_log(1 - p, 1 - q)


def _counts(top: Tensor, rank: int) -> Tensor:
    """Return 0 to the largest of `top` in float64, along an axis before `rank` others."""
    counts = ops.iota(ops.as_int(ops.cast(top.max(), dtypes.int64)) + 1)
    return ops.reshape(ops.cast(counts, dtypes.float64), (-1, *[1] * rank))


def _log_binomial(count: Tensor, chance: Tensor, value: Tensor) -> Tensor:
    count, chance, value = [ops.cast(x, dtypes.float64) for x in (count, chance, value)]
    ways = (count + 1).lgamma() - (value + 1).lgamma() - (count - value + 1).lgamma()
    return ways + times_log(value, chance) + times_log(count - value, 1 - chance)


def _binomial_entropy(count: Tensor, chance: Tensor) -> Tensor:
    return _binomial_cost(count, chance, count, chance)


def _binomial_cost(count: Tensor, chance: Tensor, other_count: Tensor, other: Tensor) -> Tensor:
    """Return the cross entropy of two binomial distributions, in float64."""
    values = _counts(count, max(chance.ndim, other.ndim))
    possible = values <= count
    values = ops.where(possible, values, 0)
    masses = ops.exp(_log_binomial(count, inside_unit(chance), values)) * possible
    return -(masses * _log_binomial(other_count, inside_unit(other), values)).sum(0)


@own_divergence
class Bernoulli(ExponentialFamily):
    """1 with the probability `probs`, and otherwise 0."""

    probs: Tensor

    def __init__(self, probs: Any, name: str | None = None) -> None:
        self.probs = inside_unit(floats(probs)[0])
        self.logits = self._probs_to_logits(self.probs, is_binary=True)
        self.name, self.dtype = name or "Bernoulli", self.probs.dtype
        super().__init__(self.probs.dims)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Sizes = ()) -> Tensor:
        return tensor.bernoulli(spread(self.probs, self._extend_shape(shape)))

    def rsample(self, shape: Sizes = (), temperature: float = 1.0) -> Tensor:
        """Draw logits whose sigmoid is a relaxed outcome, the nearer to 0 or 1 the colder."""
        share = inside_unit(tensor.rand(self._extend_shape(shape), self.dtype))
        return (self.logits + self._probs_to_logits(share, is_binary=True)) / temperature

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome up to `value`."""
        value = self._value(value)
        return ops.where(value < 0, 0, ops.where(value < 1, 1 - self.probs, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -_coin_cost(self._value(value), self.probs)

    def entropy(self) -> Tensor:
        return _coin_cost(self.probs, self.probs)

    def kl_divergence(self, other: "Bernoulli") -> Tensor:
        self._expect_kind(other, Bernoulli)
        return _coin_cost(self.probs, other.probs) - self.entropy()


@own_divergence
class Binomial(Distribution):
    """The number of successes in `total_count` trials."""

    probs: Tensor

    def __init__(self, total_count: Any, probs: Any) -> None:
        self.total_count, self.probs = broadcast(total_count, probs)
        self.dtype = self.probs.dtype
        super().__init__(self.probs.dims)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sizes = ()) -> Tensor:
        counts = spread(self.total_count, self._extend_shape(shape))
        return ops.cast(tensor.binomial(counts, self.probs), self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        exact = _log_binomial(self.total_count, inside_unit(self.probs), self._value(value))
        return ops.cast(exact, self.dtype)

    def entropy(self) -> Tensor:
        return ops.cast(_binomial_entropy(self.total_count, self.probs), self.dtype)

    def kl_divergence(self, other: "Binomial") -> Tensor:
        self._expect_kind(other, Binomial)
        cost = _binomial_cost(self.total_count, self.probs, other.total_count, other.probs)
        return ops.cast(cost - _binomial_entropy(self.total_count, self.probs), self.dtype)


@own_divergence
class Categorical(Distribution):
    """A position along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take the softmax of `logits`, while
    `probs` and `log_prob` divide them by their sum.
    """

    def __init__(self, logits: Any, name: str | None = None) -> None:
        (self.logits,) = floats(logits)
        if not self.logits.ndim:
            raise invalid(ValueError, "logits must have at least one axis")
        self.name, self.dtype = name or "Categorical", self.logits.dtype
        self._prob = self.logits / self.logits.sum(-1, keepdim=True)
        super().__init__(self.logits.dims[:-1])

    def sample(self, shape: Sizes = ()) -> Tensor:
        with no_grad():
            rows = ops.reshape(softmax(self.logits, -1), (-1, self.logits.dims[-1]))
            drawn = tensor.multinomial(rows, math.prod(ops.as_ints(shape)), True)
            return ops.reshape(drawn.T, self._extend_shape(shape))

    def _expected(self, values: Tensor) -> Tensor:
        masses = softmax(self.logits, -1)
        # A class that is masked with -inf adds nothing.
        return (masses * ops.where(masses > 0, values, 0)).sum(-1)

    def entropy(self) -> Tensor:
        return -self._expected(log_softmax(self.logits, -1))

    def kl_divergence(self, other: "Categorical") -> Tensor:
        """Return KL(self || other), with a last axis of size 1."""
        self._expect_kind(other, Categorical)
        gaps = log_softmax(self.logits, -1) - log_softmax(other.logits, -1)
        return ops.expand_dims(self._expected(gaps), -1)

    def probs(self, value: Tensor) -> Tensor:
        """Pick along the last axis. A vector of positions is looked up in every distribution."""
        value, table = ops.as_tensor(value), self._prob
        if table.ndim == 1 or value.ndim <= 1:
            return ops.gather(table, [value], -1)
        if value.ndim != table.ndim:
            shapes = f"{show_shape(value.dims)} do not fit logits of {show_shape(table.dims)}"
            raise invalid(ValueError, f"positions of shape {shapes}")
        return tensor.take_along_axis(table, value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return ops.log(self.probs(value))


@own_divergence
class Geometric(Distribution):
    """The number of failures before the first success."""

    probs: Tensor

    def __init__(self, probs: Any) -> None:
        (self.probs,) = floats(probs)
        expect((self.probs > 0) & (self.probs <= 1), "probs must be in (0, 1]")
        self.dtype = self.probs.dtype
        super().__init__(self.probs.dims)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return ops.sqrt(self.variance)

    def pmf(self, k: Any) -> Tensor:
        """Return the probability of `k` failures."""
        return (1 - self.probs) ** self._value(k) * self.probs

    def log_pmf(self, k: Any) -> Tensor:
        """Return the logarithm of `pmf`."""
        return times_log(self._value(k), 1 - self.probs) + ops.log(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.log_pmf(value)

    def cdf(self, k: Any) -> Tensor:
        """Return the probability of at most `k` failures."""
        return 1 - (1 - self.probs) ** (self._value(k) + 1)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        share = tensor.rand(self._extend_shape(shape), self.dtype)
        return ops.floor((-share).log1p() / (-self.probs).log1p())

    def entropy(self) -> Tensor:
        return _coin_cost(self.probs, self.probs) / self.probs

    def kl_divergence(self, other: "Geometric") -> Tensor:
        """As in Paddle, return the divergence of one trial: `probs` times that of the counts."""
        self._expect_kind(other, Geometric)
        return _coin_cost(self.probs, other.probs) - _coin_cost(self.probs, self.probs)


class Multinomial(Distribution):
    """How often each position of the last axis comes up in `total_count` draws."""

    probs: Tensor

    def __init__(self, total_count: int, probs: Any) -> None:
        (weights,) = floats(probs)
        if not isinstance(total_count, int) or total_count < 1:
            raise invalid(ValueError, f"total_count must be a positive int, not {total_count!r}")
        if not weights.ndim:
            raise invalid(ValueError, "probs must have at least one axis")
        self.total_count, self.probs = total_count, weights / weights.sum(-1, keepdim=True)
        self.dtype = weights.dtype
        super().__init__(weights.dims[:-1], weights.dims[-1:])

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Sizes = ()) -> Tensor:
        with no_grad():
            sizes = self._extend_shape(shape)
            rows = ops.reshape(spread(self.probs, sizes), (-1, sizes[-1]))
            drawn = tensor.multinomial(rows, self.total_count, True)
            places, one = ops.along_axis(drawn, 1), ops.scalar(1, self.dtype)
            return ops.reshape(ops.scatter(ops.zeros_like(rows), places, one, 0, "add"), sizes)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._value(value)
        ways = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + times_log(value, self.probs).sum(-1)

    def entropy(self) -> Tensor:
        count = ops.scalar(self.total_count, dtypes.float64)
        values, chances = _counts(count, self.probs.ndim), ops.cast(self.probs, dtypes.float64)
        masses = ops.exp(_log_binomial(count, chances, values))
        repeats = (masses * (values + 1).lgamma()).sum([0, -1])
        draws = -count * times_log(chances, chances).sum(-1)
        return ops.cast(draws - (count + 1).lgamma() + repeats, self.dtype)


def _log_poisson(rate: Tensor, value: Tensor) -> Tensor:
    rate, value = ops.cast(rate, dtypes.float64), ops.cast(value, dtypes.float64)
    return times_log(value, rate) - rate - (value + 1).lgamma()


@own_divergence
class Poisson(Distribution):
    """The number of events that come independently, `rate` of them on average."""

    def __init__(self, rate: Any) -> None:
        # Paddle makes a batch of one from a number.
        (self.rate,) = floats([rate] if isinstance(rate, (int, float)) else rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.dims)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: Sizes = ()) -> Tensor:
        return tensor.poisson(spread(self.rate, self._extend_shape(shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return ops.cast(_log_poisson(self.rate, self._value(value)), self.dtype)

    def entropy(self) -> Tensor:
        # Counts beyond 12 deviations from the rate have no mass that float64 could add.
        rate, reach = self.rate.detach(), ops.sqrt(self.rate.detach()) * 12 + 12
        first = ops.cast(ops.floor(rate - reach).clip(min=0), dtypes.float64)
        values = _counts(2 * reach, rate.ndim) + first
        logs = _log_poisson(ops.where(rate == 0, 1, self.rate), values)
        return ops.cast(ops.where(rate == 0, 0, -(ops.exp(logs) * logs).sum(0)), self.dtype)

    def kl_divergence(self, other: "Poisson") -> Tensor:
        self._expect_kind(other, Poisson)
        own, theirs = self.rate, other.rate
        return times_log(own, own) - times_log(own, theirs) + theirs - own
