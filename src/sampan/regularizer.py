"""Weight decay, as a term that is added to a parameter's gradient."""

from sampan.runtime import ops
from sampan.runtime.tensor import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """A penalty on the size of a parameter, scaled by `coeff`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    def penalized(self, gradient: Tensor, weight: Tensor) -> Tensor:
        """Return the gradient with that of the penalty added."""
        return gradient + self._slope(weight) * self._coeff if self._coeff else gradient

    def _slope(self, weight: Tensor) -> Tensor:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """The penalty `coeff * sum(|w|)`."""

    def _slope(self, weight: Tensor) -> Tensor:
        return ops.sign(weight)


class L2Decay(WeightDecayRegularizer):
    """The penalty `coeff / 2 * sum(w ** 2)`."""

    def _slope(self, weight: Tensor) -> Tensor:
        return weight
