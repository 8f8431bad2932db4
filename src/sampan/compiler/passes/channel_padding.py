"""Pads the channels between convolutions to whole SIMD blocks, with weights of zero.

ONNX Runtime computes whole blocks anyway, but leaves its blocked layout, at the price of two
copies, around a pool or a convolution whose channels do not fill them.
"""

import functools
import platform
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, Program, Value
from sampan.compiler.passes.rewriting import ANY, Rules, Sweep, constant_of
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.op import TensorType
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import payload

# Each treats channels separately and keeps finite numbers finite, so a weight of 0 removes them.
PER_CHANNEL = {
    *("relu", "leaky_relu", "hardtanh", "hardsigmoid", "hardswish", "silu", "gelu", "sigmoid"),
    *("tanh", "add", "multiply", "batch_norm", "max_pool", "avg_pool", "resize", "mean"),
}
MIN_CHANNELS = 4


@functools.cache
def channel_block() -> int:
    """Return how many channels the engine computes at once on this processor."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return 1
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return 16 if found & {"X86_V4", "AVX512F"} else 8


def has_constant_weights(node: Node) -> bool:
    """Whether a node is a convolution that the engine can run in its blocked layout."""
    weight = constant_of(node.inputs[1]) if node.op.name == "conv" else None
    return weight is not None and weight.ndim == 4 and weight.dtype == np.float32


def keeps_channels(node: Node) -> bool:
    """Whether each channel of a result of 4 axes comes from that channel of the inputs alone."""
    if has_constant_weights(node):
        x, weight = node.inputs
        depthwise = node.attrs["groups"] == weight.shape[0] > weight.shape[1] == 1
        return depthwise and constant_of(x) is None
    if node.op.name not in PER_CHANNEL or len(node.outputs[0].shape) != 4:
        return False
    if node.op.name == "mean":
        return bool(node.attrs["axes"] == (2, 3) and node.attrs["keepdim"])
    channels = node.outputs[0].shape[1]
    return all(
        len(value.shape) == 4 and symbolic.same(value.shape[1], channels)
        for value in node.inputs
        if constant_of(value) is None
    )


def _paddable(program: Program) -> set[Value]:
    """Return the values that can grow: those whose whole stretch lies between convolutions."""
    linked: dict[Value, list[Value]] = {}
    fixed = [*program.inputs, *program.outputs]
    for node in program.nodes:
        values = [x for x in node.inputs + node.outputs if constant_of(x) is None]
        if keeps_channels(node):
            for value in values:
                linked.setdefault(value, []).extend(values)
        elif has_constant_weights(node) and node.attrs["groups"] == 1:
            for value in values:
                linked.setdefault(value, [])
        else:
            fixed += values
    fixed += [value for value in linked if not _is_ragged(value)]
    while fixed:
        fixed += linked.pop(fixed.pop(), ())
    return set(linked)


def _is_ragged(value: Value) -> bool:
    channels = value.shape[1]
    known = value.dtype is dtypes.float32 and type(channels) is int and channels >= MIN_CHANNELS
    return known and channels % channel_block() != 0


def _grown(value: Value, sizes: dict[int, int], mode: Any = "constant") -> Value:
    array = constant_of(value)
    assert array is not None
    widths = [(0, 0)] * array.ndim
    for axis, size in sizes.items():
        widths[axis] = (0, size - array.shape[axis])
    return payload(ops.constant(np.pad(array, widths, mode)))  # type: ignore[no-any-return]


def _pad(node: Node, sweep: Sweep) -> None:
    if _paddable not in sweep.memo:
        sweep.memo[_paddable] = _paddable(sweep.program)
    paddable = sweep.memo[_paddable]
    if paddable.isdisjoint(node.inputs + node.outputs):
        return
    (result,), sweep.changed = node.outputs, True
    channels = result.shape[1]
    if result in paddable:
        channels += -channels % channel_block()
        result.type = TensorType(replaced(result.shape, 1, channels), result.dtype)
    if node.op.name == "conv":
        if node.attrs["groups"] != 1:
            node.attrs["groups"] = channels
        inputs = node.inputs[0].shape[1] // node.attrs["groups"]
        node.inputs[1] = _grown(node.inputs[1], {0: channels, 1: inputs})
        return
    for position, value in enumerate(node.inputs):
        axis = 0 if node.op.name == "batch_norm" else len(value.shape) - 3
        if value not in paddable and axis >= 0 and value.shape[axis] != 1:
            # Copies of the last channel are harmless wherever it is, a variance included.
            node.inputs[position] = _grown(value, {axis: channels}, "edge")


RULES: Rules = {ANY: _pad}
