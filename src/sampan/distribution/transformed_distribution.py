"""The distribution of a function of another's outcomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan.distribution.arguments import sum_last
from sampan.distribution.distribution import Distribution, Sizes
from sampan.distribution.variable import event_ranks
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor

if TYPE_CHECKING:
    from sampan.distribution.transform import Transform


class TransformedDistribution(Distribution):
    """The outcomes of `base`, passed through each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        self._expect_kind(base, Distribution)
        if not isinstance(transforms, (list, tuple)) or not all(
            hasattr(each, "forward_shape") for each in transforms
        ):
            raise invalid(TypeError, "transforms must be a list of Transform objects")
        self._base, self._transforms = base, transforms
        shape = (*base.batch_shape, *base.event_shape)
        ranks = event_ranks(transforms, len(base.event_shape))
        if len(shape) < ranks[0]:
            counts = f"{ranks[0]} axes, but the outcomes of base have {len(shape)}"
            raise invalid(ValueError, f"the transforms need {counts}")
        for transform in transforms:
            shape = tuple(transform.forward_shape(shape))
        super().__init__(shape[: len(shape) - ranks[-1]], shape[len(shape) - ranks[-1] :])

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self._transforms:
            x = transform.forward(x)
        return x

    def sample(self, shape: Sizes = ()) -> Tensor:
        return self._forward(self._base.sample(shape))

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        own_rank = len(self._base.event_shape)
        ranks, stretches = event_ranks(self._transforms, own_rank), []
        for transform, rank in list(zip(self._transforms, ranks))[::-1]:
            value = transform.inverse(value)
            stretches.append(transform._event_log_det(value, rank))
        return sum_last(self._base.log_prob(value), ranks[0] - own_rank) - sum(stretches)
