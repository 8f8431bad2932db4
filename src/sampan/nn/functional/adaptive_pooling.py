"""Pooling to a given output size, with windows that follow from the size of the input."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from sampan.nn.functional.arguments import (
    along,
    channels_back,
    channels_first,
    expect_axes,
    is_channels_last,
    per_axis,
)
from sampan.runtime import dtypes, generator, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape
from sampan.runtime.ops import pooling
from sampan.runtime.ops.windows import too_small
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api, spelled

# Along one axis: where the windows start and stop, and a length that none of them exceeds.
Windows = tuple[Tensor, Tensor, int]


def _output_size(x: Tensor, rank: int, output_size: Any) -> Shape:
    expect_axes(x, rank + 2)
    if isinstance(output_size, (list, tuple)) and len(output_size) == rank:
        sizes = zip(output_size, x.dims[2:], strict=True)
        output_size = [old if new is None else new for new, old in sizes]
    return per_axis(output_size, rank, "output_size")


def _adaptive_windows(old: int, new: int) -> Windows:
    edges = ops.iota(new) * old
    return edges // new, (edges + (old + new - 1)) // new, symbolic.minimum(old // new + 2, old)


def _even_window(old: Shape, new: Shape) -> dict[str, Any] | None:
    """Return the ordinary pooling that does the same, if the sizes are known to allow one."""
    kernel = [1 if symbolic.same(a, b) else a // b for a, b in zip(old, new, strict=True)]
    if any(isinstance(width, symbolic.Sym) for width in kernel):
        return None
    if not symbolic.same_shape(old, [width * n for width, n in zip(kernel, new, strict=True)]):
        return None
    pads = ((0, 0),) * len(kernel)
    return {"kernel": tuple(kernel), "strides": tuple(kernel), "pads": pads, "ceil_mode": False}


def _window_means(x: Tensor, windows: Windows, axis: int) -> Tensor:
    """Average along one axis. A product with a matrix would spread a NaN to every window."""
    starts, stops, longest = windows
    ends, after = ops.expand_dims(stops, 1), range(1, x.ndim - axis)
    places = ops.expand_dims(starts, 1) + ops.iota(longest)
    inside = ops.expand_dims(places < ends, *(1 + n for n in after))
    found = ops.where(inside, ops.gather(x, [ops.minimum(places, ends - 1)], axis), 0)
    counts = ops.expand_dims(ops.cast(stops - starts, x.dtype), *after)
    return ops.reduce_sum(found / ops.expand_dims(counts, 1), [axis + 1])


def adaptive_average(x: Tensor, size: Shape) -> Tensor:
    """Average [batch, channel, ...] down or up to a spatial `size`."""
    x = ops.as_float(x)
    if whole := [axis for axis, n in enumerate(size, 2) if symbolic.same(n, 1)]:
        x = ops.reduce_mean(x, whole, keepdim=True)
        if len(whole) == len(size):
            return x
    if window := _even_window(x.dims[2:], size):
        return ops.with_shape(pooling.avg_pool(x, exclusive=True, **window), (*x.dims[:2], *size))
    for axis, new in enumerate(size, 2):
        if not symbolic.same(old := x.dims[axis], new):
            x = _window_means(x, _adaptive_windows(old, new), axis)
    return ops.copy(x)


def _average(rank: int, x: Tensor, output_size: Any, data_format: str) -> Tensor:
    last = is_channels_last(data_format, rank)
    x = channels_first(x, last)
    return channels_back(adaptive_average(x, _output_size(x, rank, output_size)), last)


def _maximum(x: Tensor, windows: Sequence[Windows], return_mask: bool) -> Any:
    """Gather every window, repeating its last element up to a common length, and pick the first."""
    rank, parts = len(windows), []
    for axis, (starts, stops, longest) in enumerate(windows):
        steps = along(ops.iota(longest), rank + axis, 2 * rank)
        places = ops.minimum(
            along(starts, axis, 2 * rank) + steps, along(stops - 1, axis, 2 * rank)
        )
        parts.append(places * math.prod(x.dims[3 + axis :]))
    places = functools.reduce(ops.add, parts)
    size = places.dims[:rank]
    places = ops.reshape(places, (math.prod(size), math.prod(places.dims[rank:])))
    rows = ops.reshape(x, (*x.dims[:2], math.prod(x.dims[2:])))
    best = ops.argmax(ops.gather(rows, [places], 2), 3)
    found = ops.gather(places, [ops.iota(places.dims[0]), best])
    y = ops.reshape(ops.take_along_axis(rows, found, 2), (*x.dims[:2], *size))
    if not y.stop_gradient:
        # As in plain pooling, a window that holds a NaN passes no gradient.
        y = ops.where(y == y, y, y.detach())
    return (y, ops.reshape(ops.cast(found, dtypes.int32), y.dims)) if return_mask else y


def _adaptive_maximum(rank: int, x: Tensor, output_size: Any, return_mask: bool) -> Any:
    size = _output_size(x, rank, output_size)
    if not return_mask and (window := _even_window(x.dims[2:], size)):
        return ops.with_shape(pooling.max_pool(x, **window), (*x.dims[:2], *size))
    return _maximum(x, list(map(_adaptive_windows, x.dims[2:], size)), return_mask)


def _fractional_windows(old: int, new: int, width: int, u: Any) -> Windows:
    """Graham's pseudo-random sequence, from "Fractional Max-Pooling" (2014)."""
    symbolic.require(old >= new - 1 + max(width, 1), too_small((old,), (width,)))
    if width:
        step = (old - width) / symbolic.maximum(new - 1, 1)
    else:
        step, base = old / new, old // new
        u = u * symbolic.minimum((base + 2) / step - 1, (old + 1 - base) / step - (new - 1))
    places = ops.cast(ops.iota(new + 1), dtypes.float32)
    edges = ops.cast((places + u) * step, dtypes.int64)
    edges = ops.minimum(edges - ops.index(edges, (0,)), old)
    starts = ops.slice_axis(edges, 0, 0, new)
    stops = ops.minimum(starts + width, old) if width else ops.slice_axis(edges, 0, 1, new + 1)
    return starts, stops, width or old // new + 2


def _fractional_maximum(
    rank: int, x: Tensor, output_size: Any, kernel_size: Any, u: Any, return_mask: bool
) -> Any:
    size = _output_size(x, rank, output_size)
    kernel = per_axis(kernel_size or 0, rank, "kernel_size", 0)
    if u is None:
        u = generator.draw("uniform", (), dtypes.float32)
    elif not 0 < u < 1:
        raise invalid(ValueError, f"random_u must lie strictly between 0 and 1, but got {u}")
    axes = zip(x.dims[2:], size, kernel, strict=True)
    return _maximum(x, [_fractional_windows(*axis, u) for axis in axes], return_mask)


@api
def adaptive_avg_pool1d(x: Tensor, output_size: Any, name: str | None = None) -> Tensor:
    """Average sequences to `output_size`, where None keeps a size."""
    return _average(1, x, output_size, "NCL")


@spelled(return_indices="return_mask")
def adaptive_max_pool1d(
    x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Any:
    """Reduce sequences to `output_size` by maxima; with `return_mask`, also give where they lie."""
    return _adaptive_maximum(1, x, output_size, return_mask)


@api
def adaptive_avg_pool2d(
    x: Tensor, output_size: Any, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Average images to `output_size`, where None keeps a size."""
    return _average(2, x, output_size, data_format)


@spelled(return_indices="return_mask")
def adaptive_max_pool2d(
    x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Any:
    """Reduce images to `output_size` by maxima; with `return_mask`, also give where they lie."""
    return _adaptive_maximum(2, x, output_size, return_mask)


def fractional_max_pool2d(
    x: Tensor,
    output_size: Any,
    kernel_size: Any = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """Take maxima of images over uneven windows, which the number `random_u` places."""
    return _fractional_maximum(2, x, output_size, kernel_size, random_u, return_mask)


@api
def adaptive_avg_pool3d(
    x: Tensor, output_size: Any, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Average volumes to `output_size`, where None keeps a size."""
    return _average(3, x, output_size, data_format)


@spelled(return_indices="return_mask")
def adaptive_max_pool3d(
    x: Tensor, output_size: Any, return_mask: bool = False, name: str | None = None
) -> Any:
    """Reduce volumes to `output_size` by maxima; with `return_mask`, also give where they lie."""
    return _adaptive_maximum(3, x, output_size, return_mask)


def fractional_max_pool3d(
    x: Tensor,
    output_size: Any,
    kernel_size: Any = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """Take maxima of volumes over uneven windows, which the number `random_u` places."""
    return _fractional_maximum(3, x, output_size, kernel_size, random_u, return_mask)
