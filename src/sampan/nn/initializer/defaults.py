"""Process-wide choices of how new parameters get their values."""

from typing import Any

from sampan.nn.initializer.initializer import Initializer


class _Defaults:
    weight: Initializer | None = None
    bias: Initializer | None = None
    lazy_depth = 0


defaults = _Defaults()


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Replace the layers' own initializers. One in a `ParamAttr` still wins; None undoes this."""
    for given in (weight_init, bias_init):
        if given is not None and not isinstance(given, Initializer):
            raise TypeError(f"set_global_initializer needs Initializers or None, but got {given!r}")
    defaults.weight, defaults.bias = weight_init, bias_init


class LazyGuard:
    """Skips the initializers of the parameters made in the block.

    Unless such a parameter is loaded first, its first use or `initialize()` runs the initializer.
    """

    def __enter__(self) -> None:
        defaults.lazy_depth += 1

    def __exit__(self, *error: Any) -> None:
        defaults.lazy_depth -= 1
