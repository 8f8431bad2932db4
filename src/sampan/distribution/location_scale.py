"""Distributions on the real line that are a fixed shape, shifted and stretched."""

import math
from typing import Any

from sampan import tensor
from sampan.distribution.arguments import broadcast, common_shape, expect, floats, spread
from sampan.distribution.distribution import Distribution, Sizes, own_divergence
from sampan.distribution.transform import ExpTransform
from sampan.distribution.transformed_distribution import TransformedDistribution
from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor

_LOG_PI = math.log(math.pi)
_LOG_TWO_PI = math.log(2 * math.pi)
_EULER = 0.5772156649015329


def _open_uniform(shape: Sizes) -> Tensor:
    """Draw from (0, 1) in float64, so that no quantile is infinite."""
    return tensor.rand(shape, dtypes.float64).clip(min=2.0**-53)


def _squared(x: Tensor) -> Tensor:
    return x * x.conj() if x.dtype.is_complex else x * x


@own_divergence
class Normal(Distribution):
    """The normal distribution. A complex `loc` gives the circular complex one."""

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        given = isinstance(loc, Tensor) and isinstance(scale, Tensor)
        self.loc, self.scale = floats(loc, scale) if given else broadcast(loc, scale)
        self.name, self.dtype = name or "Normal", self.loc.dtype
        if self.dtype.is_complex:
            self.scale = self.scale.real()
        super().__init__(common_shape(self.loc, self.scale))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale * self.scale

    def sample(self, shape: Sizes = (), seed: int = 0) -> Tensor:
        """Draw outcomes. As in Paddle, they have a gradient."""
        noise = tensor.gaussian(self._extend_shape(shape), seed=seed, dtype=self.dtype)
        return self.loc + noise * self.scale

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.loc + tensor.randn(self._extend_shape(shape), self.dtype) * self.scale

    def entropy(self) -> Tensor:
        log_scale = spread(ops.log(self.scale), self.batch_shape)
        if self.dtype.is_complex:
            return 1 + _LOG_PI + 2 * log_scale
        return 0.5 + 0.5 * _LOG_TWO_PI + log_scale

    def log_prob(self, value: Tensor) -> Tensor:
        distance = _squared((self._value(value) - self.loc) / self.scale)
        if self.dtype.is_complex:
            return -distance - 2 * ops.log(self.scale) - _LOG_PI
        return -0.5 * distance - ops.log(self.scale) - 0.5 * _LOG_TWO_PI

    def kl_divergence(self, other: "Normal") -> Tensor:
        if self.dtype.is_complex != other.loc.dtype.is_complex:
            raise invalid(ValueError, "one distribution is complex and the other is real")
        ratio = _squared(self.scale / other.scale)
        total = ratio + _squared((self.loc - other.loc) / other.scale) - 1 - ops.log(ratio)
        return total if self.dtype.is_complex else 0.5 * total


@own_divergence
class LogNormal(TransformedDistribution):
    """The distribution of `exp(x)` for a normal `x`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        base = Normal(loc, scale)
        self.loc, self.scale = base.loc, base.scale
        super().__init__(base, [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        return ops.exp(self.loc + self._base.variance / 2)

    @property
    def variance(self) -> Tensor:
        return self._base.variance.expm1() * ops.exp(2 * self.loc + self._base.variance)

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    def kl_divergence(self, other: "LogNormal") -> Tensor:
        self._expect_kind(other, LogNormal)
        return self._base.kl_divergence(other._base)


@own_divergence
class Uniform(Distribution):
    """An even density between `low` and `high`, and none at the bounds themselves."""

    def __init__(self, low: Any, high: Any, name: str | None = None) -> None:
        self.low, self.high = floats(low, high)
        self.name, self.dtype = name or "Uniform", self.low.dtype
        super().__init__(common_shape(self.low, self.high))

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return _squared(self.high - self.low) / 12

    def sample(self, shape: Sizes = (), seed: int = 0) -> Tensor:
        """Draw outcomes. As in Paddle, they have a gradient."""
        share = tensor.uniform(self._extend_shape(shape), self.dtype, 0.0, 1.0, seed)
        return self.low + share * (self.high - self.low)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.sample(shape)

    def _inside(self, value: Tensor) -> Tensor:
        value = self._value(value)
        return ops.cast((self.low < value) & (value < self.high), self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return ops.log(self._inside(value)) - self.entropy()

    def prob(self, value: Tensor) -> Tensor:
        return self._inside(value) / (self.high - self.low)

    def entropy(self) -> Tensor:
        return ops.log(self.high - self.low)

    def kl_divergence(self, other: "Uniform") -> Tensor:
        self._expect_kind(other, Uniform)
        covered = (other.low <= self.low) & (self.high <= other.high)
        return ops.where(covered, other.entropy() - self.entropy(), math.inf)


class _LocationScale(Distribution):
    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        self.dtype = self.loc.dtype
        Distribution.__init__(self, self.loc.dims)

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return ops.sqrt(self.variance)

    def _standard(self, value: Tensor) -> Tensor:
        return (self._value(value) - self.loc) / self.scale

    def _placed(self, standard: Tensor) -> Tensor:
        return self.loc + self.scale * ops.cast(standard, self.dtype)


@own_divergence
class Cauchy(_LocationScale):
    """The Cauchy distribution, whose tails are too heavy for a mean."""

    def __init__(self, loc: Any, scale: Any, name: str | None = None) -> None:
        super().__init__(loc, scale)
        self.name = name or "Cauchy"

    @property
    def mean(self) -> Tensor:
        raise ValueError("a Cauchy distribution has no mean")

    @property
    def variance(self) -> Tensor:
        raise ValueError("a Cauchy distribution has no variance")

    def sample(self, shape: Sizes = (), name: str | None = None) -> Tensor:
        return self.rsample(shape).detach()

    def rsample(self, shape: Sizes = (), name: str | None = None) -> Tensor:
        return self._placed(tensor.tan((_open_uniform(self._extend_shape(shape)) - 0.5) * math.pi))

    def log_prob(self, value: Tensor) -> Tensor:
        return -_squared(self._standard(value)).log1p() - ops.log(self.scale) - _LOG_PI

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome up to `value`."""
        return self._standard(value).atan() / math.pi + 0.5

    def entropy(self) -> Tensor:
        return ops.log(self.scale * (4 * math.pi))

    def kl_divergence(self, other: "Cauchy") -> Tensor:
        self._expect_kind(other, Cauchy)
        apart = _squared(self.scale + other.scale) + _squared(self.loc - other.loc)
        return ops.log(apart / (4 * self.scale * other.scale))


def _laplace_quantile(share: Tensor) -> Tensor:
    return -ops.sign(share - 0.5) * (-2 * abs(share - 0.5)).log1p()


@own_divergence
class Laplace(_LocationScale):
    """The density `exp(-|x - loc| / scale) / (2 * scale)`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * _squared(self.scale)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._placed(_laplace_quantile(_open_uniform(self._extend_shape(shape))))

    def log_prob(self, value: Tensor) -> Tensor:
        return -abs(self._standard(value)) - ops.log(2 * self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome up to `value`."""
        standard = self._standard(value)
        return 0.5 - 0.5 * ops.sign(standard) * (-abs(standard)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """Return the inverse of `cdf`."""
        return self._placed(_laplace_quantile(self._value(value)))

    def entropy(self) -> Tensor:
        return 1 + ops.log(2 * self.scale)

    def kl_divergence(self, other: "Laplace") -> Tensor:
        self._expect_kind(other, Laplace)
        apart, ratio = abs(self.loc - other.loc), self.scale / other.scale
        return ratio * ops.exp(-apart / self.scale) + apart / other.scale - ops.log(ratio) - 1


class Gumbel(_LocationScale, TransformedDistribution):
    """The distribution of the largest of many draws."""

    transforms = ()

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * _EULER

    @property
    def variance(self) -> Tensor:
        return _squared(self.scale) * (math.pi**2 / 6)

    def sample(self, shape: Sizes = ()) -> Tensor:
        return self.rsample(shape).detach()

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._placed(-ops.log(-ops.log(_open_uniform(self._extend_shape(shape)))))

    def log_prob(self, value: Tensor) -> Tensor:
        standard = self._standard(value)
        return -standard - ops.exp(-standard) - ops.log(self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome up to `value`."""
        return ops.exp(-ops.exp(-self._standard(value)))

    def entropy(self) -> Tensor:
        return ops.log(self.scale) + (1 + _EULER)


class StudentT(_LocationScale):
    """Student's t distribution with `df` degrees of freedom."""

    def __init__(self, df: Any, loc: Any, scale: Any, name: str | None = None) -> None:
        self.df, loc, scale = broadcast(df, loc, scale)
        expect((self.df > 0) & (scale > 0), "df and scale must be positive")
        super().__init__(loc, scale)
        self.name = name or "StudentT"

    @property
    def mean(self) -> Tensor:
        return ops.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = _squared(self.scale) * self.df / ops.where(self.df > 2, self.df - 2, 1)
        return ops.where(self.df > 1, ops.where(self.df > 2, finite, math.inf), math.nan)

    def sample(self, shape: Sizes = ()) -> Tensor:
        half = spread(ops.cast(self.df / 2, dtypes.float64), self._extend_shape(shape))
        noise = tensor.randn(half.dims, half.dtype)
        return self._placed(noise * ops.sqrt(half / tensor.standard_gamma(half))).detach()

    def _log_width(self) -> Tensor:
        gammas = (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()
        return ops.log(self.scale) + 0.5 * ops.log(self.df * math.pi) + gammas

    def log_prob(self, value: Tensor) -> Tensor:
        tail = (_squared(self._standard(value)) / self.df).log1p()
        return -(self.df + 1) / 2 * tail - self._log_width()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return self._log_width() + half * (half.digamma() - (self.df / 2).digamma())
