"""Backward passes that a compiled graph cannot take as eager code would.

Eager code refuses to pass an op whose saved tensor has been overwritten, and runs a PyLayer's
`backward` as things are by then. A capture leaves notes of both in its program. Where they matter,
the backward pass replays that program eagerly and walks the tape of the replay.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sampan.compiler.capture.gradients.rules import RULE, Rules
from sampan.compiler.capture.recorder import OVERWRITE
from sampan.compiler.ir import Program, Value, replay
from sampan.compiler.ir.builder import frozen
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.markers import DETACH
from sampan.compiler.ir.program import Node, copied, live_nodes
from sampan.compiler.passes.dead_code import block_inputs
from sampan.runtime.anatomy import mark_written, storage_of
from sampan.runtime.tensor import Tensor


def drop_notes(program: Program) -> None:
    """Remove the notes, which no engine knows."""
    for node in program.nodes:
        for block in node.blocks:
            drop_notes(block)
    program.nodes = [node for node in program.nodes if node.op not in (OVERWRITE, RULE)]


def prune(program: Program) -> None:
    """Remove the nodes that only notes had needed."""
    for node in program.nodes:
        for block in node.blocks:
            prune(block)
    program.nodes = live_nodes(program.nodes, program.outputs)


class _Memory:
    """Finds the values that may be one memory in eager code, and what the tape saves of them."""

    def __init__(self, program: Program) -> None:
        self._joined: dict[Value, Value] = {}
        self._saved: set[Value] = set()
        # The values that are overwritten after an op may have saved them.
        self.spoiled: list[Value] = []
        self._visit(program)

    def is_saved(self, value: Value) -> bool:
        return self._root(value) in self._saved

    def is_among(self, value: Value, others: Iterable[Value]) -> bool:
        return self._root(value) in map(self._root, others)

    def _root(self, value: Value) -> Value:
        while value in self._joined:
            value = self._joined[value]
        return value

    def _join(self, these: Sequence[Value], those: Sequence[Value]) -> None:
        for new, old in zip(map(self._root, these), map(self._root, those), strict=False):
            if new is not old:
                self._joined[new] = old
                self._saved.update([old] if new in self._saved else [])

    def _visit(self, program: Program) -> None:
        for node in program.nodes:
            if node.op is OVERWRITE:
                self.spoiled += filter(self.is_saved, node.inputs)
            elif node.op in (IF, WHILE):
                self._join(block_inputs(node), node.inputs[1:])
                self._visit_blocks(node)
            elif node.op.restore or node.op is DETACH:
                self._join(node.outputs, node.inputs)
            elif node.op is RULE or any(value.tracked for value in node.outputs):
                self._saved.update(map(self._root, _saved_by(node)))

    def _visit_blocks(self, node: Node) -> None:
        for block in node.blocks:
            self._visit(block)
            if node.op is WHILE:
                # The next turn may overwrite what this one has saved.
                self._join(block.outputs[1:], block.inputs)
                self._visit(block)
            self._join(node.outputs, block.inputs if node.op is WHILE else block.outputs)


def _saved_by(node: Node) -> list[Value]:
    """Return the values whose elements the gradient of a node may read."""
    if node.op is RULE:
        return node.inputs[node.attrs["counts"][0] :]
    if node.op.name in ("multiply", "matmul"):
        return [value for value, other in zip(node.inputs, node.inputs[::-1]) if other.tracked]
    if node.op.name == "divide" and not node.inputs[1].tracked:
        return node.inputs[1:]
    if node.op.name in ("gather", "take_along_axis"):
        return node.inputs[1:]
    if node.op.name == "scatter" and node.attrs["combine"] in ("assign", "add"):
        return node.inputs[2:]
    saves = node.op.saves
    return node.inputs * (saves in ("inputs", "both")) + node.outputs * (
        saves in ("outputs", "both")
    )


def spoiled_in_control(nodes: list[Node]) -> bool:
    """Whether a saved tensor that a tensor branch or loop knows may have been overwritten."""
    program = Program(nodes=nodes)
    memory = _Memory(program)
    control = (node for node in program.walk() if node.op in (IF, WHILE) and memory.spoiled)
    inner = [value for node in control for block in node.blocks for value in block.values()]
    return any(memory.is_among(value, inner) for value in memory.spoiled)


class Retracer:
    """A program with its notes, and what makes a backward pass through it need them."""

    def __init__(self, program: Program, rules: Rules, parameters: Sequence[int]) -> None:
        self.program = copied(program.inputs, program.nodes, program.outputs)
        memory, ops = _Memory(self.program), {node.op for node in self.program.walk()}
        self.spoiled, self.outdated = bool(memory.spoiled), rules.outdated()
        # The results that the caller must not overwrite either.
        self.saved = [i for i, value in enumerate(self.program.outputs) if memory.is_saved(value)]
        self.reads = [(position, type(place), place.part) for position, place, _ in rules.reads]
        # Without branches, a backward pass that has met nothing overwritten never will.
        self.passed: set[Any] | None = None if IF in ops or WHILE in ops else set()
        # The gradient of a branch or a loop runs it again, and so reads inputs that eager code may
        # let the caller overwrite. The graph gets copies of these.
        rerun = {x for node in program.nodes if node.op in (IF, WHILE) for x in node.inputs[1:]}
        self.copied = [
            position
            for position, value in enumerate(program.inputs)
            if value in rerun and position not in parameters
        ]

    @property
    def matters(self) -> bool:
        return bool(self.spoiled or self.outdated or self.saved or self.reads or self.copied)


class Retrace:
    """The `graph.Retrace` of one call, made once its effects have happened.

    `tensors` are the caller's own: those that hold the graph's results, and then its inputs.
    """

    def __init__(
        self, retracer: Retracer, tensors: Sequence[Tensor], owners: Sequence[Any]
    ) -> None:
        self._retracer, self._owners = retracer, owners
        count = len(retracer.program.outputs)
        watched = [*retracer.saved, *(count + position for position in retracer.copied)]
        self._saved = [(i, x := storage_of(tensors[i]), x.version) for i in watched]
        places = (kind(owners[position], part) for position, kind, part in retracer.reads)
        self._reads = [(place, place.get()) for place in places]

    def _overwritten(self) -> tuple[int, ...]:
        return tuple([i for i, storage, version in self._saved if storage.version != version])

    def is_needed(self, ends: Any, has_inputs: bool) -> bool:
        retracer = self._retracer
        if retracer.outdated or not all(x.same(x.get(), state) for x, state in self._reads):
            return True
        overwritten = self._overwritten()
        in_doubt = has_inputs and bool(retracer.spoiled or overwritten)
        return in_doubt and (ends, overwritten) not in (retracer.passed or ())

    def succeeded(self, ends: Any) -> None:
        if self._retracer.passed is not None:
            self._retracer.passed.add((ends, self._overwritten()))

    def replay(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        program = self._retracer.program
        program = copied(program.inputs, program.nodes, program.outputs)
        for node in program.walk():
            if node.op is RULE:
                node.attrs["owners"] = self._owners.__getitem__
        # The notes count writes on storages, which must not be those of the caller's tensors.
        inputs = list(map(frozen, inputs))
        outputs = replay(program, inputs)
        for index in self._overwritten():
            mark_written((*outputs, *inputs)[index])
        return outputs
