"""The history of a result that training frees on some runs alone, as when the loss is finite.

To keep it in the graph, every step would have to copy its parameters. But a run that leaves it
whole has updated none, so a later backward pass can compute the result again, op by op.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from sampan.compiler.capture.gradients.retracing import drop_notes
from sampan.compiler.ir import Program, Value, replay
from sampan.compiler.ir.program import copied, live_nodes
from sampan.compiler.ir.scope import Scope
from sampan.runtime.backward import gradients
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.op import Op
from sampan.runtime.tensor import Tensor, current, tape


def program_for(value: Value, scope: Scope) -> tuple[Program, list[int]]:
    """Return the program that computes a value, and the positions of the inputs that it takes."""
    assert value.node is not None
    nodes = live_nodes(scope.nodes[: scope.nodes.index(value.node) + 1], [value])
    read = {x for node in nodes for x in node.inputs}
    positions = [n for n, x in enumerate(scope.inputs) if x in read or x.binds]
    drop_notes(program := copied([scope.inputs[n] for n in positions], nodes, [value]))
    return program, positions


def give_history(result: Tensor, program: Program, inputs: Sequence[Tensor]) -> None:
    """Make `result` the output of `program` on the tape, without running that."""
    tape(_POSTPONED, {"program": program}, list(map(current, inputs)), [result])


def _gradient(grads: Any, outputs: Any, inputs: Any, needed: Any, program: Program) -> Any:
    leaves = [x.detach() for x in inputs]
    for leaf in itertools.compress(leaves, needed):
        leaf.stop_gradient = False
    with enable_grad():
        results = replay(program, leaves)
    return gradients(results, leaves, grads)


_POSTPONED = Op(
    "a compiled function",
    NotImplemented,
    NotImplemented,
    _gradient,
    "inputs",
    multiple=True,
    expand=lambda *inputs, program: replay(program, inputs),
)
