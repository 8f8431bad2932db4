"""Datasets, and ways to combine and split them."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from sampan.runtime import dtypes
from sampan.runtime import generator as generators
from sampan.runtime.errors import invalid

T = TypeVar("T")


class Dataset(Generic[T]):
    """Samples by position. A subclass gives `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset[T]):
    """A stream of samples. A subclass gives `__iter__`, which every worker runs in full."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> T:
        raise TypeError(f"{type(self).__name__} is a stream and cannot be indexed")

    def __len__(self) -> int:
        # `list(stream)` asks for a length, and carries on only after a TypeError.
        raise TypeError(f"{type(self).__name__} is a stream and has no length")


def _members(datasets: Iterable[Any], *, streams: bool) -> list[Any]:
    members = list(datasets)
    if not members:
        raise invalid(ValueError, "expected at least one dataset, but got none")
    for member in members:
        if isinstance(member, IterableDataset) != streams:
            expected = "an IterableDataset" if streams else "a dataset that can be indexed"
            raise invalid(TypeError, f"expected {expected}, but got a {type(member).__name__}")
    return members


def _check_lengths(parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise invalid(ValueError, f"expected parts of one length, but got the lengths {lengths}")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Each sample is a tuple of one row from each tensor."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        _check_lengths(tensors)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Each sample joins the fields of the samples of several datasets."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _members(datasets, streams=False)
        _check_lengths(self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        fields: list[Any] = []
        for dataset in self.datasets:
            sample = dataset[idx]
            fields += sample if isinstance(sample, (list, tuple)) else [sample]
        return tuple(fields)

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _members(datasets, streams=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[T]):
    """Several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _members(datasets, streams=False)
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Return the running total of the lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> T:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"the index {idx} is out of range for {len(self)} samples")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[T]):
    """The samples of a dataset at given positions."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> T:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def shuffled_positions(count: int) -> list[int]:
    """Return 0 to `count - 1` in an order that follows `paddle.seed`."""
    return generators.draw("uniform", (count,), dtypes.float64).numpy().argsort().tolist()


def random_split(dataset: Any, lengths: Sequence[Any], generator: Any = None) -> list[Subset[Any]]:
    """Split at random into subsets, given their sizes or fractions that add up to 1."""
    if generator is not None:
        raise invalid(NotImplementedError, "generator is not supported; call paddle.seed first")
    count, sizes = len(dataset), list(lengths)
    if math.isclose(sum(sizes), 1):
        sizes = [math.floor(count * fraction) for fraction in lengths]
        for extra in range(count - sum(sizes)):
            sizes[extra % len(sizes)] += 1
    if sum(sizes) != count or any(size < 0 for size in sizes):
        raise invalid(ValueError, f"the lengths {list(lengths)} must add up to {count}, or to 1")
    order, ends = shuffled_positions(count), itertools.accumulate(sizes)
    return [Subset(dataset, order[end - size : end]) for size, end in zip(sizes, ends)]
