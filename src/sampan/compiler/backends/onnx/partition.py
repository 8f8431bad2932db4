"""Shares a program out between ONNX Runtime and NumPy, in as few parts as possible."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.numpy_source import IDENTITIES
from sampan.compiler.backends.onnx import Lowered, lower
from sampan.compiler.backends.onnx.blueprint import Blueprint, blueprint_of
from sampan.compiler.backends.onnx.session import Session, is_engine_error
from sampan.compiler.ir.program import Node, Program, Value, copied
from sampan.runtime import symbolic
from sampan.runtime.op import Array, Op


def _run_segment(*arrays: Array, session: Session, scalars: Sequence[Any]) -> list[Array]:
    return session.run(arrays, scalars)


# Stands for the nodes that one session runs. It exists only between here and the generated source.
SEGMENT = Op("onnxruntime", NotImplemented, _run_segment, multiple=True)


class Partitioner:
    """Makes the sessions for a program, and notes what is left to NumPy."""

    # These cost next to nothing anywhere, so they stay where their inputs are made.
    either = frozenset({"scalar", "reshape", "check", *IDENTITIES})

    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self.sessions: list[Session] = []
        self.fallbacks: dict[str, str] = {}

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

    def split(self, program: Program, refused: dict[Node, str]) -> Program:
        """Return a program for NumPy, in which each stretch that ONNX Runtime runs is one node."""
        constants = [node for node in program.nodes if node.op.name == "constant"]
        stages = _stages(program, refused, self.either)
        # The last stage that reads each value or symbol. The caller counts as the very last.
        needed: dict[Any, int] = {}
        for position, stage in enumerate(stages):
            needed.update((key, position) for node in stage for key in _reads(node))
        needed.update(dict.fromkeys(program.outputs, len(stages)))
        nodes = list(constants)
        for position, stage in enumerate(stages):
            if position % 2:
                outputs = [
                    value
                    for node in stage
                    for value in node.outputs
                    if any(needed.get(key, 0) > position for key in _defines(value))
                ]
                nodes += self._segment(stage, outputs)
            else:
                nodes += [self._on_numpy(node, refused) for node in stage]
        return Program(program.inputs, nodes, program.outputs)

    def _segment(self, stage: list[Node], outputs: list[Value]) -> list[Node]:
        made = {value for node in stage for value in node.outputs}
        read = dict.fromkeys(value for node in stage for value in node.inputs if value not in made)
        baked = {x: x.node for x in read if x.node and x.node.op.name == "constant"}
        inputs = [value for value in read if value not in baked]
        part = Program(inputs, [*baked.values(), *stage], outputs)
        node = self._segment_node(part)
        return [node] if node else stage

    def _segment_node(self, part: Program) -> Node | None:
        lowered = lower(part)
        session = self.start(part, blueprint_of(part, lowered))
        if session is None:
            return None
        attrs = {"session": session, "scalars": tuple(lowered.symbols.values())}
        return Node(SEGMENT, part.inputs, attrs, part.outputs)

    def _on_numpy(self, node: Node, refused: dict[Node, str]) -> Node:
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


def host_program(program: Program, lowered: Lowered, partitioner: Partitioner) -> Program:
    """Return the split program, in nodes and values of its own."""
    host = partitioner.split(program, lowered.refused)
    return copied(host.inputs, host.nodes, host.outputs)


def _defines(value: Value) -> list[Any]:
    return [value, *(unknown.serial for _, unknown in value.binds)]


def _reads(node: Node) -> list[Any]:
    """Return the inputs of a node, and the serial numbers of the symbols that it may use."""
    sizes = (size for value in (*node.inputs, *node.outputs) for size in value.shape)
    seen: set[int] = set()
    unknowns = [unknown for size in sizes for unknown in symbolic.symbols_in(size, seen)]
    return [*node.inputs, *(unknown.serial for unknown in unknowns + node.symbols())]


def _stages(program: Program, refused: dict[Node, str], either: frozenset[str]) -> list[list[Node]]:
    """Put each node in the first stage that it can run in. The odd stages are the engine's.

    So the random draws, which depend on sizes alone, all come before the first segment.
    """
    ready: dict[Any, int] = {}
    stages: list[list[Node]] = []
    for node in program.nodes:
        if node.op.name == "constant":
            continue
        stage = max((ready.get(key, 0) for key in _reads(node)), default=0)
        if node in refused:
            stage += stage % 2
        elif node.op.name not in either:
            stage += 1 - stage % 2
        stages += [[] for _ in range(stage + 1 - len(stages))]
        stages[stage].append(node)
        ready.update((key, stage) for value in node.outputs for key in _defines(value))
    return stages
