"""Using a value that depends on the path through the graph: once for each thing it may be."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.control.branches import fork
from sampan.compiler.capture.control.paths import check_twins
from sampan.compiler.capture.control.uncertain import Conflict, Either, Uncertain
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.objects import ABSENT, presence
from sampan.compiler.capture.outside.places import Contents, pending
from sampan.compiler.capture.recorder import active
from sampan.runtime import symbolic
from sampan.runtime.tensor import Tensor

_UNSET = "a variable is read that this path has not set"


def narrowed(value: Any) -> Any:
    """Return the value of a variable, without the options that this path has ruled out."""
    if type(value) is Either:
        symbolic.require(presence(value), UnboundLocalError(_UNSET))
        facts, possible = active().facts, []
        for position, option in enumerate(value.options):
            test = value.choice == position
            known = facts.get(test.serial) if isinstance(test, symbolic.Sym) else test
            if known:
                return narrowed(option)
            if known is None and option is not ABSENT:
                possible.append(option)
        return narrowed(possible[0]) if len(possible) == 1 else value
    if type(value) is Conflict:
        value.refuse()
    if active().twins:
        check_twins(value)
    return value


def with_certain(function: Callable[..., Any], *args: Any, depth: int = 1) -> Any:
    """Call `function` on plain values: once for each option of a choice among the arguments.

    With a `depth` over 1, this also looks inside lists, tuples, dicts and slices.
    """
    path = find_uncertain(args, depth)
    if path is None:
        return function(*args)
    *steps, found = path

    def proceed(plain: Any) -> Any:
        if plain is ABSENT:
            raise UnboundLocalError(_UNSET)
        return with_certain(function, *_replace(args, steps, plain), depth=depth)

    return fork(found, proceed) if type(found) is Either else proceed(found.plain())


def find_uncertain(value: Any, depth: int) -> list[Any] | None:
    """Return the positions that lead to the first uncertain value in a nest, and that value."""
    if isinstance(value, Uncertain):
        return [value]
    if type(value) is slice:
        value = (value.start, value.stop, value.step)
    if depth and type(value) in (tuple, list, dict):
        for position, item in enumerate(value.values() if type(value) is dict else value):
            if type(item) not in (int, Tensor) and (path := find_uncertain(item, depth - 1)):
                return [position, *path]
    return None


def _replace(value: Any, steps: list[int], new: Any) -> Any:
    if not steps:
        return new
    apart = objects.take_apart(value)
    assert apart is not None
    form, parts = apart
    position = steps[0] + (form.keys if type(value) is dict and type(form.keys) is int else 0)
    parts[position] = _replace(parts[position], steps[1:], new)
    return objects.put_together(form, parts)


def with_settled(container: Any, function: Callable[[], Any]) -> Any:
    """Call `function` for each of the contents that a branch may have left in a list or set."""

    def proceed(items: Any) -> Any:
        active().touch(Contents(container))
        Contents(container).set(items)
        return function()

    return fork(pending(container), proceed)
