"""Moving elements between channels, space and time."""

import math
from typing import Any

from sampan.nn.functional.arguments import (
    along,
    channels_back,
    channels_first,
    expect_axes,
    is_channels_last,
    per_axis,
)
from sampan.runtime import ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.ops.windows import Pads, interior, padded_size, window_counts
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled

_SINGULAR = {
    "kernel_size": "kernel_sizes",
    "stride": "strides",
    "padding": "paddings",
    "dilation": "dilations",
}


def _images(x: Tensor, data_format: str) -> tuple[Tensor, bool]:
    expect_axes(x, 4)
    last = is_channels_last(data_format, 2)
    return channels_first(x, last), last


def _divided(size: int, divisor: int, what: str) -> int:
    if divisor < 1 or symbolic.differ(size % divisor, 0):
        raise invalid(ValueError, f"{what}, {show_shape([size])}, must be a multiple of {divisor}")
    return size // divisor


def _shuffled(x: Tensor, split: Shape, order: Shape, joined: Shape) -> Tensor:
    return ops.reshape(ops.copy(ops.transpose(ops.reshape(x, split), order)), joined)


def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Spread every `upscale_factor ** 2` channels over a square of pixels."""
    (x, last), r = _images(x, data_format), ops.as_int(upscale_factor)
    n, channels, h, w = x.dims
    c = _divided(channels, r * abs(r), "the number of channels")
    y = _shuffled(x, (n, c, r, r, h, w), (0, 1, 4, 2, 5, 3), (n, c, h * r, w * r))
    return channels_back(y, last)


def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Gather squares of pixels into channels, undoing `pixel_shuffle`."""
    (x, last), r = _images(x, data_format), ops.as_int(downscale_factor)
    n, c, height, width = x.dims
    h, w = _divided(height, r, "the height"), _divided(width, r, "the width")
    y = _shuffled(x, (n, c, h, r, w, r), (0, 1, 3, 5, 2, 4), (n, c * r * r, h, w))
    return channels_back(y, last)


def channel_shuffle(
    x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Interleave the channels of so many groups."""
    x, last = _images(x, data_format)
    n, channels, h, w = x.dims
    split = (n, groups, _divided(channels, groups, "the number of channels"), h, w)
    return channels_back(_shuffled(x, split, (0, 2, 1, 3, 4), x.dims), last)


def temporal_shift(
    x: Tensor,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:
    """In clips of `seg_num` frames, delay a share of the channels by one and advance the next."""
    x, last = _images(x, data_format)
    if not 0 <= shift_ratio <= 0.5:
        raise invalid(ValueError, f"shift_ratio must be from 0 to 0.5, but got {shift_ratio}")
    clips = ops.reshape(x, (_divided(x.dims[0], seg_num, "the batch"), seg_num, *x.dims[1:]))
    padded = ops.pad(clips, [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    first, second = (symbolic.build("int", x.dims[1] * n * shift_ratio) for n in (1, 2))
    parts = [padded[:, :-2, :first], padded[:, 2:, first:second], clips[:, :, second:]]
    return channels_back(ops.reshape(ops.concat(parts, 2), x.dims), last)


def _patches(
    size: Shape, kernel: Any, strides: Any, paddings: Any, dilations: Any
) -> tuple[Tensor, Pads]:
    """Return where [place in the patch, patch] lies in the flat padded image, and the padding."""
    kernel = per_axis(kernel, 2, "kernel_sizes")
    strides, dilations = per_axis(strides, 2, "strides"), per_axis(dilations, 2, "dilations")
    sides = ops.as_ints(paddings)
    top, left, bottom, right = per_axis(sides * 2 if len(sides) == 2 else sides, 4, "paddings", 0)
    pads = ((top, bottom), (left, right))
    counts = window_counts(size, kernel, strides, pads, dilations)
    row = size[1] + left + right
    steps = (dilations[0] * row, dilations[1], strides[0] * row, strides[1])
    axes = enumerate(zip((*kernel, *counts), steps, strict=True))
    first, *rest = (along(ops.iota(count) * step, axis, 4) for axis, (count, step) in axes)
    return ops.reshape(sum(rest, first), (math.prod(kernel), math.prod(counts))), pads


@spelled(**_SINGULAR)
def unfold(
    x: Tensor,
    kernel_sizes: Any,
    strides: Any = 1,
    paddings: Any = 0,
    dilations: Any = 1,
    name: str | None = None,
) -> Tensor:
    """Cut images into patches: [batch, channel * kernel height * kernel width, patch].

    Four paddings are top, left, bottom, right.
    """
    expect_axes(x, 4)
    places, pads = _patches(x.dims[2:], kernel_sizes, strides, paddings, dilations)
    padded = ops.pad(x, [(0, 0), (0, 0), *pads])
    flat = ops.reshape(padded, (*x.dims[:2], math.prod(padded.dims[2:])))
    shape = (x.dims[0], x.dims[1] * places.dims[0], places.dims[1])
    return ops.reshape(ops.gather(flat, [places], 2), shape)


@spelled(output_size="output_sizes", **_SINGULAR)
def fold(
    x: Tensor,
    output_sizes: Any,
    kernel_sizes: Any,
    strides: Any = 1,
    paddings: Any = 0,
    dilations: Any = 1,
    name: str | None = None,
) -> Tensor:
    """Put the patches of `unfold` back into images, adding where they overlap."""
    expect_axes(x, 3)
    size = per_axis(output_sizes, 2, "output_sizes")
    places, pads = _patches(size, kernel_sizes, strides, paddings, dilations)
    if symbolic.differ(x.dims[2], places.dims[1]):
        counts = (
            f"has {show_shape(places.dims[1:])} patches, but got the shape {show_shape(x.dims)}"
        )
        raise invalid(ValueError, f"an image of {show_shape(size)} {counts}")
    images = (x.dims[0], _divided(x.dims[1], places.dims[0], "the size of axis 1"))
    padded = padded_size(size, pads)
    zeros = ops.full((*images, math.prod(padded)), 0, x.dtype)
    flat = ops.scatter(zeros, [places], ops.reshape(x, (*images, *places.dims)), 2, "add")
    inner = ops.index(ops.reshape(flat, (*images, *padded)), interior(size, pads))
    return ops.with_shape(ops.copy(inner), (*images, *size))
