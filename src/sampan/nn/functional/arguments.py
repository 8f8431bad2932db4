"""Reading the arguments that many functions share: sizes per axis, paddings and data formats."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.ops.windows import Pads
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of

# For each number of spatial axes: channels first, and channels last.
FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
_ANY_FORMAT = ("NC", "NCW", "NWC", *(name for pair in FORMATS.values() for name in pair))


def expect_axes(x: Tensor, *counts: int, what: str = "an input") -> None:
    """Refuse a tensor that has none of these numbers of axes."""
    if x.ndim not in counts:
        expected = f"{what} of {' or '.join(map(str, counts))} axes"
        raise invalid(ValueError, f"expected {expected}, but got the shape {show_shape(x.dims)}")


def expect_same_shape(x: Tensor, y: Tensor, names: str) -> None:
    """Refuse two tensors whose shapes are known to differ."""
    if x.ndim != y.ndim or any(map(symbolic.differ, x.dims, y.dims)):
        shapes = f"{show_shape(x.dims)} and {show_shape(y.dims)}"
        raise invalid(ValueError, f"{names} must have the same shape, but got {shapes}")


def expect_probability(p: Any, what: str = "p") -> None:
    """Refuse what is not a number from 0 to 1."""
    if not isinstance(p, (int, float)):
        raise invalid(TypeError, f"{what} must be a number, but got a {type(p).__name__}")
    if (p < 0) is True or (p > 1) is True:
        raise invalid(ValueError, f"{what} must be from 0 to 1, but got {p}")


def is_channels_last(data_format: str, rank: int | None = None) -> bool:
    """Read a data format, which with a `rank` must be for so many spatial axes."""
    one_of(data_format, _ANY_FORMAT if rank is None else FORMATS[rank], "data_format")
    return data_format[1] != "C"


def channels_first(x: Tensor, last: bool) -> Tensor:
    """Bring the channels to axis 1 if they are `last`."""
    return ops.move_axis(x, -1, 1) if last else x


def channels_back(x: Tensor, last: bool) -> Tensor:
    """Undo `channels_first` on a result."""
    return ops.copy(ops.move_axis(x, 1, -1)) if last else x


def per_channel(vector: Tensor, x: Tensor) -> Tensor:
    """Shape a vector so that it broadcasts along axis 1 of `x`, in the dtype of `x`."""
    return ops.reshape(ops.cast(vector, x.dtype), (math.prod(vector.dims), *[1] * (x.ndim - 2)))


def per_axis(value: Any, rank: int, what: str, least: int = 1) -> Shape:
    """Read one integer, or one for each spatial axis."""
    if type(value) is int and value >= least:
        return (value,) * rank
    values = ops.as_ints(value)
    values = values * rank if len(values) == 1 else values
    if len(values) != rank or any((n < least) is True for n in values):
        expected = f"one integer or {rank}, none below {least}"
        raise invalid(ValueError, f"{what} must be {expected}, but got {show_shape(values)}")
    return values


def is_same_padding(padding: Any) -> bool:
    """Whether the padding is "SAME", in either case."""
    return isinstance(padding, str) and padding.upper() == "SAME"


def read_padding(padding: Any, size: Shape, kernel: Shape, strides: Shape, last: bool) -> Pads:
    """Read any of Paddle's spellings of a padding as (before, after) for each spatial axis."""
    rank = len(strides)
    if type(padding) is int and padding >= 0:
        return ((padding, padding),) * rank
    if is_same_padding(padding):
        # The windows then number size / stride, rounded up.
        totals = [
            symbolic.maximum(width - 1 - ((length - 1) % stride if stride > 1 else 0), 0)
            for length, width, stride in zip(size, kernel, strides, strict=True)
        ]
        return tuple((total // 2, total - total // 2) for total in totals)
    if isinstance(padding, str):
        one_of(padding.upper(), ("SAME", "VALID"), "a padding given by name")
        padding = 0
    elif isinstance(padding, (list, tuple)) and padding and isinstance(padding[0], (list, tuple)):
        padding = _spatial_pairs(padding, rank, last)
    values = ops.as_ints(padding)
    if len(values) == 2 * rank:
        return pairs(per_axis(values, 2 * rank, "padding", 0))
    return tuple([(n, n) for n in per_axis(values, rank, "padding", 0)])


def _spatial_pairs(padding: Sequence[Any], rank: int, last: bool) -> list[int]:
    listed = list(padding)
    if len(listed) == rank + 2 and any((*listed.pop(-1 if last else 1), *listed.pop(0))):
        raise invalid(ValueError, f"the batch and the channels cannot be padded, as in {padding}")
    return [n for pair in listed for n in pair]


def pairs(values: Shape) -> Pads:
    """Group a flat list two by two."""
    return tuple(zip(values[::2], values[1::2], strict=True))


def along(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """Shape a vector so that it broadcasts along one of `ndim` axes."""
    return ops.reshape(vector, (*vector.dims, *[1] * (ndim - 1 - axis)))
