"""Keeps images as [channel, height, width, batch] from one unfolded convolution to the next.

Each rule does an op in that layout and transposes back, which cancels with the next one's start.
"""

import math
from typing import Any

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep, again, producer
from sampan.runtime import ops
from sampan.runtime.ops.elementwise import ELEMENTWISE
from sampan.runtime.tensor import Tensor, wrap

_TO_LAST, _FROM_LAST = (1, 2, 3, 0), (3, 0, 1, 2)


def to_last(x: Value) -> Tensor:
    """Move the batch axis to the end, of an image or of what broadcasts to one."""
    if not x.shape:
        return wrap(x)
    return ops.transpose(ops.expand_dims(wrap(x), *range(4 - len(x.shape))), _TO_LAST)


def from_last(x: Tensor) -> Tensor:
    """Move the batch axis back to the front."""
    return ops.transpose(x, _FROM_LAST)


def _is_held_last(x: Value) -> bool:
    source = producer(x, "transpose")
    return source is not None and source.attrs["perm"] == _FROM_LAST


def _elementwise(node: Node, sweep: Sweep) -> Any:
    if len(node.outputs[0].shape) != 4 or not any(map(_is_held_last, node.inputs)):
        return None
    return from_last(again(node, *map(to_last, node.inputs)))


def _reduction(node: Node, sweep: Sweep) -> Any:
    (x,), axes, keepdim = node.inputs, node.attrs["axes"], node.attrs["keepdim"]
    if not _is_held_last(x) or not (keepdim or 0 in axes):
        return None
    result = again(node, to_last(x), axes=tuple(sorted(_FROM_LAST[axis] for axis in axes)))
    return from_last(result) if keepdim else result


def _sum(node: Node, sweep: Sweep) -> Any:
    """A sum over the batch and then over the pixels is now one over adjacent elements."""
    inner = sweep.sole(node.inputs[0], "sum")
    if inner is None or inner.attrs["keepdim"] or node.attrs["keepdim"]:
        return _reduction(node, sweep)
    (x,), first = inner.inputs, inner.attrs["axes"]
    left = [axis for axis in range(len(x.shape)) if axis not in first]
    return again(node, x, axes=tuple(sorted([*first, *(left[i] for i in node.attrs["axes"])])))


def _moments(node: Node, sweep: Sweep) -> Any:
    if not _is_held_last(node.inputs[0]):
        return None
    x, axes = to_last(node.inputs[0]), (1, 2, 3)
    mean = ops.reduce_mean(x, axes)
    centred = x - ops.expand_dims(mean, *axes)
    return [mean, ops.reduce_mean(centred * centred, axes)]


def _batch_norm(node: Node, sweep: Sweep) -> Any:
    if not _is_held_last(node.inputs[0]):
        return None
    x = to_last(node.inputs[0])
    rows = ops.reshape(x, (1, x.dims[0], math.prod(x.dims[1:])))
    return from_last(ops.reshape(again(node, rows, *node.inputs[1:]), x.dims))


def _concat(node: Node, sweep: Sweep) -> Any:
    if not all(map(_is_held_last, node.inputs)):
        return None
    return from_last(again(node, *map(to_last, node.inputs), axis=_FROM_LAST[node.attrs["axis"]]))


def rules() -> Rules:
    """Return the table, for the elementwise ops that are defined by now."""
    return {
        **dict.fromkeys(ELEMENTWISE, _elementwise),
        "sum": _sum,
        "mean": _reduction,
        "moments": _moments,
        "batch_norm": _batch_norm,
        "concat": _concat,
    }
