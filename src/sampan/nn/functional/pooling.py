"""Pooling with a window of fixed size, and unpooling."""

import functools
import math
from typing import Any

from sampan.nn.functional.arguments import (
    along,
    channels_back,
    channels_first,
    expect_axes,
    expect_same_shape,
    is_channels_last,
    per_axis,
    read_padding,
)
from sampan.nn.functional.input import checked_ids
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape
from sampan.runtime.ops import pooling
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api

Window = dict[str, Any]


def _prepare(
    rank: int, x: Tensor, data_format: str, kernel: Any, stride: Any, padding: Any, ceil_mode: bool
) -> tuple[Tensor, bool, Window]:
    last = is_channels_last(data_format, rank)
    expect_axes(x, rank + 2)
    x, kernel = channels_first(x, last), per_axis(kernel, rank, "kernel_size")
    strides = kernel if stride is None else per_axis(stride, rank, "stride")
    pads = read_padding(padding, x.dims[2:], kernel, strides, last)
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise invalid(ValueError, 'ceil_mode must be False when the padding is "VALID"')
    return (
        x,
        last,
        {"kernel": kernel, "strides": strides, "pads": pads, "ceil_mode": bool(ceil_mode)},
    )


def _max_pool(x: Tensor, last: bool, window: Window, return_mask: bool) -> Any:
    y = channels_back(pooling.max_pool(x, **window), last)
    if not return_mask:
        return y
    return y, channels_back(ops.cast(pooling.max_pool_indices(x, **window), dtypes.int32), last)


def _met(x: Tensor, size: Shape, window: Window) -> Tensor:
    """Count what each window meets of `x` with its leading padding on both sides."""
    counts = []
    for axis, (before, _) in enumerate(window["pads"]):
        starts = ops.iota(size[axis]) * window["strides"][axis] - before
        stops = ops.minimum(starts + window["kernel"][axis], x.dims[2 + axis] + before)
        counts.append(along(stops - starts, axis, len(size)))
    return ops.cast(functools.reduce(ops.multiply, counts), x.dtype)


def _window_sums(x: Tensor, window: Window) -> Tensor:
    pads = pooling.covering_pads(x.dims[2:], **window)
    whole = {**window, "pads": pads, "ceil_mode": False}
    return pooling.avg_pool(x, exclusive=False, **whole) * math.prod(window["kernel"])


def _avg_pool(
    x: Tensor, last: bool, window: Window, exclusive: bool, divisor: Any = None
) -> Tensor:
    x = ops.as_float(x)
    if exclusive or all(symbolic.same(*pad) for pad in window["pads"]):
        y = pooling.avg_pool(x, exclusive=bool(exclusive), **window)
    else:
        # Where the two sides differ, Paddle counts as if both were like the first.
        y = _window_sums(x, window)
        y = y / _met(x, y.dims[2:], window)
    if divisor is not None:
        if divisor <= 0:
            raise invalid(ValueError, f"divisor_override must be positive, but got {divisor}")
        y = y * (math.prod(window["kernel"]) / divisor)
    return channels_back(y, last)


def _lp_pool(x: Tensor, last: bool, window: Window, norm_type: float) -> Tensor:
    if norm_type == 0:
        raise invalid(ValueError, "norm_type cannot be 0")
    if norm_type == math.inf:
        return channels_back(pooling.max_pool(x, **window), last)
    sums = _window_sums(ops.power(x, float(norm_type)), window)
    return channels_back(ops.power(sums, 1 / norm_type), last)


def _unpool(x: Tensor, last: bool, window: Window, indices: Tensor, output_size: Any) -> Tensor:
    indices, rank = channels_first(indices, last), x.ndim - 2
    expect_same_shape(x, indices, "the input and the indices")
    if output_size is None:
        axes = zip(x.dims[2:], window["kernel"], window["strides"], window["pads"], strict=True)
        size = tuple((n - 1) * stride + width - sum(pad) for n, width, stride, pad in axes)
    else:
        size = ops.as_ints(output_size)
        if len(size) == rank + 2:
            size = size[1:-1] if last else size[2:]
        size = per_axis(size, rank, "output_size")
    rows, total = (*x.dims[:2], math.prod(x.dims[2:])), math.prod(size)
    places = ops.along_axis(checked_ids(ops.reshape(indices, rows), total, "indices"), 2)
    y = ops.scatter(ops.full((*rows[:2], total), 0, x.dtype), places, ops.reshape(x, rows))
    return channels_back(ops.reshape(y, (*rows[:2], *size)), last)


@api
@fusible(10)
def max_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """Take the maximum of each window of sequences; with `return_mask`, also where it lies."""
    prepared = _prepare(1, x, "NCL", kernel_size, stride, padding, ceil_mode)
    return _max_pool(*prepared, return_mask)


@api
@fusible(10)
def avg_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """Average each window of sequences; with `exclusive`, the padding does not count."""
    prepared = _prepare(1, x, "NCL", kernel_size, stride, padding, ceil_mode)
    return _avg_pool(*prepared, exclusive)


@api
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str = "NCL",
    output_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Put the results of `max_pool1d` back where they were found, among zeros."""
    prepared = _prepare(1, x, data_format, kernel_size, stride, padding, False)
    return _unpool(*prepared, indices, output_size)


@api
def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Return `sum(x ** p) ** (1 / p)` over each window of sequences."""
    prepared = _prepare(1, x, data_format, kernel_size, stride, padding, ceil_mode)
    return _lp_pool(*prepared, norm_type)


@api
@fusible(10)
def max_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """Take the maximum of each window of images; with `return_mask`, also where it lies."""
    prepared = _prepare(2, x, data_format, kernel_size, stride, padding, ceil_mode)
    return _max_pool(*prepared, return_mask)


@api
@fusible(10)
def avg_pool2d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Average each window of images; with `exclusive`, the padding does not count."""
    prepared = _prepare(2, x, data_format, kernel_size, stride, padding, ceil_mode)
    return _avg_pool(*prepared, exclusive, divisor_override)


@api
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str = "NCHW",
    output_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Put the results of `max_pool2d` back where they were found, among zeros."""
    prepared = _prepare(2, x, data_format, kernel_size, stride, padding, False)
    return _unpool(*prepared, indices, output_size)


@api
def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Return `sum(x ** p) ** (1 / p)` over each window of images."""
    prepared = _prepare(2, x, data_format, kernel_size, stride, padding, ceil_mode)
    return _lp_pool(*prepared, norm_type)


@api
def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """Take the maximum of each window of volumes; with `return_mask`, also where it lies."""
    prepared = _prepare(3, x, data_format, kernel_size, stride, padding, ceil_mode)
    return _max_pool(*prepared, return_mask)


@api
def avg_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Average each window of volumes; with `exclusive`, the padding does not count."""
    prepared = _prepare(3, x, data_format, kernel_size, stride, padding, ceil_mode)
    return _avg_pool(*prepared, exclusive, divisor_override)


@api
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    data_format: str = "NCDHW",
    output_size: Any = None,
    name: str | None = None,
) -> Tensor:
    """Put the results of `max_pool3d` back where they were found, among zeros."""
    prepared = _prepare(3, x, data_format, kernel_size, stride, padding, False)
    return _unpool(*prepared, indices, output_size)
