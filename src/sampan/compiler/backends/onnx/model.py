"""Lowers a whole program to an ONNX model."""

from typing import Any, NamedTuple

from sampan.compiler.backends.onnx.emitter import SCALAR_DTYPES, Emitter, Model, describe
from sampan.compiler.backends.onnx.schema import (
    ELEMENT_TYPES,
    ENGINE_DOMAIN,
    IR_VERSION,
    OPSET,
    messages,
)
from sampan.compiler.backends.onnx.table import add_outputs, lower_nodes
from sampan.compiler.ir.program import Node, Program
from sampan.runtime.op import Array
from sampan.runtime.symbolic import Sym

OPS_WITH_BODIES = ("If", "Loop", "Scan")


class Lowered(NamedTuple):
    """A ModelProto and what goes with it. It is of use only if nothing was refused."""

    proto: Any
    # The large constants, which the proto does not list yet.
    weights: dict[str, Array]
    # The name of each input of the program, or None if the model does not read it.
    inputs: list[str | None]
    # The symbols from around the program, by the names of the further inputs that take them.
    symbols: dict[str, Sym]
    refused: dict[Node, str]
    origins: dict[str, Node]


def lower(program: Program, portable: bool = False) -> Lowered:
    """Lower every node that can be. A `portable` model is one to export."""
    model = Model(portable)
    g = Emitter(model)
    inputs = [g.fresh(value.dtype, value.shape) for value in program.inputs]
    outputs = lower_nodes(g, program, inputs)
    # A program that only checks still needs an output to be run for.
    outputs = [x for x in outputs if x.dtype in ELEMENT_TYPES] or [g.scalar(True)]
    # An Identity copies what other nodes read too, such as an optimizer's new moments.
    sums = {node.output[0] for node in g.proto.node if node.op_type == "Add" and not portable}
    add_outputs(g, outputs, sums)
    read = _names_read(g.proto)
    names = [x.name if portable or x.name in read else None for x in inputs]
    for name, x in zip(names, inputs):
        if name and x.dtype in ELEMENT_TYPES:
            describe(g.proto.input, name, x.dtype, x.shape)
    for name, unknown in model.symbols.items():
        describe(g.proto.input, name, SCALAR_DTYPES[unknown.kind], ())
    opsets = [{"domain": "", "version": OPSET}]
    opsets += [] if portable else [{"domain": ENGINE_DOMAIN, "version": 1}]
    proto = messages().ModelProto(
        ir_version=IR_VERSION,
        producer_name="sampan",
        opset_import=opsets,
        graph=g.proto,
    )
    return Lowered(proto, model.weights, names, model.symbols, model.refused, model.origins)


def graphs_in(graph: Any) -> list[Any]:
    """Return a GraphProto and all that are nested in it."""
    owners = (node for node in graph.node if node.op_type in OPS_WITH_BODIES)
    return [graph, *(inner for node in owners for a in node.attribute for inner in graphs_in(a.g))]


def _names_read(graph: Any) -> set[str]:
    return {name for part in graphs_in(graph) for node in part.node for name in node.input}
