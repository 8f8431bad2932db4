"""The base classes of the distributions, and the table of divergences between them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sampan.distribution.arguments import broadcast, floats, sum_last
from sampan.nn.functional import softmax
from sampan.runtime import backward, ops
from sampan.runtime.dtypes import DType
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import enable_grad, is_grad_enabled, no_grad
from sampan.runtime.tensor import Tensor

Sizes = Sequence[int]
F = TypeVar("F", bound=Callable[..., Any])


class Distribution:
    """A batch of distributions. A sample has the shape `shape + batch_shape + event_shape`."""

    dtype: DType

    def __init__(self, batch_shape: Sizes = (), event_shape: Sizes = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The axes along which the parameters differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one outcome."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._lacks("variance")

    def sample(self, shape: Sizes = ()) -> Tensor:
        """Draw outcomes, without a gradient."""
        with no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        """Draw outcomes as a function of the parameters, so that gradients reach those."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        """Return the expected value of `-log_prob`."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: Any) -> Tensor:
        """Return the Kullback-Leibler divergence KL(self || other)."""
        return kl_divergence(self, other)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density or mass."""
        raise self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        """Return the density or mass."""
        return ops.exp(self.log_prob(value))

    def probs(self, value: Tensor) -> Tensor:
        """Another name for `prob`, where no parameter has it."""
        return self.prob(value)

    def _lacks(self, what: str) -> Exception:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def _value(self, value: Any) -> Tensor:
        return ops.as_tensor(value, self.dtype)

    def _expect_kind(self, other: Any, kind: type) -> None:
        if not isinstance(other, kind):
            raise invalid(TypeError, f"expected a {kind.__name__}, not a {type(other).__name__}")

    # Subclasses that were written for Paddle call these.

    def _extend_shape(self, sample_shape: Sizes) -> tuple[int, ...]:
        return (*ops.as_ints(sample_shape), *self._batch_shape, *self._event_shape)

    def _validate_args(self, *args: Any) -> bool:
        return all(isinstance(arg, Tensor) for arg in args)

    def _to_tensor(self, *args: Any) -> tuple[Tensor, ...]:
        return tuple(broadcast(*args))

    _broadcast_all = _to_tensor

    def _check_values_dtype_in_probs(self, param: Tensor, value: Tensor) -> Tensor:
        return ops.cast(value, param.dtype)

    def _probs_to_logits(self, probs: Tensor, is_binary: bool = False) -> Tensor:
        return ops.log(probs) - (-probs).log1p() if is_binary else ops.log(probs)

    def _logits_to_probs(self, logits: Tensor, is_binary: bool = False) -> Tensor:
        return ops.sigmoid(logits) if is_binary else softmax(logits, -1)


class ExponentialFamily(Distribution):
    """A density `exp(t(x) . theta - A(theta) + k(x))`. The slope of A gives entropy and KL."""

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    def _log_normalizer(self, *parameters: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def entropy(self) -> Tensor:
        return self._tangent([0] * len(self._natural_parameters)) - self._mean_carrier_measure

    def _tangent(self, point: Sequence[Any]) -> Tensor:
        """Return the height at `point` of the plane that touches A at these parameters."""
        own = floats(*self._natural_parameters)
        tracked = is_grad_enabled() and not all(x.stop_gradient for x in own)
        with enable_grad():
            copies = [ops.copy(x) for x in own]
            for copy in copies:
                copy.stop_gradient = False
            height = self._log_normalizer(*copies)
            slopes = backward.gradients(
                [height], copies, [None], retain_graph=tracked, create_graph=tracked
            )
        height = height if tracked else height.detach()
        for start, end, slope in zip(own, point, slopes):
            if slope is not None:
                height = height + sum_last((end - start) * slope, len(self.event_shape))
        return height


# Rows of two classes and their function.
_DIVERGENCES: list[tuple[Any, ...]] = []


def register_kl(cls_p: type, cls_q: type) -> Callable[[F], F]:
    """Decorate the function that `kl_divergence` calls for two classes and their subclasses."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        raise invalid(TypeError, "cls_p and cls_q must be subclasses of Distribution")

    def register(function: F) -> F:
        _DIVERGENCES.append((cls_p, cls_q, function))
        return function

    return register


def own_divergence(cls: F) -> F:
    """Register the `kl_divergence` method of a class for two of its instances."""
    register_kl(cls, cls)(lambda p, q: p.kl_divergence(q))  # type: ignore[arg-type]
    return cls


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return KL(p || q), by the function that is registered for the nearest classes."""
    best: Any = None
    for row in _DIVERGENCES:
        if isinstance(p, row[0]) and isinstance(q, row[1]):
            side = 1 if best is not None and row[0] is best[0] else 0
            if best is None or issubclass(row[side], best[side]):
                best = row
    if best is None:
        raise _unknown(p, q)
    return best[2](p, q)


def _unknown(p: Any, q: Any) -> Exception:
    pair = f"{type(p).__name__} and {type(q).__name__}"
    return invalid(NotImplementedError, f"no divergence is known for {pair}; see register_kl")


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman_divergence(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _unknown(p, q)
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)
