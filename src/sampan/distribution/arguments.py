"""Turns what the user gives a distribution into tensors, and checks their ranges."""

from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check


def floats(*given: Any) -> list[Tensor]:
    """Convert numbers, lists, arrays and tensors to tensors of one floating-point dtype."""
    tensors = ops.promoted(*given)
    return [x if x.dtype.is_inexact else ops.cast(x, dtypes.default_dtype()) for x in tensors]


def common_shape(*tensors: Tensor) -> tuple[int, ...]:
    """Return the shape that tensors broadcast to."""
    return tuple(ops.broadcast_shapes(*[x.dims for x in tensors]))


def spread(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Broadcast to a shape. A tensor that has it stays itself, so that updates to it are seen."""
    return x if symbolic.same_shape(x.dims, shape) else ops.broadcast_to(x, shape)


def broadcast(*given: Any) -> list[Tensor]:
    """`floats`, all of one shape."""
    tensors = floats(*given)
    shape = common_shape(*tensors)
    return [spread(x, shape) for x in tensors]


def expect(condition: Tensor, message: str) -> None:
    """Raise a ValueError unless a condition holds for every element."""
    check(ops.item(ops.reduce_all(condition)), message)


def inside_unit(probs: Tensor) -> Tensor:
    """Keep probabilities clear of 0 and 1, so that their logarithms are finite."""
    margin = 2.0**-52 if probs.dtype is dtypes.float64 else 2.0**-23
    return probs.clip(margin, 1 - margin)


def times_log(x: Tensor, y: Tensor) -> Tensor:
    """Return `x * log(y)`, which is 0 where both are."""
    return x * ops.log(ops.where((x == 0) & (y == 0), 1, y))


def sum_last(x: Tensor, count: int) -> Tensor:
    """Sum over the last `count` axes."""
    return x.sum(list(range(-count, 0))) if count > 0 else x
