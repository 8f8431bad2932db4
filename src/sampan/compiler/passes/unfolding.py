"""Writes convolutions of small images as one matrix product over the whole batch.

The engine goes through the weights again for each image, which is slow if it cannot pack them
ahead, as in training. With the batch as the last axis, a window's tap is one block of memory, and
the weights and their gradient need no reordering. `batch_last` keeps that layout between them.
"""

import math

import numpy as np

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.batch_last import from_last, to_last
from sampan.compiler.passes.rewriting import Rules, Sweep, constant_of, is_wide_float
from sampan.runtime import ops
from sampan.runtime.op import Array
from sampan.runtime.ops import windows
from sampan.runtime.tensor import Tensor, wrap

# A smaller batch makes the blocks too short to copy quickly.
MIN_BATCH = 4
# Bounds the memory of the unfolded input. Larger images are quick enough one by one.
MAX_UNFOLDED = 1 << 23
# Constant weights run well as they are, unless they are many and the rows are this short.
MAX_PACKED_WIDTH, MIN_PACKED_WEIGHTS = 2, 1 << 16

_ROLES = {"conv": (0, 1, 2), "conv_transpose": (2, 1, 0), "conv_weight": (0, 2, 1)}


def _forward(node: Node) -> list[Value]:
    """Return what has the shape of the forward convolution's input, weight and result."""
    values = node.inputs + node.outputs
    return [values[position] for position in _ROLES[node.op.name]]


def pays(node: Node) -> bool:
    """Whether a node is a convolution that can be unfolded, and is faster so."""
    if node.op.name not in _ROLES:
        return False
    x, weight, y = _forward(node)
    pads = [pad for pair in node.attrs["pads"] for pad in pair]
    sizes = (*x.shape[1:], *weight.shape, *y.shape[1:])
    if not all(type(n) is int for n in (*pads, *sizes)) or min(pads) < 0 or min(sizes) < 1:
        return False
    batch, taps = getattr(x.shape[0], "hint", x.shape[0]) or 0, math.prod(weight.shape[2:])
    if len(x.shape) != 4 or not is_wide_float(x) or batch < MIN_BATCH:
        return False
    if constant_of(weight) is not None:
        narrow = y.shape[3] <= MAX_PACKED_WIDTH and taps > 1 and node.attrs["groups"] == 1
        if not narrow or math.prod(weight.shape) < MIN_PACKED_WEIGHTS:
            return False
    return batch * x.shape[1] * taps * math.prod(y.shape[2:]) <= MAX_UNFOLDED


def _places(node: Node) -> Array:
    """Return the pixel under each [tap, window]. One past the last pixel stands for padding."""
    size, kernel, counts = (value.shape[2:] for value in _forward(node))
    pixels = np.arange(math.prod(size)).reshape(1, 1, *size)
    padded = windows.padded(pixels, node.attrs["pads"], pixels.size)[0, 0]
    taps = windows.taps(counts, kernel, node.attrs["strides"], node.attrs["dilations"])
    return np.stack([padded[tap].ravel() for tap in taps])


def _pixels(x: Value) -> Tensor:
    batch, channels, height, width = x.shape
    return ops.reshape(to_last(x), (channels, height * width, batch))


def _image(x: Tensor, like: Value) -> Tensor:
    return from_last(ops.reshape(x, (*like.shape[1:], like.shape[0])))


def _with_zeros(x: Tensor) -> Tensor:
    channels, _, batch = x.dims
    return ops.concat([x, ops.full((channels, 1, batch), 0, x.dtype)], 1)


def _picked(x: Tensor, places: Array) -> Tensor:
    """Gather pixels of [channel, pixel, batch], where one past the last is zero."""
    if np.array_equal(places.ravel(), np.arange(x.dims[1])):
        return ops.reshape(x, (x.dims[0], *places.shape, x.dims[2]))
    return ops.gather(_with_zeros(x) if places.max() == x.dims[1] else x, [ops.constant(places)], 1)


def _matrices(x: Tensor, groups: int, row_axes: int) -> Tensor:
    """Make a matrix for each group, whose rows are the leading axes."""
    rows, columns = math.prod(x.dims[:row_axes]) // groups, math.prod(x.dims[row_axes:])
    return ops.reshape(x, (rows, columns) if groups == 1 else (groups, rows, columns))


def _conv(x: Value, weight: Value, y: Value, places: Array, groups: int) -> Tensor:
    columns = _matrices(_picked(_pixels(x), places), groups, 2)
    return _image(_matrices(wrap(weight), groups, 1) @ columns, y)


def _conv_weight(x: Value, weight: Value, y: Value, places: Array, groups: int) -> Tensor:
    columns = ops.matrix_transpose(_matrices(_picked(_pixels(x), places), groups, 2))
    return ops.reshape(_matrices(_pixels(y), groups, 1) @ columns, weight.shape)


def _conv_transpose(x: Value, weight: Value, y: Value, places: Array, groups: int) -> Tensor:
    (taps, count), (filters, width, *_) = places.shape, weight.shape
    # The window in which each [tap, pixel] meet, or `count` for none.
    sources = np.full((taps, math.prod(x.shape[2:]) + 1), count)
    np.put_along_axis(sources, places, np.arange(count), 1)
    sources = np.ascontiguousarray(sources[:, :-1])
    if filters == groups:
        columns = _matrices(_picked(_pixels(y), sources), groups, 2)
        kernels = ops.reshape(wrap(weight), (*[groups] * (groups > 1), width, taps))
        return _image(kernels @ columns, x)
    # Each pixel sums its terms. Zeros for those that are missing are cheapest made beforehand.
    missing, grads = sources == count, _pixels(y)
    early = missing.any() and count >= 16
    grads = _with_zeros(grads) if early else grads
    terms = ops.matrix_transpose(_matrices(wrap(weight), groups, 1)) @ _matrices(grads, groups, 1)
    terms = ops.reshape(terms, (x.shape[1], taps * grads.dims[1], y.shape[0]))
    spots = sources + np.arange(taps)[:, None] * grads.dims[1]
    spots = np.where(missing, count if early else terms.dims[1], spots)
    most = max((~missing).sum(0).max(), 1)
    spots = np.take_along_axis(spots, np.argsort(missing, 0, kind="stable")[:most], 0)
    terms = _picked(terms, spots)
    return _image(terms if most == 1 else ops.reduce_sum(terms, 1), x)


_UNFOLDERS = {"conv": _conv, "conv_weight": _conv_weight, "conv_transpose": _conv_transpose}


def _unfold(node: Node, sweep: Sweep) -> Tensor | None:
    if not pays(node):
        return None
    x, weight, y = _forward(node)
    return _UNFOLDERS[node.op.name](x, weight, y, _places(node), node.attrs["groups"])


RULES: Rules = dict.fromkeys(_UNFOLDERS, _unfold)
