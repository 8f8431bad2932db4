"""Gives XLA the stretches of a program that it can run, and leaves the rest to other engines."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.numpy_source import Runner, numpy_runner
from sampan.compiler.backends.partition import Partitioner
from sampan.compiler.backends.xla.computation import Engine
from sampan.compiler.ir.program import Node, Program
from sampan.runtime.op import Array, Op


def _run(*arrays: Array, engine: Engine, scalars: Sequence[Any]) -> list[Array]:
    return engine.run(arrays, scalars)


# Stands for the nodes that one engine runs.
XLA_SEGMENT = Op("xla", NotImplemented, _run, multiple=True)


class XlaPartitioner(Partitioner):
    """Makes an XLA engine for each stretch. The blocks of refused nodes stay whole."""

    def runner(self, host: Program) -> Runner:
        """Return the function for a split program."""
        return numpy_runner(host)

    def engine(self, part: Program) -> Engine:
        """Return the engine for a program that XLA can run whole."""
        return Engine(part)

    def _segment_node(self, part: Program) -> Node | None:
        engine = self.engine(part)
        return Node(
            XLA_SEGMENT, part.inputs, {"engine": engine, "scalars": engine.symbols}, part.outputs
        )
