"""The table from op to lowering, and the walk that applies it to the nodes of a program."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sampan.compiler.backends.onnx.emitter import Emitter, Unsupported, Wire, describe, is_static
from sampan.compiler.backends.onnx.schema import ELEMENT_TYPES
from sampan.compiler.ir.program import Node, Program, Value, scalars_in
from sampan.runtime import dtypes
from sampan.runtime.dtypes import DType
from sampan.runtime.symbolic import Sym

F = TypeVar("F", bound=Callable[..., Any])
SINGLE, FLOATS = (dtypes.float32,), (dtypes.float32, dtypes.float64)

# ONNX Runtime has few kernels for these, and narrowing the wider result gives NumPy's.
_WIDER = dict.fromkeys((dtypes.bool_, dtypes.int8, dtypes.uint8, dtypes.int16), dtypes.int32) | {
    dtypes.float16: dtypes.float32
}
# The attributes in which lowerings expect symbols.
_OPEN = frozenset({"shape", "size", "key", "widths", "value", "pads", "kernel", "k"})
# These keep finite numbers finite.
_TAME = {"conv", "conv_each", "conv_transpose", "add", "multiply", "batch_norm", "mean", "resize"}
_TAME |= {"relu", "leaky_relu", "hardtanh", "hardswish", "silu", "gelu", "max_pool", "avg_pool"}
_TAME |= {
    "concat",
    "index",
    "reshape",
    "transpose",
    "pad",
    "sigmoid",
    "hardsigmoid",
    "tanh",
    "clip",
}


class Lowering(NamedTuple):
    """`function(g, *wires, **attrs)` gives a wire, or a list of them for several results."""

    function: Callable[..., Any]
    widens: bool
    only: Sequence[DType]


LOWERINGS: dict[str, Lowering] = {}

_LAPACK = "it needs LAPACK"
OTHER_BOXES = "ONNX's ops on boxes have other rules"
# The ops that are left to NumPy on purpose, and why. Their blocks still run on the engine.
NUMPY_ONLY = {
    "random": "draws come from the eager generator",
    "while_gradient": "it keeps the state of every turn of the loop",
    **dict.fromkeys(
        ("recurrent_kept", "recurrent_grad"), "ONNX has no gradient of a recurrent layer"
    ),
    "row_ranks": "ONNX does not order rows as NumPy does",
    "dft": "ONNX has no complex arithmetic",
    **dict.fromkeys(("cholesky", "eig", "eigh", "lu", "qr", "row_order", "svd"), _LAPACK),
    **dict.fromkeys(("det", "matrix_exp", "slogdet", "solve"), _LAPACK),
    **dict.fromkeys(("region_argmax", "region_spread", "multiclass_nms"), OTHER_BOXES),
    "search_sorted": "ONNX has no binary search",
    **dict.fromkeys(("complex", "conjugate", "imaginary_part"), "ONNX has no complex arithmetic"),
    **dict.fromkeys(("cumprod", "cummax", "logcumsumexp"), "ONNX has no scan but the sum"),
    **dict.fromkeys(("ctc", "transducer", "gather_tree"), "ONNX has no such dynamic program"),
    **dict.fromkeys(
        ("bitcast", "binary_exponent", "copysign", "nextafter"), "ONNX cannot read a number's bits"
    ),
    **dict.fromkeys(
        ("erfinv", "gammaincc", "gcd", "i0e", "i1e", "lgamma", "polygamma"),
        "ONNX has no such function",
    ),
}


def lowers(*names: str, widens: bool = True, only: Sequence[DType] = ()) -> Callable[[F], F]:
    """Register a lowering. With `widens`, narrow inputs come as float32 or int32.

    `only` lists the dtypes that the first input may then have. Results are cast as needed.
    """

    def register(function: F) -> F:
        LOWERINGS.update(dict.fromkeys(names, Lowering(function, widens, only)))
        return function

    return register


def widen(g: Emitter, x: Wire) -> Wire:
    """Return `x` in a dtype for which there are kernels."""
    return g.cast(x, _WIDER.get(x.dtype, x.dtype))


def lower_nodes(g: Emitter, program: Program, inputs: Sequence[Wire]) -> list[Wire]:
    """Emit a program's nodes and return its outputs. Those that cannot be go in `model.refused`."""
    wires: dict[Value, Wire] = {}

    def define(values: Sequence[Value], results: Sequence[Wire]) -> None:
        for value, result in zip(values, results, strict=True):
            wire = wires[value] = Wire(result.name, value.dtype, value.shape, result.array)
            for axis, unknown in value.binds:
                g.bind(unknown, wire, axis)
            # A part of a program lacks the values that bind the symbols in its shapes.
            for axis, size in enumerate(value.shape):
                if isinstance(size, Sym) and size.op == "symbol" and not g.is_bound(size):
                    g.bind(size, wire, axis)

    define(program.inputs, inputs)
    for node in program.nodes:
        for value in node.inputs:
            g.model.users.setdefault(value, []).append(node)
    for node in program.nodes:
        try:
            results = _lower_node(g, node, [wires[value] for value in node.inputs])
        except Unsupported as reason:
            g.model.refused[node] = str(reason)
            results = [g.fresh(value.dtype) for value in node.outputs]
        define(node.outputs, results)
        if node.op.name in _TAME and all(_is_finite(g, x, wires[x]) for x in node.inputs):
            g.model.finite.update(node.outputs)
    return [wires[value] for value in program.outputs]


def _is_finite(g: Emitter, value: Value, wire: Wire) -> bool:
    return value in g.model.finite if wire.array is None else bool(np.isfinite(wire.array).all())


def _lower_node(g: Emitter, node: Node, inputs: list[Wire]) -> list[Wire]:
    if node.op.name not in LOWERINGS:
        raise Unsupported(NUMPY_ONLY.get(node.op.name, "ONNX has no such op"))
    function, widens, only = LOWERINGS[node.op.name]
    for value in (*node.inputs, *node.outputs):
        if value.dtype not in ELEMENT_TYPES:
            raise Unsupported(f"ONNX Runtime does not compute in {value.dtype.label}")
    if only and _WIDER.get(inputs[0].dtype, inputs[0].dtype) not in only:
        raise Unsupported(f"ONNX Runtime has no {inputs[0].dtype.label} kernel for it")
    for name, attr in node.attrs.items():
        if name not in _OPEN and next(scalars_in(attr), None) is not None:
            raise Unsupported(f"its {name} is known only when the graph runs")
    g.node = node
    found = function(g, *([widen(g, x) for x in inputs] if widens else inputs), **node.attrs)
    pairs = zip(found if node.op.multiple else [found], node.outputs, strict=True)
    results = [g.cast(result, value.dtype) for result, value in pairs]
    for result, value in zip(results, node.outputs):
        # ONNX Runtime fuses and reuses more where it knows which open sizes are equal.
        is_new = result.array is None and all(result.name != x.name for x in inputs)
        if is_new and (node.blocks or not is_static(value.shape)):
            describe(g.proto.value_info, result.name, value.dtype, value.shape)
    return results


def add_outputs(g: Emitter, outputs: Sequence[Wire], keeping: Iterable[str] = ()) -> None:
    """Make wires the outputs of a graph, each under a new name unless it is one of `keeping`."""
    unused = set(keeping)
    for x in outputs:
        name = x.name if x.name in unused else g("Identity", x).name
        unused.discard(name)
        describe(g.proto.output, name, x.dtype, x.shape)
