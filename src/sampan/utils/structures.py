"""Nests of lists, tuples and dicts. A dict's values count in the order of its sorted keys."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


def is_sequence(seq: Any) -> bool:
    """Whether `seq` is a level of a nest rather than a leaf."""
    return isinstance(seq, (dict, Sequence)) and not isinstance(seq, (str, bytes))


def to_sequence(nest: Any) -> Any:
    """Put a leaf in a list, and leave a nest as it is."""
    return nest if is_sequence(nest) else [nest]


def _children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


def flatten(nest: Any) -> list[Any]:
    """Return the leaves."""
    if not is_sequence(nest):
        return [nest]
    return [leaf for child in _children(nest) for leaf in flatten(child)]


def _rebuilt(nest: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(nest):
        return next(leaves)
    children = [_rebuilt(child, leaves) for child in _children(nest)]
    if isinstance(nest, dict):
        values = dict(zip(sorted(nest), children, strict=True))
        return type(nest)((key, values[key]) for key in nest)
    return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """Build a nest like `structure` from a list of leaves."""
    count = len(flatten(structure))
    if count != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but got {len(flat_sequence)}")
    return _rebuilt(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Call `func` on the corresponding leaves of some nests, giving a nest like the first."""
    columns = zip(*[flatten(nest) for nest in structure], strict=True)
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in columns])


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, skip_if: Callable[[Any], bool] | None = None
) -> None:
    """Raise unless two nests differ in their leaves alone, or in parts that `skip_if` excuses."""
    if skip_if is not None and (skip_if(nest1) or skip_if(nest2)):
        return
    if not is_sequence(nest1) and not is_sequence(nest2):
        return
    if is_sequence(nest1) != is_sequence(nest2) or len(nest1) != len(nest2):
        raise ValueError(f"the structures {nest1!r} and {nest2!r} differ")
    if check_types and type(nest1) is not type(nest2):
        raise TypeError(f"a {type(nest1).__name__} stands against a {type(nest2).__name__}")
    if check_types and isinstance(nest1, dict) and nest1.keys() != nest2.keys():
        raise ValueError(f"the keys {list(nest1)} and {list(nest2)} differ")
    for first, second in zip(_children(nest1), _children(nest2), strict=True):
        assert_same_structure(first, second, check_types, skip_if)
