"""Padding with a constant, or with elements of the tensor itself."""

from collections.abc import Callable
from typing import Any

from sampan.nn.functional.arguments import expect_axes, is_channels_last, pairs
from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.ops.windows import Pads, padded_size
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api

# Each maps positions that may lie outside an axis of some size to the positions that they copy.
_SOURCES: dict[str, Callable[[Tensor, int], Tensor]] = {
    "reflect": lambda at, size: (size - 1) - ops.absolute((size - 1) - ops.absolute(at)),
    "replicate": lambda at, size: ops.clip(at, 0, size - 1),
    "circular": ops.remainder,
}


def _widths(x: Tensor, amounts: Shape, data_format: str | None, whole: bool, left: bool) -> Pads:
    """Give every axis its (before, after). `whole` says that any axis may be meant."""
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        given = f"{show_shape(amounts)} for the shape {show_shape(x.dims)}"
        raise invalid(ValueError, f"expected two numbers for each padded axis, but got {given}")
    listed, none = pairs(amounts), ((0, 0),)
    if whole and len(listed) == x.ndim and left:
        return listed
    spatial = len(listed) == x.ndim - 2
    if spatial and data_format is not None and is_channels_last(data_format.upper()):
        return none + listed[::-1] + none
    return none * (x.ndim - len(listed)) + listed[::-1]


def _with_constant(x: Tensor, widths: Pads, value: Any) -> Tensor:
    # A negative amount crops.
    grown = tuple((symbolic.maximum(a, 0), symbolic.maximum(b, 0)) for a, b in widths)
    y, size = ops.pad(x, grown, value), padded_size(x.dims, widths)
    if all(map(symbolic.same_shape, grown, widths)):
        return y
    starts = [symbolic.maximum(-before, 0) for before, _ in widths]
    key = tuple(slice(start, start + n) for start, n in zip(starts, size, strict=True))
    return ops.with_shape(ops.copy(ops.index(y, key)), size)


@api
def pad(
    x: Tensor,
    pad: Any,
    mode: str = "constant",
    value: Any = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Pad by pairs of (before, after), which run from the last spatial axis backwards.

    A constant padding with a pair for every axis runs forwards, unless not `pad_from_left_axis`.
    """
    one_of(mode, ("constant", *_SOURCES), "mode")
    widths = _widths(x, ops.as_ints(pad), data_format, mode == "constant", pad_from_left_axis)
    if any((size < 0) is True for size in padded_size(x.dims, widths)):
        raise invalid(ValueError, f"the padding crops more than the shape {show_shape(x.dims)} has")
    if mode == "constant":
        return _with_constant(x, widths, ops.as_number(value))
    y = x
    for axis, (size, (before, after)) in enumerate(zip(x.dims, widths, strict=True)):
        if symbolic.same_shape((before, after), (0, 0)):
            continue
        if mode == "reflect":
            given = f"{show_shape((before, after))} for a size of {show_shape([size])}"
            error = invalid(
                ValueError, f"a reflection must be shorter than its axis, but got {given}"
            )
            symbolic.require((before < size) & (after < size), error)
        y = ops.gather(y, [_SOURCES[mode](ops.iota(size + before + after) - before, size)], axis)
    return ops.copy(x) if y is x else y


def zeropad2d(
    x: Tensor, padding: Any, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Surround images with zeros: (left, right, top, bottom)."""
    expect_axes(x, 4)
    return pad(x, padding, data_format=data_format)
