"""Shares a program out between ONNX Runtime and NumPy."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.numpy_source import IDENTITIES
from sampan.compiler.backends.onnx import Lowered, lower
from sampan.compiler.backends.onnx.blueprint import Blueprint, blueprint_of
from sampan.compiler.backends.onnx.session import Session, is_engine_error
from sampan.compiler.backends.partition import Partitioner
from sampan.compiler.ir.program import Node, Program, copied
from sampan.runtime.op import Array, Op


def _run_segment(*arrays: Array, session: Session, scalars: Sequence[Any]) -> list[Array]:
    return session.run(arrays, scalars)


# Stands for the nodes that one session runs. It exists only between here and the generated source.
SEGMENT = Op("onnxruntime", NotImplemented, _run_segment, multiple=True)


class OnnxPartitioner(Partitioner):
    """Makes the sessions for a program, and notes what is left to NumPy."""

    def __init__(self, threads: int | None) -> None:
        super().__init__()
        self._threads = threads
        self.sessions: list[Session] = []

    def start(self, program: Program, blueprint: Blueprint) -> Session | None:
        """Return a session for a wholly lowered program, or None if the engine turns it down."""
        try:
            self.sessions.append(Session(blueprint, self._threads))
        except Exception as error:
            if not is_engine_error(error):
                raise
            names = (node.op.name for node in program.nodes if node.op.name != "constant")
            self.fallbacks.update(dict.fromkeys(names, f"ONNX Runtime refused its part: {error}"))
            return None
        return self.sessions[-1]

    def _segment_node(self, part: Program) -> Node | None:
        lowered = lower(part)
        session = self.start(part, blueprint_of(part, lowered))
        if session is None:
            return None
        attrs = {"session": session, "scalars": tuple(lowered.symbols.values())}
        return Node(SEGMENT, part.inputs, attrs, part.outputs)

    def _on_host(self, node: Node, refused: dict[Node, str]) -> Node:
        """The blocks of a refused node are shared out too."""
        if node not in refused:
            return node
        self.fallbacks.setdefault(node.op.name, refused[node])
        attrs = {
            name: self.split(attr, lower(attr).refused)
            if isinstance(attr, Program) and node.op.name not in IDENTITIES
            else attr
            for name, attr in node.attrs.items()
        }
        return Node(node.op, node.inputs, attrs, node.outputs, node.location)


def host_program(program: Program, lowered: Lowered, partitioner: OnnxPartitioner) -> Program:
    """Return the split program, in nodes and values of its own."""
    host = partitioner.split(program, lowered.refused)
    return copied(host.inputs, host.nodes, host.outputs)
