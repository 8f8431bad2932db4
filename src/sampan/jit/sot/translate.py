"""The bytecode route under Paddle's name for it."""

from collections.abc import Callable
from typing import Any

from sampan.jit.static_function import StaticFunction, to_static
from sampan.nn import Layer


def symbolic_translate(
    fn: Callable[..., Any],
    *,
    training: bool = True,
    build_strategy: Any = None,
    backend: str | None = None,
) -> StaticFunction:
    """Return `fn` compiled with `full_graph=False`. Unlike `to_static`, this changes no layer.

    `training` and `build_strategy` are hints: each call finds out whether it needs gradients.
    """
    target = fn.__call__ if isinstance(fn, Layer) else fn
    return to_static(target, build_strategy=build_strategy, backend=backend, full_graph=False)
