"""Looks ahead in built-in iterators without advancing them, so that a segment can loop on."""

import collections
from collections.abc import Iterator
from typing import Any

_MAPPINGS = ({0: 0}, collections.OrderedDict({0: 0}))
_VIEWS = [view for one in _MAPPINGS for view in (one.keys(), one.values(), one.items())]
# What each kind of iterator reads its items from.
_BACKING: dict[type, type] = {
    type(iter(range(0))): range,
    type(iter(())): tuple,
    type(iter([])): list,
    type(reversed([])): list,
    **{type(iter(view)): dict for view in _VIEWS},
}


def backing(iterator: Any) -> set[type]:
    """Return the kinds of container that an iterator reads; `object` where that is unknown."""
    kind = type(iterator)
    if kind is enumerate:
        return backing(iterator.__reduce__()[1][0])
    if kind is zip:
        return set().union(*map(backing, iterator.__reduce__()[1]))
    found = _BACKING.get(kind, object)
    if found in (list, tuple) and type(iterator.__reduce__()[1][0]) not in (list, tuple):
        # Copying the iterator would run the code of a subclass.
        return {object}
    return {found}


def twin(iterator: Any, twins: dict[int, Any]) -> Iterator[Any]:
    """Return a copy of an iterator with a known backing. `twins` keeps shared parts shared."""
    if id(iterator) not in twins:
        make, parts, *state = iterator.__reduce__()
        if make is zip:
            parts = [twin(part, twins) for part in parts]
        elif make is enumerate:
            parts = twin(parts[0], twins), parts[1]
        twins[id(iterator)] = copy = make(*parts)
        if state and state[0] is not None:
            copy.__setstate__(state[0])
    return twins[id(iterator)]
