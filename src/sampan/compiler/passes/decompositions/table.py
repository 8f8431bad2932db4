"""The table of decompositions."""

from collections.abc import Callable
from typing import Any

DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}


def decomposes(name: str) -> Callable[[Any], Any]:
    """Register the decomposition of an op."""
    return lambda function: DECOMPOSITIONS.setdefault(name, function)
