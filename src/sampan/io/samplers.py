"""The order in which samples are read. As in Paddle, shuffling follows `np.random.seed`."""

import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from sampan.io.datasets import IterableDataset, shuffled_positions
from sampan.runtime import world
from sampan.runtime.errors import invalid

T = TypeVar("T")


def positive(name: str, value: Any) -> int:
    """Return a count, refusing anything but a positive integer."""
    if not isinstance(value, numbers.Integral) or value <= 0:
        raise invalid(ValueError, f"{name} must be a positive integer, but got {value!r}")
    return int(value)


def batched(items: Iterable[T], size: int, drop_last: bool) -> Iterator[list[T]]:
    """Group items into lists of `size`; the last may be shorter."""
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        if len(batch) == size or not drop_last:
            yield batch


class Sampler(Generic[T]):
    """Yields positions in a dataset. A subclass gives `__iter__`, and `__len__` if it can."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler[int]):
    """Every position, in order."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Positions at random, or the next `num_samples` that `generator` yields."""

    def __init__(
        self,
        data_source: Any,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Any = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = None if num_samples is None else positive("num_samples", num_samples)
        if not replacement and self.num_samples > len(data_source):
            counts = f"{num_samples} of {len(data_source)} samples"
            raise invalid(ValueError, f"{counts} cannot be drawn without replacement")

    @property
    def num_samples(self) -> int:
        """How many positions a pass yields."""
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        return iter(np.random.choice(len(self.data_source), len(self), self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """Positions drawn in proportion to `weights`."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights, self.replacement = np.asarray(weights, np.float64), replacement
        self.num_samples = positive("num_samples", num_samples)
        needed = 1 if replacement else num_samples
        usable = np.isfinite(self.weights) & (self.weights >= 0)
        if not usable.all() or np.count_nonzero(self.weights) < needed:
            expected = f"finite and not negative, with at least {needed} above zero"
            raise invalid(ValueError, f"the weights must be {expected}, but got {self.weights}")

    def __iter__(self) -> Iterator[int]:
        for row in np.atleast_2d(self.weights):
            yield from np.random.choice(
                len(row), self.num_samples, self.replacement, row / row.sum()
            ).tolist()

    def __len__(self) -> int:
        return self.num_samples * len(np.atleast_2d(self.weights))


class SubsetRandomSampler(Sampler[int]):
    """The given positions, in a random order."""

    def __init__(self, indices: Sequence[int]) -> None:
        if not len(indices):
            raise invalid(ValueError, "expected at least one index, but got none")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in shuffled_positions(len(self)))

    def __len__(self) -> int:
        return len(self.indices)


class BatchSampler(Sampler[list[int]]):
    """Lists of positions, from either a dataset or a sampler."""

    # Subclasses multiply the batch size by it. Only Paddle's automatic parallelism raises it.
    _acc_steps = 1

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None) or (shuffle and dataset is None):
            raise invalid(ValueError, "give either a dataset, which may be shuffled, or a sampler")
        if isinstance(dataset, IterableDataset):
            raise invalid(TypeError, "an IterableDataset has no positions to sample")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler, self.shuffle = sampler, shuffle
        self.batch_size, self.drop_last = positive("batch_size", batch_size), drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return self._batch_count(len(self.sampler))

    def _batch_count(self, samples: int) -> int:
        return (samples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size


class DistributedBatchSampler(BatchSampler):
    """One rank's share of the batches. Samples repeat so that all ranks get equally many."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.shuffle, self.drop_last, self.epoch = dataset, shuffle, drop_last, 0
        self.batch_size = positive("batch_size", batch_size)
        self.nranks = positive(
            "num_replicas", world.size() if num_replicas is None else num_replicas
        )
        self.local_rank = world.rank() if rank is None else rank
        if not 0 <= self.local_rank < self.nranks:
            raise invalid(ValueError, f"rank must be 0 to {self.nranks - 1}, but got {rank}")
        self.num_samples = math.ceil(len(dataset) / self.nranks)
        self.total_size = self.num_samples * self.nranks

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        own: list[int] = []
        for joint in batched(order.tolist(), self.batch_size * self.nranks, drop_last=False):
            share = len(joint) // self.nranks
            own += joint[self.local_rank * share :][:share]
        return batched(own, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return self._batch_count(self.num_samples)

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle of the next pass, which must be the same on all ranks."""
        self.epoch = epoch
