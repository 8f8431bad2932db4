"""Strings and messages that are made from values of the graph, and so wait until it has run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.capture.control.uncertain import Either, Text, Uncertain
from sampan.compiler.capture.outside import objects
from sampan.compiler.capture.outside.objects import CONTAINERS, is_constant
from sampan.compiler.capture.recorder import active
from sampan.runtime import ops
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor, is_real


def late_text(function: Callable[..., str], *parts: Any) -> Any:
    """Return the string `function(*parts)`, put off until the graph has run if it needs that."""
    capture = active()
    if capture.graph_control and _awaits_graph(parts):
        return Text(function, *map(snapshot, parts))
    capture.outside.read(parts, deep=True)
    return function(*parts)


def concatenate(*parts: str) -> str:
    """Join the pieces of an f-string."""
    return "".join(parts)


def snapshot(value: Any) -> Any:
    """Copy what can still change, so that a call made after the graph sees the value of now."""
    capture = active()
    if isinstance(value, Tensor):
        # Such calls come before the graph's writes are committed.
        lifted = capture.lifted.get(id(value))
        unchanged = is_real(value) and not (lifted and lifted.written)
        return value if unchanged and not capture.outside.history.through_bases else ops.copy(value)
    if type(value) is Either:
        return Either(value.choice, list(map(snapshot, value.options)))
    if isinstance(value, Uncertain) or is_constant(value):
        return value
    capture.outside.read(value, deep=not isinstance(value, CONTAINERS))
    if isinstance(value, np.ndarray):
        return value.copy()
    apart = objects.take_apart(value)
    if apart is None or (capture.outside.source_of(value) and not isinstance(value, CONTAINERS)):
        return value
    return objects.put_together(apart[0], list(map(snapshot, apart[1])))


def _awaits_graph(value: Any, depth: int = 6) -> bool:
    if isinstance(value, (Tensor, Sym, Uncertain)):
        return True
    apart = objects.take_apart(value) if depth and not is_constant(value) else None
    return apart is not None and any(_awaits_graph(part, depth - 1) for part in apart[1])
