"""Paddle's internal names (`linear_0.w_0`), on which optimizer checkpoints depend."""

import collections
import itertools
from collections.abc import Iterator


class Namer:
    """Counts each key from zero."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.counters: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)


# `utils.unique_name.guard` and `switch` replace this.
namer = Namer()


def unique_name(key: str) -> str:
    """Return `key_0`, then `key_1`, and so on."""
    return f"{namer.prefix}{key}_{next(namer.counters[key])}"
