"""Times each node of a program on ONNX Runtime, by that engine's own profile."""

import collections
import json
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from sampan.compiler.backends.engine import Options, Timing
from sampan.compiler.backends.numpy_source import numpy_runner
from sampan.compiler.backends.onnx import Lowered, lower
from sampan.compiler.backends.onnx.blueprint import blueprint_of
from sampan.compiler.backends.onnx.model import OPS_WITH_BODIES
from sampan.compiler.backends.onnx.partition import SEGMENT, OnnxPartitioner, host_program
from sampan.compiler.backends.onnx.session import Session
from sampan.compiler.backends.reference.engine import RUNS, Runs, medians, timed
from sampan.compiler.ir.program import Node, Program
from sampan.runtime.op import Array

# The engine names what it fuses or reorders after one of the tensors, and those are named so.
_TENSOR = re.compile(r"(?<![A-Za-z0-9])t\d+")
# The ops that the engine's kernels fuse the following ones into.
_HEADS = {"Conv": "conv", "FusedConv": "conv", "Gemm": "matmul", "FusedGemm": "matmul"}
_TAILS = {"add", "relu", "leaky_relu", "clip", "hardtanh", "hardsigmoid", "hardswish", "sigmoid"}


class _ProfiledSessions(OnnxPartitioner):
    def __init__(self, threads: int | None, folder: str) -> None:
        super().__init__(threads)
        self._folder = folder
        self.profiled: list[tuple[Session, Lowered]] = []

    def _segment_node(self, part: Program) -> Node | None:
        lowered, prefix = lower(part), f"{self._folder}/{len(self.profiled)}"
        session = Session(blueprint_of(part, lowered), self._threads, profile_prefix=prefix)
        self.profiled.append((session, lowered))
        attrs = {"session": session, "scalars": tuple(lowered.symbols.values())}
        return Node(SEGMENT, part.inputs, attrs, part.outputs)


def profile(program: Program, options: Options, arrays: Sequence[Array]) -> list[Timing]:
    """Run a program a few times, and return each kernel's median time."""
    runs: Runs = []
    with tempfile.TemporaryDirectory() as folder:
        sessions = _ProfiledSessions(options.threads, folder)
        run, ends = numpy_runner(timed(host_program(program, lower(program), sessions), runs)), []
        for _ in range(RUNS):
            runs.append(collections.Counter())
            run(arrays)
            ends.append(time.time_ns())
        for session, lowered in sessions.profiled:
            start, file = session.end_profile()
            for event in json.loads(Path(file).read_text()):
                kernel = event["args"].get("op_name") if event["cat"] == "Node" else None
                # The time of a branch or a loop is that of its nodes, which have their own events.
                if kernel not in (None, *OPS_WITH_BODIES):
                    turn = sum(end < start + event["ts"] * 1000 for end in ends[:-1])
                    tensor = _TENSOR.search(event["name"])
                    origin = lowered.origins.get(tensor[0]) if tensor else None
                    runs[turn][kernel, _head(kernel, origin)] += event["dur"] / 1e6
    return medians(runs)


def _head(kernel: str, node: Node | None) -> Node | None:
    """Return the node that does the work of a fused kernel, which is named after its last one."""
    head = node
    while kernel in _HEADS and head is not None and head.op.name in _TAILS:
        sources = [value.node for value in head.inputs if value.node]
        wanted = (x for names in ([_HEADS[kernel]], _TAILS) for x in sources if x.op.name in names)
        head = next(wanted, None)
    return head if head is not None and head.op.name == _HEADS.get(kernel) else node
