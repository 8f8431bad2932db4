"""`paddle.batch`, the older way to group samples."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def batch(
    reader: Callable[[], Iterable[Any]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[Any]]]:
    """Turn a function that yields samples into one that yields lists of `batch_size` of them."""
    if batch_size < 1:
        raise ValueError(f"paddle.batch: batch_size must be at least 1, but got {batch_size}")

    def batches() -> Iterator[list[Any]]:
        samples = iter(reader())
        while group := list(itertools.islice(samples, batch_size)):
            if len(group) == batch_size or not drop_last:
                yield group

    return batches
