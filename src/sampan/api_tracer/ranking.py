"""Counts what a trace holds, in bounded memory."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from sampan.api_tracer.parsing import Call

MAX_DISTINCT = 20_000
MAX_SHAPE_TEXT = 200


class Ranking:
    """Counts of at most MAX_DISTINCT keys. Past that the rarer half goes, and `is_exact` ends."""

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        self.total = 0
        self.is_exact = True

    def add(self, key: Hashable) -> None:
        if len(self.counts) >= MAX_DISTINCT and key not in self.counts:
            self.counts = Counter(dict(self.counts.most_common(MAX_DISTINCT // 2)))
            self.is_exact = False
        self.counts[key] += 1
        self.total += 1


def rank(calls: Iterable[Call]) -> dict[str, Ranking]:
    """The rankings of `apis` by calls, and of `shapes` and `dtypes` by tensor arguments."""
    apis, shapes, dtypes = Ranking(), Ranking(), Ranking()
    for call in calls:
        apis.add(call.api)
        for tensor in call.tensors():
            shapes.add(str(list(tensor.shape))[:MAX_SHAPE_TEXT])
            dtypes.add(tensor.dtype)
    return {"apis": apis, "shapes": shapes, "dtypes": dtypes}
