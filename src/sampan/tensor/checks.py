"""The checks of arguments that the whole API shares."""

from typing import Any

from sampan.runtime import symbolic
from sampan.runtime.errors import invalid


def check(condition: Any, message: str) -> None:
    """Raise a ValueError unless a condition holds, which may be known only when a graph runs."""
    if condition is not True:
        symbolic.require(condition, invalid(ValueError, message))


def one_of(value: Any, choices: Any, what: str) -> None:
    """Refuse an option that is not among `choices`."""
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise invalid(ValueError, f"{what} must be one of {listed}, but got {value!r}")
