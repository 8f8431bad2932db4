"""XLA as an engine. What it lacks goes to ONNX Runtime, and what that lacks to NumPy."""

import statistics
import time
from collections.abc import Sequence

from sampan.compiler.backends.engine import Compiled, Options, Timing
from sampan.compiler.backends.onnx import lower
from sampan.compiler.backends.onnx.partition import OnnxPartitioner, host_program
from sampan.compiler.backends.onnx.session import giving_up
from sampan.compiler.backends.reference.engine import RUNS
from sampan.compiler.backends.reference.engine import identity as identity
from sampan.compiler.backends.reference.engine import listings as listings
from sampan.compiler.backends.reference.engine import passes as passes
from sampan.compiler.backends.reference.engine import restore as restore
from sampan.compiler.backends.xla.gpu import GpuPartitioner
from sampan.compiler.backends.xla.partition import XLA_SEGMENT, XlaPartitioner
from sampan.compiler.backends.xla.support import refused_nodes
from sampan.compiler.backends.xla.table import LOWERINGS
from sampan.compiler.ir.program import Node, Program, copied
from sampan.runtime.op import Array


def claims(node: Node) -> bool:
    return node.op.name in LOWERINGS


def compile(program: Program, options: Options) -> Compiled:
    name, others = "xla" if options.gpu is None else "xla:gpu", OnnxPartitioner(options.threads)
    partitioner = XlaPartitioner() if options.gpu is None else GpuPartitioner(options.gpu)
    if not (left := refused_nodes(program)):
        return Compiled(name, giving_up(partitioner.engine(program).run), {})
    rest = partitioner.split(program, left)
    rest = copied(rest.inputs, rest.nodes, rest.outputs)
    run = partitioner.runner(host_program(rest, lower(rest), others))
    used = {
        name: others.fallbacks.pop(XLA_SEGMENT.name, None),
        "onnxruntime": others.sessions,
        "numpy": others.fallbacks or not others.sessions,
    }
    engines = "+".join(engine for engine, parts in used.items() if parts)
    return Compiled(engines, giving_up(run), others.fallbacks | partitioner.fallbacks)


def profile(program: Program, options: Options, arrays: Sequence[Array]) -> list[Timing]:
    """XLA fuses across ops and lines, so there is only the whole to time."""
    run, seconds = compile(program, options).run, []
    assert run is not None
    for _ in range(RUNS + 1):
        began = time.perf_counter()
        run(arrays)
        seconds.append(time.perf_counter() - began)
    return [Timing("xla", None, statistics.median(seconds[1:]))]
