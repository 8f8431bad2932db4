"""Rewrites an exported model for another opset, since the compilers of boards need old ones."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper

from sampan.compiler.backends.onnx.model import graphs_in
from sampan.compiler.backends.onnx.schema import OLDEST_OPSET, OPSET


class _Rewriter:
    """`r("Add", x, 1.0)` adds a node. Numbers get the dtype of the node that is being replaced."""

    def __init__(self, model: Any) -> None:
        graphs = graphs_in(onnx.shape_inference.infer_shapes(model).graph)
        stored = [entry for graph in graphs_in(model.graph) for entry in graph.initializer]
        typed = (x for graph in graphs for x in (*graph.input, *graph.value_info, *graph.output))
        self.types = {x.name: x.type.tensor_type for x in typed}
        for x in stored:
            self.types[x.name] = helper.make_tensor_type_proto(x.data_type, x.dims).tensor_type
        self.stored, self.serials = {x.name: x for x in stored}, itertools.count()
        self.graph: Any = None
        self.node: Any = None
        self.nodes: list[Any] = []

    def fresh(self) -> str:
        names = (f"old{serial}" for serial in self.serials)
        return next(name for name in names if name not in self.types)

    def __call__(self, op: str, *operands: Any, **attrs: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        result = self.fresh()
        self.nodes.append(
            helper.make_node(op, inputs, [result], f"{self.node.name}.{result}", **attrs)
        )
        return result

    def constant(self, value: Any) -> str:
        own = np.int64 if isinstance(value, list) else self.dtype(self.node.input[0])
        array = value if isinstance(value, np.ndarray) else np.array(value, own)
        self.graph.initializer.append(numpy_helper.from_array(array, name := self.fresh()))
        return name

    def dtype(self, x: str) -> Any:
        return helper.tensor_dtype_to_np_dtype(self.types[x].elem_type)

    def rank(self, x: str) -> int | None:
        known = x in self.types and self.types[x].HasField("shape")
        return len(self.types[x].shape.dim) if known else None

    def value(self, x: str) -> Any:
        return numpy_helper.to_array(self.stored[x]).tolist() if x in self.stored else None

    def rewrite(self, graph: Any, version: int) -> None:
        self.graph, self.nodes = graph, []
        for self.node in graph.node:
            node = self.node
            since, rule = _RULES.get(node.op_type, (0, None))
            attrs = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
            if rule and version < since and rule(self, *node.input, **attrs):
                self.nodes[-1].output[:] = node.output
            else:
                self.nodes.append(node)
        graph.CopyFrom(_with_nodes(graph, self.nodes))


def _with_nodes(graph: Any, nodes: list[Any]) -> Any:
    return helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)


def _axes_as_attribute(r: _Rewriter, x: str, axes: str = "", **attrs: Any) -> str | None:
    known, keeps = r.value(axes) if axes else [], attrs.pop("noop_with_empty_axes", 0)
    if known is None:
        return None
    if not known:
        return r("Identity", x) if keeps else r(r.node.op_type, x, **attrs)
    return r(r.node.op_type, x, axes=known, **attrs)


def _softmax(r: _Rewriter, x: str, axis: int) -> str:
    """The old op takes all axes from `axis` on for one."""
    if axis == -1 or axis + 1 == r.rank(x):
        return r(r.node.op_type, x, axis=axis)
    shifted = r("Sub", x, r("ReduceMax", x, axes=[axis]))
    total = r("ReduceSum", powers := r("Exp", shifted), axes=[axis])
    is_plain = r.node.op_type == "Softmax"
    return r("Div", powers, total) if is_plain else r("Sub", shifted, r("Log", total))


def _layer_norm(r: _Rewriter, x: str, scale: str, bias: str, axis: int, epsilon: float) -> Any:
    rank, count = r.rank(x), r.rank(scale)
    if not (count := count if rank is None else rank - axis % rank):
        return None
    axes = list(range(-count, 0))
    centred = r("Sub", x, r("ReduceMean", x, axes=axes))
    variance = r("ReduceMean", r("Mul", centred, centred), axes=axes)
    return r(
        "Add", r("Mul", r("Div", centred, r("Sqrt", r("Add", variance, epsilon))), scale), bias
    )


def _gelu(r: _Rewriter, x: str, approximate: bytes) -> str:
    if approximate == b"tanh":
        cubic = r("Add", x, r("Mul", r("Mul", r("Mul", x, x), x), 0.044715))
        gate = r("Tanh", r("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        gate = r("Erf", r("Div", x, math.sqrt(2)))
    return r("Mul", r("Mul", x, r("Add", gate, 1)), 0.5)


def _pad(r: _Rewriter, x: str, pads: str, value: str = "", axes: str = "") -> str | None:
    rank, amounts, chosen = r.rank(x), r.value(pads), r.value(axes)
    if None in (rank, amounts, chosen):
        return None
    table = np.zeros([2, rank or 0], np.int64)
    table[:, chosen] = np.reshape(amounts, (2, -1))
    return r("Pad", x, table.ravel(), value)


def _resize(r: _Rewriter, x: str, region: str, factors: str, *sizes: str, **attrs: Any) -> str:
    empty = np.zeros(0, np.float32)
    return r("Resize", x, region or empty, factors or empty, *sizes, **attrs)


def _reshape(r: _Rewriter, x: str, shape: str, allowzero: int = 0) -> str | None:
    return None if allowzero and 0 in (r.value(shape) or ()) else r("Reshape", x, shape)


def _shape(r: _Rewriter, x: str, start: int = 0, end: int | None = None) -> str | None:
    return None if end is None else r("Slice", r("Shape", x), [start], [end])


def _by_comparing(r: _Rewriter, x: str, *others: str) -> str | None:
    """The old ops take no integers, and ONNX Runtime lacks the old Clip for doubles."""
    if r.dtype(x).kind == "f" and (r.node.op_type, r.dtype(x)) != ("Clip", np.float64):
        return None
    tests = {"Max": ["Less"] * len(others), "Min": ["Greater"] * len(others)}
    for test, limit in zip(tests.get(r.node.op_type, ("Less", "Greater")), others):
        x = r("Where", r(test, x, limit), limit, x) if limit else x
    return x


def _without(name: str, plain: Callable[[Any], bool]) -> Callable[..., str | None]:
    def rule(r: _Rewriter, *inputs: str, **attrs: Any) -> str | None:
        return (
            r(r.node.op_type, *inputs, **attrs)
            if name in attrs and plain(attrs.pop(name))
            else None
        )

    return rule


# The first opset that needs no rule, and the rule, which gives None where it cannot help.
_RULES: dict[str, tuple[int, Callable[..., str | None]]] = {
    **dict.fromkeys(("Max", "Min", "Clip"), (12, _by_comparing)),
    "LessOrEqual": (12, lambda r, x, y: r("Or", r("Less", x, y), r("Equal", x, y))),
    "GreaterOrEqual": (12, lambda r, x, y: r("Or", r("Greater", x, y), r("Equal", x, y))),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum"), (13, _axes_as_attribute)),
    **dict.fromkeys(("Softmax", "LogSoftmax"), (13, _softmax)),
    "Resize": (13, _resize),
    "Reshape": (14, _reshape),
    "HardSwish": (14, lambda r, x: r("Mul", x, r("HardSigmoid", x, alpha=1 / 6, beta=0.5))),
    "Shape": (15, _shape),
    "ScatterElements": (16, _without("reduction", lambda way: way == b"none")),
    "LayerNormalization": (17, _layer_norm),
    **{f"Reduce{name}": (18, _axes_as_attribute) for name in ("Max", "Min", "Mean", "Prod")},
    "Pad": (18, _pad),
    "AveragePool": (19, _without("dilations", lambda steps: set(steps) == {1})),
    "Gelu": (20, _gelu),
}


def _fits(node: Any, version: int, types: dict[str, Any]) -> bool:
    """Whether the op of an opset has the node's attributes, and takes its inputs."""
    if not defs.has(node.op_type, version):
        return False
    schema = defs.get_schema(node.op_type, version)
    if len(node.input) > schema.max_input:
        return False
    for entry in node.attribute:
        late = entry.name == "reduction" and entry.s in (b"max", b"min") and version < 18
        if late or entry.name not in schema.attributes:
            return False
    formals = itertools.chain(schema.inputs, itertools.repeat(schema.inputs[-1]))
    return all(
        f"tensor({onnx.TensorProto.DataType.Name(types[x].elem_type).lower()})" in formal.types
        for x, formal in zip(node.input, formals)
        if x in types and types[x].elem_type
    )


def change_opset(model: Any, version: int) -> None:
    """Rewrite a model in place, or raise NotImplementedError with the ops that need a newer one."""
    if not OLDEST_OPSET <= version <= (newest := defs.onnx_opset_version()):
        raise ValueError(f"the ONNX opset must be from {OLDEST_OPSET} to {newest}, not {version}")
    rewriter, problems = _Rewriter(model), set()
    # Rewriting a graph copies those that are nested in it, so they come first.
    for graph in reversed(graphs_in(model.graph)):
        rewriter.rewrite(graph, version)
    graphs = graphs_in(model.graph)
    for node in (node for graph in graphs for node in graph.node):
        if not _fits(node, version, rewriter.types):
            later = (n for n in range(version, OPSET) if _fits(node, n, rewriter.types))
            origin = node.name.partition(".")[0]
            problems.add(f"\n  {origin}: its {node.op_type} needs opset {next(later, OPSET)}")
    if problems:
        listed = "".join(sorted(problems))
        raise NotImplementedError(f"the model cannot be exported to ONNX opset {version}:{listed}")
    read = {name for graph in graphs for node in graph.node for name in node.input}
    for graph in graphs:
        for position in reversed(range(len(graph.initializer))):
            if graph.initializer[position].name not in read:
                del graph.initializer[position]
    model.opset_import[0].version = version
    model.ir_version = helper.find_min_ir_version_for(model.opset_import)
