"""The continuous Bernoulli distribution, whose formulas are 0 / 0 at `probs` = 0.5."""

from collections.abc import Sequence
from typing import Any

from sampan import tensor
from sampan.distribution.arguments import floats, inside_unit
from sampan.distribution.distribution import Distribution, Sizes, own_divergence
from sampan.runtime import dtypes, ops
from sampan.runtime.tensor import Tensor


@own_divergence
class ContinuousBernoulli(Distribution):
    """A density on [0, 1] in proportion to `probs ** x * (1 - probs) ** (1 - x)`.

    Between `lims`, series about 0.5 take the place of the formulas.
    """

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Any, lims: Sequence[float] = (0.499, 0.501)) -> None:
        # Paddle makes a batch of one from a number.
        self.probs = inside_unit(floats([probs] if isinstance(probs, (int, float)) else probs)[0])
        self.dtype = self.probs.dtype
        self.lims = ops.as_tensor(lims, self.dtype)
        super().__init__(self.probs.dims)

    def _logits(self) -> Tensor:
        # In float64, since the formulas cancel badly well outside `lims` too.
        return self._probs_to_logits(ops.cast(self.probs, dtypes.float64), is_binary=True)

    def _either(self, formula: Any, series: Any) -> Tensor:
        """Apply one of two functions to the logits."""
        logits, near = self._logits(), (self.probs > self.lims[0]) & (self.probs <= self.lims[1])
        exact = formula(ops.where(near, 1, logits))
        return ops.cast(ops.where(near, series(logits), exact), self.dtype)

    def _log_area(self) -> Tensor:
        """Return the logarithm of the integral of `exp(logits * x)`."""
        return self._either(
            lambda t: ops.log(t.expm1() / t), lambda t: t / 2 + t**2 / 24 - t**4 / 2880
        )

    @property
    def mean(self) -> Tensor:
        return self._either(
            lambda t: -1 / (-t).expm1() - 1 / t, lambda t: 0.5 + t / 12 - t**3 / 720
        )

    @property
    def variance(self) -> Tensor:
        return self._either(
            lambda t: 1 / t**2 + 1 / (t.expm1() * (-t).expm1()), lambda t: 1 / 12 - t**2 / 240
        )

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self.icdf(tensor.rand(self._extend_shape(shape), self.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._value(value) * ops.cast(self._logits(), self.dtype) - self._log_area()

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome up to `value`."""
        x = ops.cast(self._value(value).clip(0, 1), dtypes.float64)
        return self._either(lambda t: (t * x).expm1() / t.expm1(), lambda t: x)

    def icdf(self, value: Tensor) -> Tensor:
        """Return the inverse of `cdf`."""
        share = ops.cast(self._value(value), dtypes.float64)
        return self._either(lambda t: (share * t.expm1()).log1p() / t, lambda t: share)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def kl_divergence(self, other: "ContinuousBernoulli") -> Tensor:
        self._expect_kind(other, ContinuousBernoulli)
        mean = self.mean
        return self.log_prob(mean) - other.log_prob(mean)
