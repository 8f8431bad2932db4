"""Windows over three axes or more, and their gradients, as those over slices of the first axis."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.native.lowering.convolutions import odd_convolution
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, again
from sampan.runtime import ops, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops import pooling
from sampan.runtime.ops.layout import ALL, Key
from sampan.runtime.tensor import Tensor, wrap


def _slices(x: Tensor) -> Tensor:
    """Take the first spatial axis into the batch. The channels stay innermost in memory."""
    batch, channels, depth, *size = x.dims
    flat = ops.with_shape(ops.move_axis(x, 1, -1), (batch * depth, *size, channels))
    return ops.move_axis(flat, -1, 1)


def _stacked(slices: Tensor, batch: Any, depth: Any, size: Sequence[Any]) -> Tensor:
    """Undo `_slices`, and give the other spatial axes a size with the same elements."""
    shape = batch, depth, *size, slices.dims[1]
    return ops.move_axis(ops.with_shape(ops.move_axis(slices, 1, -1), shape), -1, 1)


def _within(node: Node) -> dict[str, Any]:
    """Return the attributes for the slices."""
    names = ("kernel", "strides", "pads", "dilations", "size")
    return {name: node.attrs[name][1:] for name in names if name in node.attrs}


def _across(node: Node) -> dict[str, Any]:
    """Return the attributes for a pooling across the slices, each of which is one line."""
    alone = {"kernel": 1, "strides": 1, "pads": (0, 0)}
    return {name: (node.attrs[name][0], one) for name, one in alone.items()}


def _as_lines(slices: Tensor, x: Tensor) -> Tensor:
    return _stacked(slices, x.dims[0], x.dims[2], [math.prod(slices.dims[2:])])


def _split_lines(lines: Tensor, size: Shape) -> Tensor:
    return _stacked(lines, lines.dims[0], lines.dims[2], size)


def _pooled_in_turn(node: Node, sweep: Sweep) -> Any:
    """Pool each slice of the first axis, and then across the slices."""
    x = wrap(node.inputs[0])
    if len(node.attrs["kernel"]) < 3:
        return None
    slices = again(node, _slices(x), **_within(node))
    return _split_lines(again(node, _as_lines(slices, x), **_across(node)), slices.dims[2:])


def _unpooled_in_turn(node: Node, sweep: Sweep) -> Any:
    """The first maximum is the first in the first slice that has one, so both go in turn."""
    if len(node.attrs["kernel"]) < 3:
        return None
    grad, (batch, _, depth, *size) = wrap(node.inputs[0]), node.outputs[0].shape
    counts = grad.dims[3:]
    lines = _stacked(grad, batch, grad.dims[2], [math.prod(counts)])
    if node.op.name == "avg_pool_grad":
        lines = again(node, lines, **_across(node), size=(depth, lines.dims[3]))
        slices = again(node, _slices(_split_lines(lines, counts)), **_within(node))
    else:
        x = wrap(node.inputs[1])
        peaks = pooling.max_pool(_slices(x), **(node.attrs | _within(node)))
        lines = again(node, lines, _as_lines(peaks, x), **_across(node))
        slices = again(node, _slices(_split_lines(lines, counts)), _slices(x), **_within(node))
    return _stacked(slices, batch, depth, size)


def _reached(node: Node, taps: int, count: Any) -> list[Key]:
    """Return the slices of a padded input that each tap along the first axis meets."""
    stride, dilation = node.attrs["strides"][0], node.attrs["dilations"][0]
    starts = range(0, taps * dilation, dilation)
    return [(ALL, ALL, slice(n, n + (count - 1) * stride + 1, stride)) for n in starts]


def _met(node: Node, taps: int, count: Any) -> list[Tensor]:
    """Return what each tap along the first axis meets of the first input, as slices."""
    x = wrap(node.inputs[0])
    symbolic.require(count > 0, ValueError("the input is smaller than the window"))
    x = ops.pad(x, [(0, 0), (0, 0), node.attrs["pads"][0], *[(0, 0)] * (x.ndim - 3)], 0)
    shape = (*x.dims[:2], count, *x.dims[3:])
    return [
        _slices(ops.with_shape(ops.index(x, key), shape)) for key in _reached(node, taps, count)
    ]


def _is_deep(node: Node, weight: Value) -> bool:
    return len(weight.shape) > 4 and odd_convolution(node) is None


def _is_depthwise(node: Node) -> bool:
    weight = node.inputs[1]
    return _is_deep(node, weight) and weight.shape[:2] == (node.attrs["groups"], 1)


def _taps(node: Node) -> list[Tensor]:
    weight = wrap(node.inputs[1])
    return [ops.index(weight, (ALL, ALL, tap)) for tap in range(weight.dims[2])]


def _depthwise_by_taps(node: Node, sweep: Sweep) -> Any:
    if not _is_depthwise(node):
        return None
    (batch, _, count, *size), weights = node.outputs[0].shape, _taps(node)
    pairs = zip(_met(node, len(weights), count), weights)
    total = functools.reduce(ops.add, (again(node, *pair, **_within(node)) for pair in pairs))
    return _stacked(total, batch, count, size)


def _transposed_by_taps(node: Node, sweep: Sweep) -> Any:
    if not _is_depthwise(node):
        return None
    y, weights = wrap(node.inputs[0]), _taps(node)
    (batch, channels, depth, *size), (before, after) = node.outputs[0].shape, node.attrs["pads"][0]
    padded = batch, before + depth + after, *size, channels
    total = ops.move_axis(ops.full(padded, 0, y.dtype), -1, 1)
    for key, weight in zip(_reached(node, len(weights), y.dims[2]), weights):
        part = _stacked(again(node, _slices(y), weight, **_within(node)), batch, y.dims[2], size)
        old = ops.index(total, key)
        total = ops.index_update(total, old + ops.with_shape(part, old.dims), key)
    return ops.slice_axis(total, 2, before, before + depth)


def _weight_by_taps(node: Node, sweep: Sweep) -> Any:
    if not _is_deep(node, node.outputs[0]):
        return None
    y = wrap(node.inputs[1])
    met = _met(node, node.attrs["kernel"][0], y.dims[2])
    return ops.stack([again(node, x, _slices(y), **_within(node)) for x in met], 2)


RULES: Rules = {
    **dict.fromkeys(("max_pool", "avg_pool"), _pooled_in_turn),
    **dict.fromkeys(("max_pool_grad", "avg_pool_grad"), _unpooled_in_turn),
    "conv": _depthwise_by_taps,
    "conv_transpose": _transposed_by_taps,
    "conv_weight": _weight_by_taps,
}
