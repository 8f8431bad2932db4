"""A batch of distributions, taken as one distribution of arrays."""

from sampan.distribution.arguments import sum_last
from sampan.distribution.distribution import Distribution, Sizes
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


class Independent(Distribution):
    """`base`, with its last `reinterpreted_batch_rank` batch axes counted to the event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        self._expect_kind(base, Distribution)
        batch, rank = base.batch_shape, reinterpreted_batch_rank
        if not 0 < rank <= len(batch):
            expected = f"from 1 to the {len(batch)} batch axes, but got {rank}"
            raise invalid(ValueError, f"reinterpreted_batch_rank must be {expected}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], (*batch[-rank:], *base.event_shape))

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Sizes = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Sizes = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)
