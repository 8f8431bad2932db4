"""All that a session is made from, as plain data."""

import math
from typing import NamedTuple

import numpy as np

from sampan.compiler.backends.onnx import Lowered
from sampan.compiler.backends.onnx.emitter import SCALAR_DTYPES, is_static
from sampan.compiler.backends.onnx.schema import ELEMENT_TYPES
from sampan.compiler.backends.onnx.threads import gains_from_threads
from sampan.compiler.ir.program import Program
from sampan.runtime.dtypes import DTYPES
from sampan.runtime.op import Array


class Blueprint(NamedTuple):
    """A serialised ONNX model, and how to run it."""

    model: bytes
    # The bytes of the large constants, each of which the model takes for a file of that name.
    weights: dict[str, Array]
    # None stands for an input that the model does not read.
    inputs: list[str | None]
    # The name and dtype of the further input for each symbol from around the program.
    scalars: list[tuple[str, str]]
    outputs: list[str]
    # False if the outputs are there only so that checks run.
    has_results: bool
    has_loops: bool
    # Whether the engine lays out one block for all the temporaries of a run.
    plans_memory: bool
    gains_from_threads: bool


# Results pin the memory of the first run, and a plan's block comes on top of that.
_MAX_PLANNED_RESULTS = 32 << 20


def _plans_memory(program: Program) -> bool:
    # The engine keeps a plan for every set of input sizes that it has seen.
    values = [x for node in program.walk() for x in node.inputs + node.outputs] + program.outputs
    if not all(is_static(x.shape) for x in values):
        return False
    sizes = (math.prod(x.shape) * x.dtype.itemsize for x in program.outputs)
    return sum(sizes) <= _MAX_PLANNED_RESULTS


def blueprint_of(program: Program, lowered: Lowered) -> Blueprint:
    """Describe a program that has been wholly lowered."""
    graph = lowered.proto.graph
    for name, array in lowered.weights.items():
        graph.initializer.add(
            name=name,
            data_type=ELEMENT_TYPES[DTYPES[array.dtype]],
            dims=array.shape,
            data_location="EXTERNAL",
            external_data=[{"key": "location", "value": name}],
        )
    return Blueprint(
        lowered.proto.SerializeToString(),
        {name: array.ravel().view(np.uint8) for name, array in lowered.weights.items()},
        lowered.inputs,
        [(name, SCALAR_DTYPES[unknown.kind].label) for name, unknown in lowered.symbols.items()],
        [entry.name for entry in graph.output],
        has_results=bool(program.outputs),
        has_loops=any(node.op.name == "while" for node in program.walk()),
        plans_memory=_plans_memory(program),
        gains_from_threads=gains_from_threads(program),
    )
