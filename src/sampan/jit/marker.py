"""Decorators that tell Paddle's two routes how to treat a function."""

import functools
from typing import Any

from sampan.jit.controls import not_to_static

__all__ = ["not_to_static", "unified"]


def unified(fn: Any = None, *, for_sot: bool = True, for_ast: bool = True) -> Any:
    """Mark a function or layer class that needs no conversion to be captured.

    Following it gives the same graph, so it is returned as it is.
    """
    return functools.partial(unified, for_sot=for_sot, for_ast=for_ast) if fn is None else fn
