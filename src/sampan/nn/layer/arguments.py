"""Reading and checking the arguments that several kinds of layer share."""

from collections.abc import Sequence
from typing import Any

from sampan.nn import functional as F
from sampan.runtime.errors import invalid
from sampan.tensor.checks import one_of

Sizes = int | Sequence[int]
Padding = int | str | Sequence[Any]


def check_positive(**sizes: float) -> None:
    """Refuse sizes of 0 or less."""
    for label, size in sizes.items():
        if size <= 0:
            raise invalid(ValueError, f"{label} must be positive, but got {size}")


def check_reduction(reduction: str) -> None:
    """Refuse an unknown way to reduce a loss."""
    one_of(reduction, ("mean", "sum", "none"), "reduction")


def activation_named(name: str) -> Any:
    """Return the function of `nn.functional` that a layer's `activation` argument names."""
    found = getattr(
        F, {"hard_swish": "hardswish", "hard_sigmoid": "hardsigmoid"}.get(name, name), None
    )
    if found is None:
        raise invalid(ValueError, f"{name!r} is not an activation of paddle.nn.functional")
    return found
