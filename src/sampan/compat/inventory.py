"""Which modules and names Paddle has, as `tests/surface/inventory.py` recorded them.

The record lists the modules, and after an empty line one object a line:

    class Linear 12* 40 | <nn.Layer extra_repr forward

That is a kind, each name of the object with the numbers of the modules that hold it, and details.
A star marks a name in `__all__`, and a minus what Paddle 2.6 has and 3.3.1 has not. The details are
a class's bases and members, a constant's value, or a module's own path. Paths leave out `paddle.`.
"""

import functools
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    module: str
    name: str
    mark: str


class Entry(NamedTuple):
    """One of Paddle's objects. Its most public place is the first."""

    kind: str
    places: tuple[Place, ...]
    details: tuple[str, ...]


@functools.cache
def _sections() -> list[str]:
    return Path(__file__).with_suffix(".txt").read_text().split("\n\n")


@functools.cache
def modules() -> dict[str, str]:
    """The mark of each module."""
    lines = _sections()[0].splitlines()
    return {line[7:].rstrip("-"): "-" * line.endswith("-") for line in lines}


@functools.cache
def _lines_by_module() -> dict[str, dict[str, tuple[str, str]]]:
    numbered: list[dict[str, tuple[str, str]]] = [{} for _ in modules()]
    for line in _sections()[1].splitlines():
        for number, name, mark in _places(line):
            numbered[number][name] = line, mark
    return dict(zip(modules(), numbered))


def _places(line: str) -> list[tuple[int, str, str]]:
    places, name = [], ""
    for word in line.partition(" |")[0].split()[1:]:
        if not word[0].isdigit():
            name = word
        elif word[-1].isdigit():
            places.append((int(word), name, ""))
        else:
            places.append((int(word[:-1]), name, word[-1]))
    return places


def _privacy(place: Place) -> tuple[bool, bool, int]:
    return place.mark == "-", place.mark != "*", len(place.module)


@functools.cache
def _entry(line: str) -> Entry:
    paths = list(modules())
    places = [Place(paths[number], name, mark) for number, name, mark in _places(line)]
    details = tuple(line.partition(" |")[2].split())
    return Entry(line.partition(" ")[0], tuple(sorted(places, key=_privacy)), details)


def names(module: str) -> dict[str, str]:
    """The mark of each name in a module, apart from its submodules."""
    return {name: mark for name, (_, mark) in _lines_by_module().get(module, {}).items()}


def find(module: str, name: str) -> Entry | None:
    """What a module holds under a name, unless that is a submodule."""
    found = _lines_by_module().get(module, {}).get(name)
    return _entry(found[0]) if found else None


def is_old(module: str, name: str) -> bool:
    """Whether Paddle 2.6 has this name or submodule, and 3.3.1 has not."""
    found = _lines_by_module().get(module, {}).get(name)
    return (found[1] if found else modules().get(f"{module}.{name}".lstrip("."))) == "-"
