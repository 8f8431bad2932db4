"""Ops on float16 and bfloat16, each computed in float32 and rounded again, as eager code does."""

from collections.abc import Container
from typing import Any

import ml_dtypes
import numpy as np

from sampan.compiler.backends.native.lowering import refusal
from sampan.compiler.backends.native.spelling.own_ops import own_op
from sampan.compiler.ir.program import Node, Program, Value
from sampan.compiler.passes.rewriting import (
    ANY,
    Sweep,
    again,
    binds_symbols,
    constant,
    constant_of,
    producer,
    rewrite,
)
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DType
from sampan.runtime.op import TensorType
from sampan.runtime.ops.reinterpretation import bitcast
from sampan.runtime.tensor import Tensor, payload, wrap

_HALVES = (dtypes.float16, dtypes.bfloat16)
_FROM = {
    half: own_op(f"from_{half.label}", lambda x: TensorType(x.shape, dtypes.float32))
    for half in _HALVES
}
_TO = {
    half: own_op(f"to_{half.label}", lambda x: TensorType(x.shape, dtypes.int16))
    for half in _HALVES
}
# These would give other results: a step is wider, or a sum is rounded after each of its terms.
_NOT_WIDENED = ("nextafter", "scatter", "bitcast")


def _wide(value: Value, sweep: Sweep) -> Tensor:
    if value.dtype not in _HALVES:
        return wrap(value)
    if (array := constant_of(value)) is not None:
        if (constant, value) not in sweep.memo:
            sweep.memo[constant, value] = constant(array, dtypes.float32)
        return sweep.memo[constant, value]  # type: ignore[no-any-return]
    # With no view between them, one op fuses with the next.
    source = producer(value, "bitcast")
    is_bits = source is not None and source.inputs[0].dtype is dtypes.int16
    bits = wrap(source.inputs[0]) if source and is_bits else bitcast(wrap(value), dtypes.int16)
    return apply(_FROM[value.dtype], bits)


def _as(x: Tensor, dtype: DType) -> Tensor:
    if dtype not in _HALVES:
        return x if x.dtype is dtype else ops.cast(x, dtype)
    x = x if x.dtype in (dtypes.float32, dtypes.float64) else ops.cast(x, dtypes.float32)
    return bitcast(apply(_TO[dtype], x), dtype)


def widen(program: Program, computed: Container[str]) -> None:
    """Rewrite, in place, the nodes of the ops that are `computed` in float32."""

    def rule(node: Node, sweep: Sweep) -> Any:
        name, values = node.op.name, (*node.inputs, *node.outputs)
        if not any(x.dtype in _HALVES for x in values) or node.blocks or name in _NOT_WIDENED:
            return None
        if name == "nonzero":
            node.inputs = [payload(_wide(node.inputs[0], sweep))]
        if binds_symbols(node) or not refusal(node) or not (name in computed or name == "cast"):
            return None
        inputs, dtype = [_wide(x, sweep) for x in node.inputs], values[-1].dtype
        if name == "cast":
            return _as(inputs[0], dtype)
        if name == "scalar":
            return _as(again(node, dtype=dtypes.float64), dtype)
        if "dtype" in node.attrs:
            return None
        result: Any = again(node, *inputs)
        if name == "max_pool":
            # Only the padding is that low.
            is_padding = result == float(np.finfo("float32").min)
            result = ops.where(is_padding, float(ml_dtypes.finfo(dtype.numpy).min), result)
        results = result if node.op.multiple else [result]
        return [_as(new, old.dtype) for new, old in zip(results, node.outputs)]

    nodes = program.walk()
    if any(x.dtype in _HALVES for node in nodes for x in (*node.inputs, *node.outputs)):
        rewrite(program, {ANY: rule})
