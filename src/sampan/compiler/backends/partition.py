"""Shares a program out between an engine and its host, in as few parts as possible."""

import abc
from typing import Any

from sampan.compiler.backends.numpy_source import IDENTITIES
from sampan.compiler.ir.program import Node, Program, Value
from sampan.runtime import symbolic


class Partitioner(abc.ABC):
    """Gives an engine the stretches that it can run, and notes what is left to the host."""

    # These cost next to nothing anywhere, so they stay where their inputs are made.
    either = frozenset({"scalar", "reshape", "check", *IDENTITIES})

    def __init__(self) -> None:
        self.fallbacks: dict[str, str] = {}

    def split(self, program: Program, refused: dict[Node, str]) -> Program:
        """Return a program for the host, in which each stretch that the engine runs is one node."""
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
                nodes += [self._on_host(node, refused) for node in stage]
        return Program(program.inputs, nodes, program.outputs)

    def _segment(self, stage: list[Node], outputs: list[Value]) -> list[Node]:
        made = {value for node in stage for value in node.outputs}
        read = dict.fromkeys(value for node in stage for value in node.inputs if value not in made)
        baked = {x: x.node for x in read if x.node and x.node.op.name == "constant"}
        inputs = [value for value in read if value not in baked]
        part = Program(inputs, [*baked.values(), *stage], outputs)
        node = self._segment_node(part)
        return [node] if node else stage

    @abc.abstractmethod
    def _segment_node(self, part: Program) -> Node | None:
        """Return a node that runs `part` on the engine, or None to leave it to the host."""

    def _on_host(self, node: Node, refused: dict[Node, str]) -> Node:
        if node in refused:
            self.fallbacks.setdefault(node.op.name, refused[node])
        return node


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
