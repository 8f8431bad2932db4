"""Paddle's op for each primitive that decomposition leaves."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.ir import Node, Program
from sampan.formats.description import Block, Declared
from sampan.formats.gradient_stops import STOPS
from sampan.formats.writing import alignment, detection, mathematics
from sampan.formats.writing.decomposition import is_lookup, is_open, is_reversal, spare_rows
from sampan.formats.writing.writer import Rule, Writer, exact_in_doubles
from sampan.runtime import dtypes, symbolic
from sampan.runtime.op import Array, TensorType
from sampan.runtime.ops.layout import is_whole
from sampan.runtime.ops.recurrent import MODES

_END = 2**31 - 1
_BYTES = Declared(dtypes.uint8, (-1,))
_VALUE_LISTS = {"float32": "fp32", "float64": "fp64", "int32": "int32", "int64": "int64"}


def _out(node: Node) -> TensorType:
    return node.outputs[0].type


def _as(kind: str, renamed: dict[str, str] | None = None, **fixed: Any) -> Rule:
    """The rule of a primitive that is one of Paddle's ops, with attributes of other names."""

    def rule(writer: Writer, node: Node, *inputs: str, **attrs: Any) -> str | None:
        if is_open(attrs):
            return None
        floats = {k: float(v) if type(v) is int and k != "axis" else v for k, v in attrs.items()}
        named = {(renamed or {}).get(name, name): value for name, value in floats.items()}
        return writer.emit(kind, _out(node), *inputs, **named, **fixed)

    return rule


def _arithmetic(kind: str) -> Rule:
    return lambda writer, node, x, y: writer.binary(kind, _out(node), x, y)


def _constant(writer: Writer, node: Node, value: Array) -> str:
    dtype = _out(node).dtype
    if dtype is dtypes.int64 and ((value > 2**53) | (value < -(2**53))).any():
        parts = (_elements(writer, part, dtype) for part in exact_in_doubles(value))
        return writer.emit("add", _out(node), *parts)
    if dtype.is_floating_point and (missing := np.isnan(value)).any():
        # Paddle 3.3 cannot load a file that holds a NaN.
        terms = (np.where(missing, np.inf, other).astype(value.dtype) for other in (value, 0))
        return writer.emit("subtract", _out(node), *(_elements(writer, x, dtype) for x in terms))
    return _elements(writer, value, dtype)


def _elements(writer: Writer, value: Array, dtype: dtypes.DType) -> str:
    if value.tobytes() == value.flat[:1].tobytes() * value.size:
        return writer.full(value.shape, value.flat[0] if value.size else 0, dtype)
    stored = {dtypes.bool_: dtypes.int32}.get(dtype, dtype)
    values = value.astype(stored.numpy).ravel().tolist()
    lists = {"values": values, f"{_VALUE_LISTS[stored.label]}_values": values}
    type = Declared(stored, value.shape)
    found = writer.emit("assign_value", type, shape=list(value.shape), dtype=stored, **lists)
    return writer.cast(found, dtype)


def _scalar(writer: Writer, node: Node, value: Any, dtype: dtypes.DType) -> str:
    return writer.emit("reshape", _out(node), writer.cast(writer.number(value), dtype), [])


def _iota(writer: Writer, node: Node, size: Any) -> str:
    limits = map(writer.number, (0, size, 1))
    return writer.emit("arange", _out(node), *limits, dtype=dtypes.int64)


def _broadcast(writer: Writer, node: Node, x: str, shape: Any) -> str:
    source = node.inputs[0].node
    if source and source.op.name == "constant" and source.attrs["value"].size == 1:
        if not is_open(shape):
            return writer.full(shape, source.attrs["value"].item(), _out(node).dtype)
        filler = writer.full([1], source.attrs["value"].item(), _out(node).dtype)
        sizes = writer.vector(shape)
        return writer.emit("full_with_tensor", _out(node), filler, sizes, dtype=_out(node).dtype)
    return writer.emit("expand", _out(node), x, writer.vector(shape))


def _dropped_axes(old: Any, new: Any) -> list[int]:
    """Return the axes without which `old` is `new`, or none if it differs in another way."""
    dropped: list[int] = []
    for axis, size in enumerate(old):
        position = axis - len(dropped)
        if position == len(new) or not symbolic.same(size, new[position]):
            dropped.append(axis)
    fits = len(old) - len(dropped) == len(new)
    return dropped if fits and not any(symbolic.differ(old[axis], 1) for axis in dropped) else []


def _reshape(writer: Writer, node: Node, x: str, shape: Any) -> str:
    old = node.inputs[0].shape
    dropped = _dropped_axes(old, shape)
    if any(is_open(old[axis]) for axis in dropped):
        # A reshape with a free size would fold an axis that is not 1 into another. And where a
        # size of 1 stays, it is not known which axes go, so the file insists on the sizes.
        from_the_end = {len(old) - 1 - axis for axis in _dropped_axes(old[::-1], shape[::-1])}
        # Later ops count on the rank too, which a squeeze of an axis that is not 1 would keep.
        if from_the_end != set(dropped) or node.outputs[0] in writer.operands:
            return writer.emit("reshape", _out(node), x, writer.vector(shape))
        return writer.emit("squeeze", _out(node), x, dropped)
    kept = [is_open(n) and i < len(old) and symbolic.same(n, old[i]) for i, n in enumerate(shape)]
    sizes = [0 if same else -1 if is_open(size) else size for size, same in zip(shape, kept)]
    return writer.emit(
        "reshape", _out(node), x, writer.vector(shape) if sizes.count(-1) > 1 else sizes
    )


def _index(writer: Writer, node: Node, x: str, key: Any) -> str:
    axes = [axis for axis, part in enumerate(key) if not is_whole(part)]
    if is_reversal(key[axes[0]]):
        return writer.emit("flip", _out(node), x, axis=axes)
    starts = [0 if key[axis].start is None else key[axis].start for axis in axes]
    ends = [_END if key[axis].stop is None else key[axis].stop for axis in axes]
    bounds = [
        writer.vector([n if is_open(n) else max(-_END, min(n, _END)) for n in numbers])
        for numbers in (starts, ends)
    ]
    steps = [key[axis].step or 1 for axis in axes]
    attrs = {"axes": axes, "infer_flags": [-1 if is_open(key) else 1] * len(axes)}
    if set(steps) == {1}:
        return writer.emit("slice", _out(node), x, *bounds, decrease_axis=[], **attrs)
    return writer.emit("strided_slice", _out(node), x, *bounds, steps, decrease_axis=[], **attrs)


def _flat(pairs: Sequence[Sequence[int]]) -> list[int]:
    return [size for pair in pairs for size in pair]


def _pad(writer: Writer, node: Node, x: str, widths: Any, value: Any) -> str:
    attrs = {"mode": "constant", "pad_value": float(value), "data_format": "NCDHW"}
    return writer.emit("pad3d", _out(node), x, _flat(widths[:1:-1]), **attrs)


def _scatter(writer: Writer, node: Node, x: str, values: str, index: str, **attrs: Any) -> Any:
    if attrs["combine"] == "add":
        return writer.emit("scatter_nd_add", _out(node), x, index, values)
    if attrs["combine"] == "assign":
        return writer.emit("scatter", _out(node), x, index, values, overwrite=True)
    reduce = {"maximum": "amax", "minimum": "amin", "multiply": "mul"}[attrs["combine"]]
    operands = x, index, values
    return writer.emit(
        "put_along_axis", _out(node), *operands, axis=0, reduce=reduce, include_self=True
    )


def _gather(writer: Writer, node: Node, x: str, index: str, axis: int) -> str:
    if is_lookup(node.inputs[0].type, node.inputs[1].type, axis):
        return writer.emit("embedding", _out(node), index, x, padding_idx=-1, sparse=False)
    return writer.emit("gather", _out(node), x, index, axis)


def _from_end(node: Node, axis: int) -> int:
    """Call the last axis -1, as most code does, for the sake of an input of another rank."""
    return -1 if axis == len(node.inputs[0].shape) - 1 else axis


def _softmax(writer: Writer, node: Node, x: str, axis: int) -> str:
    return writer.emit(node.op.name, _out(node), x, axis=_from_end(node, axis))


def _reduction(kind: str) -> Rule:
    def rule(writer: Writer, node: Node, x: str, axes: Any, keepdim: bool) -> str:
        attrs = {"keepdim": keepdim, "reduce_all": False, "dtype": _out(node).dtype}
        named = [_from_end(node, *axes)] if len(axes) == 1 else list(axes)
        return writer.emit(kind, _out(node), x, named, **attrs) if axes else x

    return rule


def _position(kind: str) -> Rule:
    return lambda writer, node, x, axis, keepdim: writer.emit(
        kind,
        _out(node),
        x,
        _from_end(node, axis),
        keepdims=keepdim,
        flatten=False,
        dtype=dtypes.int64,
    )


def _indices(kind: str, writer: Writer, node: Node, x: str, *operands: Any, **attrs: Any) -> str:
    """Add an op that gives values and then their positions, of which only those are wanted."""
    values = TensorType(_out(node).shape, node.inputs[0].dtype)
    return writer.emit(kind, [values, _out(node)], x, *operands, **attrs)[1]


def _top(writer: Writer, node: Node, x: str, k: Any, **attrs: Any) -> str:
    k = writer.vector([k]) if is_open(k) else k
    return _indices("topk", writer, node, x, k, sorted=True, **attrs)


def _geometry(strides: Any, pads: Any, **others: Any) -> dict[str, Any]:
    even = all(before == after for before, after in pads)
    return {
        "strides": strides,
        "paddings": [before for before, _ in pads] if even else _flat(pads),
        "padding_algorithm": "EXPLICIT",
        "data_format": "NCDHW" if len(pads) == 3 else "NCHW",
        **others,
    }


def _conv(writer: Writer, node: Node, x: str, weight: str, **attrs: Any) -> str:
    kind = f"conv{len(attrs['pads'])}d"
    return writer.emit(kind, _out(node), x, weight, **_geometry(**attrs))


def _conv_transpose(writer: Writer, node: Node, y: str, weight: str, groups: int, **a: Any) -> str:
    spare = spare_rows(*(value.shape for value in node.inputs), **a)
    attrs = _geometry(groups=groups, output_padding=spare if any(spare) else [], **a)
    if len(spare) == 2:
        return writer.emit("conv2d_transpose", _out(node), y, weight, [], **attrs)
    return writer.emit("conv3d_transpose", _out(node), y, weight, output_size=[], **attrs)


def _pool(writer: Writer, node: Node, x: str, kernel: Any, **window: Any) -> str | None:
    if is_open((kernel, window)):
        return None
    attrs = {"exclusive": True, "global_pooling": False, "adaptive": False, **_geometry(**window)}
    if node.op.name == "max_pool_indices":
        types = [
            TensorType(_out(node).shape, dtype) for dtype in (node.inputs[0].dtype, dtypes.int32)
        ]
        kind = f"max_pool{len(kernel)}d_with_index"
        return writer.cast(
            writer.emit(kind, types, x, kernel_size=kernel, **attrs)[1], dtypes.int64
        )
    attrs["pooling_type"] = node.op.name.removesuffix("_pool")
    if len(kernel) == 2:
        return writer.emit("pool2d", _out(node), x, list(kernel), **attrs)
    return writer.emit("pool3d", _out(node), x, kernel_size=kernel, **attrs)


def _batch_norm(writer: Writer, node: Node, x: str, *vectors: str, epsilon: float) -> str:
    scale, bias, mean, variance = vectors
    types = [_out(node), *[writer.type(mean)] * 4, _BYTES]
    attrs = {"is_test": True, "use_global_stats": True, "trainable_statistics": False}
    numbers = {"momentum": 0.9, "epsilon": float(epsilon), "data_format": "NCHW"}
    return writer.emit("batch_norm", types, x, mean, variance, scale, bias, **attrs, **numbers)[0]


def _layer_norm(writer: Writer, node: Node, *inputs: str, axis: int, epsilon: float) -> str:
    types = [_out(node), *[TensorType(_out(node).shape[:axis], _out(node).dtype)] * 2]
    attrs = {"epsilon": float(epsilon), "begin_norm_axis": axis}
    return writer.emit("layer_norm", types, *inputs, **attrs)[0]


def _resize(
    writer: Writer, node: Node, x: str, size: Any, scales: Any, mode: str, coordinates: str
) -> str:
    linear = ("linear", "bilinear", "trilinear")[len(size) - 1]
    method = {"linear": linear, "cubic": "bicubic"}.get(mode, mode)
    fixed = [-1] * 3 + ([] if scales or is_open(size) else list(size))
    return writer.emit(
        f"{method}_interp",
        _out(node),
        *(x, writer.vector(size) if is_open(size) and not scales else None, None, None),
        **dict(zip(("out_d", "out_h", "out_w"), fixed[-3:])),
        scale=[float(scale) for scale in scales or ()],
        data_format="NCHW",
        interp_method=method,
        align_corners=coordinates == "align_corners",
        align_mode=int(coordinates == "asymmetric"),
    )


def _recurrent(writer: Writer, node: Node, x: str, *inputs: str, cell: str, reverse: bool) -> Any:
    y, *last = (value.type for value in node.outputs)
    weights, states, lengths = inputs[:4], inputs[4:][: len(last)], inputs[4 + len(last) :]
    layered = TensorType((1, *last[0].shape), y.dtype)
    attrs = {"input_size": writer.type(weights[0]).shape[1], "hidden_size": y.shape[2]}
    attrs |= {"num_layers": 1, "seed": 0, "is_bidirec": False, "is_test": True}
    found, _, final, _ = writer.emit(
        "rnn",
        [y, _BYTES, [layered] * len(last), _BYTES],
        x,
        [writer.emit("unsqueeze", layered, state, [0]) for state in states],
        list(weights),
        writer.cast(lengths[0], dtypes.int32) if lengths else None,
        0,
        mode=next(mode for mode, name in MODES.items() if name == cell),
        dropout_prob=0.0,
        **attrs,
    )
    return [found, *(writer.emit("squeeze", last[0], state, [0]) for state in final)]


def _random(writer: Writer, node: Node, state: str, *given: str, **attrs: Any) -> list[str]:
    shape, common = writer.vector(attrs["shape"]), {"dtype": attrs["dtype"], "seed": 0}
    if attrs["distribution"] in ("uniform", "counted"):
        return [writer.emit("uniform", _out(node), shape, 0.0, 1.0, **common), state]
    if attrs["distribution"] == "normal":
        return [writer.emit("gaussian", _out(node), shape, mean=0.0, std=1.0, **common), state]
    kind = {"gamma": "standard_gamma"}.get(attrs["distribution"], attrs["distribution"])
    dtype = dtypes.int64 if kind == "binomial" else dtypes.float64
    wide = TensorType(_out(node).shape, dtypes.float64)
    operands = [writer.emit("expand", wide, writer.cast(x, wide.dtype), shape) for x in given]
    drawn = writer.emit(kind, TensorType(wide.shape, dtype), *operands)
    return [writer.cast(drawn, attrs["dtype"]), state]


def _copies(writer: Writer, variables: Sequence[str], types: Sequence[Any]) -> list[str]:
    """Paddle's blocks hand on memory rather than values, and both sides must have one type."""
    return [writer.emit("assign", value.type, x) for x, value in zip(variables, types, strict=True)]


def _if(writer: Writer, node: Node, test: str, *inputs: str, split: int, **sides: Program) -> Any:
    blocks: list[Block] = []
    for side, given in ((sides["then"], inputs[:split]), (sides["otherwise"], inputs[split:])):
        with writer.nested() as block:
            block.yields = _copies(writer, writer.run(side, given), node.outputs)
        blocks.append(block)
    return writer.emit_control("if", node, [test], *blocks)


def _while(writer: Writer, node: Node, test: str, *inputs: str, body: Program, count: int) -> Any:
    types = [node.inputs[0], *node.outputs]
    operands = _copies(writer, [test, *inputs[:count]], types)
    with writer.nested() as block:
        block.arguments = [writer.declare(value.type) for value in node.outputs]
        block.yields = _copies(writer, writer.run(body, [*block.arguments, *inputs[count:]]), types)
    return writer.emit_control("while", node, operands, block)


_SAME_NAME = (
    "floor_divide remainder maximum minimum equal not_equal "
    "less_equal greater_equal bitwise_and bitwise_or bitwise_xor bitwise_not floor ceil exp "
    "log sqrt sin cos tanh sigmoid erf expm1 log1p tan asin acos atan sinh cosh asinh acosh atanh "
    "lgamma erfinv atan2 where nonzero relu elu silu gelu take_along_axis"
)
RULES: dict[str, Rule] = {
    **{name: _as(name) for name in _SAME_NAME.split()},
    **{name: _reduction(name) for name in ("sum", "mean", "max", "min", "prod")},
    "abs": lambda writer, node, x: writer.absolute(x),
    **dict.fromkeys(("max_pool", "avg_pool", "max_pool_indices"), _pool),
    **{name: _arithmetic(name) for name in ("add", "subtract", "multiply", "divide")},
    "power": _as("elementwise_pow"),
    "less": _as("less_than"),
    "greater": _as("greater_than"),
    "matmul": _as("matmul", transpose_x=False, transpose_y=False),
    "transpose": _as("transpose"),
    "leaky_relu": _as("leaky_relu", {"alpha": "negative_slope"}),
    "softplus": _as("softplus", beta=1.0, threshold=20.0),
    "hardtanh": _as("hardtanh", {"low": "t_min", "high": "t_max"}),
    "hardsigmoid": _as("hardsigmoid", {"alpha": "slope", "beta": "offset"}),
    "hardswish": _as("hardswish", threshold=6.0, scale=6.0, offset=3.0),
    "search_sorted": _as("searchsorted", out_int32=False),
    "cumprod": _as("cumprod", {"axis": "dim"}, exclusive=False, reverse=False),
    "gather_tree": _as("gather_tree"),
    "argmax": _position("argmax"),
    "argmin": _position("argmin"),
    "item": lambda writer, node, x: x,
    "detach": _as("assign", None, **{STOPS: True}),
    "cast": lambda writer, node, x, dtype: writer.cast(x, dtype),
    "concat": lambda writer, node, *xs, axis: writer.emit("concat", _out(node), list(xs), axis),
    "gather": _gather,
    **dict.fromkeys(("softmax", "log_softmax"), _softmax),
    "pad": _pad,
    "cumsum": lambda writer, node, x, axis: writer.emit(
        "cumsum", _out(node), x, axis, flatten=False, exclusive=False, reverse=False
    ),
    "argsort": lambda writer, node, x, **attrs: _indices(
        "argsort", writer, node, x, stable=True, **attrs
    ),
    "top_positions": _top,
    "constant": _constant,
    "scalar": _scalar,
    "iota": _iota,
    "broadcast_to": _broadcast,
    "reshape": _reshape,
    "index": _index,
    "scatter": _scatter,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "resize": _resize,
    "recurrent": _recurrent,
    "random": _random,
    "scatter_product": functools.partial(_scatter, combine="multiply"),
    "check": lambda writer, node, test, error, message: writer.emit(
        "assert", [], test, [test], summarize=-1, message=message
    ),
    **alignment.RULES,
    **detection.RULES,
    **mathematics.RULES,
    "if": _if,
    "while": _while,
}
