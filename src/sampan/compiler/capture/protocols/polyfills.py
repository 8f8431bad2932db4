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


def pop(items: list[Any], index: Any = -1, /) -> Any:
    """`list.pop`."""
    item, position = items[index], index % len(items)
    items[:] = items[:position] + items[position + 1 :]
    return item


def insert(items: list[Any], index: Any, item: Any, /) -> None:
    """`list.insert`."""
    items[:] = items[:index] + [item] + items[index:]


def reverse(items: list[Any], /) -> None:
    """`list.reverse`."""
    items[:] = items[::-1]


def clear(items: list[Any], /) -> None:
    """`list.clear`."""
    items[:] = []


def collect(
    iterable: Iterable[Any], keep: Callable[..., Any], make: Callable[..., Any], count: int | None
) -> Any:
    """A list comprehension, whose target is one name or `count` names."""
    items = []
    for item in iterable:
        values = (item,) if count is None else (*item,)
        if count is not None and len(values) != count:
            raise ValueError(f"expected {count} values to unpack")
        if keep(*values):
            items.append(make(*values))
    return items
