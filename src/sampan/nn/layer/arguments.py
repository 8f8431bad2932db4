"""Reading and checking the arguments that several kinds of layer share."""

from collections.abc import Sequence
from typing import Any

from sampan.nn import functional as F
from sampan.runtime import ops
from sampan.runtime.errors import invalid

Sizes = int | Sequence[int]
Padding = int | str | Sequence[Any]


def per_axis(value: Any, rank: int, label: str) -> list[int]:
    """Return one size for each of `rank` axes, from one for all or one for each."""
    sizes = list(ops.as_ints(value)) if isinstance(value, Sequence) else [ops.as_int(value)] * rank
    if len(sizes) != rank:
        raise invalid(ValueError, f"{label} must be an integer or {rank} of them, but got {value}")
    return sizes


def check_choice(label: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse a `value` that is none of `choices`."""
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise invalid(ValueError, f"{label} must be one of {listed}, but got {value!r}")


def check_positive(**sizes: float) -> None:
    """Refuse sizes of 0 or less."""
    for label, size in sizes.items():
        if size <= 0:
            raise invalid(ValueError, f"{label} must be positive, but got {size}")


def check_reduction(reduction: str) -> None:
    """Refuse an unknown way to reduce a loss."""
    check_choice("reduction", reduction, ("mean", "sum", "none"))


def activation_named(name: str) -> Any:
    """Return the function of `nn.functional` that a layer's `activation` argument names."""
    found = getattr(
        F, {"hard_swish": "hardswish", "hard_sigmoid": "hardsigmoid"}.get(name, name), None
    )
    if found is None:
        raise invalid(ValueError, f"{name!r} is not an activation of paddle.nn.functional")
    return found
