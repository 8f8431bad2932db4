"""Turns a lowered program into a model of standard ops that stands on its own."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.onnx.model import graphs_in, lower
from sampan.compiler.backends.onnx.schema import ELEMENT_TYPES
from sampan.compiler.ir.program import Node, Program
from sampan.runtime.dtypes import DTYPES


def standalone_model(program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
    """Return the ModelProto of a program, whose inputs and outputs get these names."""
    names = [*inputs, *outputs]
    if (len(inputs), len(outputs)) != (len(program.inputs), len(program.outputs)):
        counts = f"{len(program.inputs)} inputs and {len(program.outputs)} outputs"
        raise ValueError(f"the model has {counts}, but got the names {inputs} and {outputs}")
    if len(set(names)) < len(names) or not all(names):
        raise ValueError(f"each input and output needs a name of its own, but got {names}")
    lowered = lower(program, portable=True)
    problems = [_problem(node, why) for node, why in lowered.refused.items() if _is_cause(node)]
    for name, value in zip(names, [*program.inputs, *program.outputs]):
        if value.dtype not in ELEMENT_TYPES:
            problems.append(f"{name}: its dtype is {value.dtype.label}")
    if problems or not outputs:
        listed = "".join(f"\n  {line}" for line in dict.fromkeys(problems or ["it has no outputs"]))
        raise NotImplementedError(f"the model cannot be exported to ONNX:{listed}")
    graph = lowered.proto.graph
    for name, array in lowered.weights.items():
        code = ELEMENT_TYPES[DTYPES[array.dtype]]
        graph.initializer.add(name=name, data_type=code, dims=array.shape, raw_data=array.tobytes())
    _rename(graph, dict(zip([entry.name for entry in (*graph.input, *graph.output)], names)))
    return lowered.proto


def _is_cause(node: Node) -> bool:
    return node.op.name not in ("if", "while")


def _problem(node: Node, why: str) -> str:
    return f"{node.op.name}: {why}" + (f" ({node.location})" if node.location else "")


def _rename(top: Any, given: dict[str, str]) -> None:
    taken = set(given.values())

    def renamed(name: str) -> str:
        if name in given:
            return given[name]
        while name in taken:
            name += "_"
        return name

    for graph in graphs_in(top):
        for entry in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            entry.name = renamed(entry.name)
        for node in graph.node:
            node.input[:] = map(renamed, list(node.input))
            node.output[:] = map(renamed, list(node.output))
