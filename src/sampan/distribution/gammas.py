"""The gamma distribution, its special cases, and the shares of a sum of its draws."""

from collections.abc import Sequence
from typing import Any

from sampan import tensor
from sampan.distribution.arguments import (
    broadcast,
    common_shape,
    expect,
    floats,
    spread,
    times_log,
)
from sampan.distribution.distribution import ExponentialFamily, Sizes, own_divergence
from sampan.nn.functional import softmax
from sampan.runtime import dtypes, ops
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor


def _smallest(dtype: dtypes.DType) -> float:
    return 2.0**-1022 if dtype is dtypes.float64 else 2.0**-126


@own_divergence
class Exponential(ExponentialFamily):
    """The density `rate * exp(-rate * x)`."""

    _mean_carrier_measure = 0

    def __init__(self, rate: Any) -> None:
        (self.rate,) = floats(rate)
        self.dtype = self.rate.dtype
        super().__init__(self.rate.dims)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return 1 / (self.rate * self.rate)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.icdf(tensor.rand(self._extend_shape(shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        return ops.log(self.rate) - self.rate * self._value(value)

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome up to `value`."""
        return -(-self.rate * self._value(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        """Return the inverse of `cdf`."""
        return -(-self._value(value)).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - ops.log(self.rate)

    def kl_divergence(self, other: "Exponential") -> Tensor:
        self._expect_kind(other, Exponential)
        ratio = other.rate / self.rate
        return ratio - ops.log(ratio) - 1

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        return (-self.rate,)

    def _log_normalizer(self, *parameters: Tensor) -> Tensor:
        return -ops.log(-parameters[0])


@own_divergence
class Gamma(ExponentialFamily):
    """A density in proportion to `x ** (concentration - 1) * exp(-rate * x)`."""

    def __init__(self, concentration: Any, rate: Any) -> None:
        self.concentration, self.rate = floats(concentration, rate)
        self.dtype = self.rate.dtype
        super().__init__(common_shape(self.concentration, self.rate))

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Sizes = ()) -> Tensor:
        """Draw outcomes. As in Paddle, their gradient reaches `rate` alone."""
        standard = tensor.standard_gamma(spread(self.concentration, self._extend_shape(shape)))
        return (standard / self.rate).clip(min=_smallest(self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        value, shape = self._value(value), self.concentration
        scale = shape * ops.log(self.rate) - shape.lgamma()
        return scale + times_log(shape - 1, value) - self.rate * value

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape - ops.log(self.rate) + shape.lgamma() + (1 - shape) * shape.digamma()

    def kl_divergence(self, other: "Gamma") -> Tensor:
        self._expect_kind(other, Gamma)
        own, theirs, ratio = self.concentration, other.concentration, other.rate / self.rate
        shapes = (own - theirs) * own.digamma() + theirs.lgamma() - own.lgamma()
        return shapes - theirs * ops.log(ratio) + own * (ratio - 1)


class Chi2(Gamma):
    """The distribution of the sum of `df` squared normal draws."""

    def __init__(self, df: Any) -> None:
        (self.df,) = floats(df)
        expect(self.df > 0, "df must be positive")
        super().__init__(self.df / 2, ops.full(self.df.dims, 0.5, self.df.dtype))


def _log_beta(concentration: Tensor) -> Tensor:
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


@own_divergence
class Dirichlet(ExponentialFamily):
    """Shares along the last axis that sum to 1."""

    def __init__(self, concentration: Any) -> None:
        (self.concentration,) = floats(concentration)
        self.dtype, dims = self.concentration.dtype, self.concentration.dims
        if not dims:
            raise invalid(ValueError, "concentration must have at least one axis")
        super().__init__(dims[:-1], dims[-1:])

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def sample(self, shape: Sizes = ()) -> Tensor:
        with no_grad():
            alpha = spread(ops.cast(self.concentration, dtypes.float64), self._extend_shape(shape))
            # In logarithms, since the gamma draws of a small concentration underflow to 0 / 0.
            boost = (-tensor.rand(alpha.dims, alpha.dtype)).log1p() / alpha
            shares = softmax(ops.log(tensor.standard_gamma(alpha + 1)) + boost, -1)
            below_one = 1 - (2.0**-53 if self.dtype is dtypes.float64 else 2.0**-24)
            return ops.cast(shares.clip(_smallest(self.dtype), below_one), self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        powers = times_log(self.concentration - 1, self._value(value))
        return powers.sum(-1) - _log_beta(self.concentration)

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def entropy(self) -> Tensor:
        return _log_beta(self.concentration) - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def kl_divergence(self, other: "Dirichlet") -> Tensor:
        self._expect_kind(other, Dirichlet)
        own, theirs = self.concentration, other.concentration
        return _log_beta(theirs) - _log_beta(own) + ((own - theirs) * self._mean_log()).sum(-1)


@own_divergence
class Beta(ExponentialFamily):
    """A density on (0, 1) in proportion to `x ** (alpha - 1) * (1 - x) ** (beta - 1)`."""

    def __init__(self, alpha: Any, beta: Any) -> None:
        self.alpha, self.beta = broadcast(alpha, beta)
        self.dtype = self.alpha.dtype
        self._dirichlet = Dirichlet(ops.stack([self.alpha, self.beta], -1))
        super().__init__(self.alpha.dims)

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        total = self.alpha + self.beta
        return self.alpha * self.beta / (total * total * (total + 1))

    def sample(self, shape: Sizes = ()) -> Tensor:
        return ops.copy(self._dirichlet.sample(shape)[..., 0])

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._value(value)
        return self._dirichlet.log_prob(ops.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def kl_divergence(self, other: "Beta") -> Tensor:
        self._expect_kind(other, Beta)
        return self._dirichlet.kl_divergence(other._dirichlet)
