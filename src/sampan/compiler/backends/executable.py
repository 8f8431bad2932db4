"""Compiles a program for an engine."""

import dataclasses

import numpy as np

from sampan.compiler.backends.numpy_source import Runner, numpy_runner
from sampan.compiler.ir.program import Node, Program, copied
from sampan.runtime.op import Array
from sampan.runtime.ops.creation import CONSTANT

BACKENDS = ("auto", "onnxruntime", "numpy")


@dataclasses.dataclass(eq=False, slots=True)
class Executable:
    """A compiled program. `run(arrays)` gives new arrays, and can serve many threads at once."""

    run: Runner
    # The program as it runs, after the passes.
    program: Program
    backend: str
    # Why each op that an engine left to NumPy was left.
    fallbacks: dict[str, str]


def compile_program(
    program: Program, backend: str = "auto", constants: dict[int, Array] | None = None
) -> Executable:
    """Compile `program`, with copies of `constants` in place of the inputs at their positions."""
    if backend not in BACKENDS:
        raise ValueError(f"the back end must be one of {', '.join(BACKENDS)}, but got {backend!r}")
    program = copied(program.inputs, program.nodes, program.outputs)
    for position, array in sorted((constants or {}).items(), reverse=True):
        value = program.inputs.pop(position)
        value.node = Node(CONSTANT, [], {"value": np.array(array, order="C")}, [value])
        program.nodes.insert(0, value.node)
    return Executable(numpy_runner(program), program, "numpy", {})
