"""Paddle's internal names (`linear_0.w_0`), on which optimizer checkpoints depend."""

import collections
import contextlib
import itertools
from collections.abc import Iterator

_counters: list[dict[str, Iterator[int]]] = [collections.defaultdict(itertools.count)]


def unique_name(key: str) -> str:
    """Return `key_0`, then `key_1`, and so on."""
    return f"{key}_{next(_counters[-1][key])}"


@contextlib.contextmanager
def fresh_names() -> Iterator[None]:
    """Count every name from zero inside the block."""
    _counters.append(collections.defaultdict(itertools.count))
    try:
        yield
    finally:
        _counters.pop()
