"""Looking into a predictor's runs: hooks on each op, and the report of `enable_profile`."""

import contextlib
import itertools
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.compiler.graph import Graph
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.ir.replay import replay
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor

Hook = Callable[[str, str, Tensor], Any]


class Hooks:
    """Runs a graph op by op, and shows hooks the name of each op, and of its tensors each."""

    def __init__(self) -> None:
        self.on_inputs: list[Hook] = []
        self.on_outputs: list[Hook] = []

    def run(self, names: Sequence[str], graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the graph's outputs. `names` are those of its first inputs."""
        program, serials = graph.program, itertools.count()
        labels = {node: f"{node.op.name}:{number}" for number, node in enumerate(program.nodes)}
        named = {value: value.name or f"tmp_{next(serials)}" for value in program.values()}
        named.update(zip(program.inputs, names))

        def show(node: Node, values: Sequence[Value], tensors: Sequence[Tensor]) -> None:
            for hook in self.on_outputs if values is node.outputs else self.on_inputs:
                for value, tensor in zip(values, tensors):
                    hook(labels[node], named[value], tensor)

        return [ops.copy(output) for output in replay(program, inputs, watch=show)]


class RunTimes:
    """Times runs, and reports them when it is dropped or the program ends."""

    def __init__(self) -> None:
        # The first run, and the number, the sum, the least and the most of the others.
        self._seconds: dict[str, float] = {}
        weakref.finalize(self, _report, self._seconds)

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Count the block as one run."""
        start = time.perf_counter()
        yield
        took, seconds = time.perf_counter() - start, self._seconds
        if "first" not in seconds:
            seconds.update(first=took, count=0, total=0)
            return
        seconds.update(count=seconds["count"] + 1, total=seconds["total"] + took)
        seconds["min"] = min(took, seconds.get("min", took))
        seconds["max"] = max(took, seconds.get("max", took))


def _report(seconds: dict[str, float]) -> None:
    if not seconds:
        return
    lines = ["Profiling Report", f"first run, with compiling: {1000 * seconds['first']:.3f} ms"]
    if count := seconds["count"]:
        seconds["mean"] = seconds["total"] / count
        figures = (f"{key} {1000 * seconds[key]:.3f} ms" for key in ("total", "mean", "min", "max"))
        lines.append(f"{count} later runs: {', '.join(figures)}")
    print(*lines, "paddle.jit.profile(predictor.run) times each op", sep="\n", file=sys.stderr)
