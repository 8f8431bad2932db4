"""Times each node of a compiled program on the engine that runs it."""

import collections
import dataclasses
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sampan.compiler.backends.blueprint import blueprint_of
from sampan.compiler.backends.executable import Executable
from sampan.compiler.backends.numpy_source import IDENTITIES, numpy_runner
from sampan.compiler.backends.onnx import Lowered, lower
from sampan.compiler.backends.onnx.model import OPS_WITH_BODIES
from sampan.compiler.backends.partition import SEGMENT, Partitioner, host_program
from sampan.compiler.backends.session import Session
from sampan.compiler.ir.program import Node, Program, copied
from sampan.runtime.op import Array

RUNS = 5
# The engine names what it fuses or reorders after one of the tensors, and those are named so.
_TENSOR = re.compile(r"(?<![A-Za-z0-9])t\d+")
_UNTIMED = {"constant", "if", "while", *IDENTITIES}
# The ops that the engine's kernels fuse the following ones into.
_HEADS = {"Conv": "conv", "FusedConv": "conv", "Gemm": "matmul", "FusedGemm": "matmul"}
_TAILS = {"add", "relu", "leaky_relu", "clip", "hardtanh", "hardsigmoid", "hardswish", "sigmoid"}


class Timing(NamedTuple):
    """A kernel's share of one run. `node` is None for what the engine has added itself."""

    kernel: str
    node: Node | None
    seconds: float


class _ProfiledSessions(Partitioner):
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


def time_nodes(executable: Executable, arrays: Sequence[Array]) -> list[Timing]:
    """Run a program a few more times, with no effects, and return each kernel's median time."""
    if "xla" in executable.backend:
        # XLA fuses across ops and lines, so there is only the whole to time.
        whole = statistics.median(_seconds(executable.run, arrays) for _ in range(RUNS))
        return [Timing("xla", None, whole)]
    # The seconds of each kernel, in each run.
    runs: list[collections.Counter[Any]] = []
    program = executable.program
    with tempfile.TemporaryDirectory() as folder:
        sessions = _ProfiledSessions(executable.threads, folder)
        if executable.backend == "numpy" or executable.reruns:
            host = copied(program.inputs, program.nodes, program.outputs)
        else:
            host = host_program(program, lower(program), sessions)
        for node in host.walk():
            if node.op is not SEGMENT and node.op.name not in _UNTIMED and not node.blocks:
                node.op = dataclasses.replace(node.op, kernel=_timed(node, runs))
        run, ends = numpy_runner(host), []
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
    kernels = dict.fromkeys(key for times in runs for key in times)
    medians = {key: statistics.median(times[key] for times in runs) for key in kernels}
    return [Timing(kernel, node, seconds) for (kernel, node), seconds in medians.items()]


def _head(kernel: str, node: Node | None) -> Node | None:
    """Return the node that does the work of a fused kernel, which is named after its last one."""
    head = node
    while kernel in _HEADS and head is not None and head.op.name in _TAILS:
        sources = [value.node for value in head.inputs if value.node]
        wanted = (x for names in ([_HEADS[kernel]], _TAILS) for x in sources if x.op.name in names)
        head = next(wanted, None)
    return head if head is not None and head.op.name == _HEADS.get(kernel) else node


def _seconds(function: Callable[..., Any], *args: Any) -> float:
    began = time.perf_counter()
    function(*args)
    return time.perf_counter() - began


def _timed(node: Node, runs: list[collections.Counter[Any]]) -> Callable[..., Any]:
    kernel = node.op.kernel

    def run(*arrays: Array, **attrs: Any) -> Any:
        began = time.perf_counter()
        result = kernel(*arrays, **attrs)
        runs[-1]["numpy", node] += time.perf_counter() - began  # type: ignore[assignment]
        return result

    return run
