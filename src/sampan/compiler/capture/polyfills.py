"""Built-in functions in plain Python, for a capture to follow where native ones need values."""

from collections.abc import Callable, Iterable
from typing import Any

_NOTHING = object()


def total(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    """`sum`."""
    for item in iterable:
        start = start + item
    return start


def some(iterable: Iterable[Any], /) -> bool:
    """`any`."""
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def every(iterable: Iterable[Any], /) -> bool:
    """`all`."""
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(largest: bool, items: Iterable[Any], key: Any = None, default: Any = _NOTHING) -> Any:
    """`max` or `min`."""
    best = best_score = _NOTHING
    for item in items:
        score = item if key is None else key(item)
        if best is _NOTHING or (score > best_score if largest else score < best_score):
            best, best_score = item, score
    if best is not _NOTHING:
        return best
    if default is _NOTHING:
        raise ValueError("the iterable argument is empty")
    return default


def collect(iterable: Iterable[Any], keep: Callable[[Any], Any], make: Callable[[Any], Any]) -> Any:
    """A list comprehension."""
    items = []
    for item in iterable:
        if keep(item):
            items.append(make(item))
    return items
