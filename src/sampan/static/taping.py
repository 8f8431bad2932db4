"""Brings the tape of a static program up to date before gradients are taken from it.

Eagerly, an op sees `stop_gradient` when it runs, and a write in place spoils what it saved. In a
program the flag counts as it stands when gradients are added, and no value is ever overwritten.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan.compiler.errors import CaptureError
from sampan.compiler.ir import Value
from sampan.runtime import backward, ops
from sampan.runtime.anatomy import last_payload, made_by, storage_of
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.tape import LEAF, Edge, Saved, Step
from sampan.runtime.tensor import Tensor, current, edge_of, wrap


class Use(NamedTuple):
    """An input of an op, as it was when the op was added."""

    tensor: Tensor
    value: Value
    # Where its gradient would go, and whether it was stopped.
    edge: Edge
    stopped: bool


def _edge(tensor: Tensor) -> Edge:
    return made_by(tensor) or (tensor, LEAF)


def _key(edge: Edge) -> tuple[int, int]:
    return id(edge[0]), edge[1]


def _kept(saved: Saved, value: Value) -> Saved:
    return saved[0], saved[1], storage_of(wrap(value)), None, 0


class Taping:
    """What a program's tape lacks for that."""

    def __init__(self) -> None:
        # The inputs of each op, by its first result.
        self.uses: dict[Value, list[Use]] = {}
        # The tensors whose flag was assigned, by their edge.
        self._flagged: dict[tuple[int, int], Tensor] = {}

    def note_use(self, results: Sequence[Value], inputs: Sequence[Tensor]) -> None:
        """Learn that an op has been added."""
        if results and inputs:
            self.uses[results[0]] = [
                Use(x, last_payload(x), _edge(x), x._stop_gradient) for x in inputs
            ]

    def note_flag(self, tensor: Tensor) -> None:
        """Learn that `stop_gradient` is about to change."""
        if tensor.dtype.is_inexact:
            self._flagged[_key(_edge(tensor))] = tensor

    def flagged_edge(self, tensor: Tensor) -> Edge | None:
        """Return where the gradient of a tensor goes if its flag lets it, if that was noted."""
        return _edge(tensor) if _key(_edge(tensor)) in self._flagged else None

    def gradients(
        self,
        targets: Sequence[Tensor],
        sources: Sequence[Tensor],
        seeds: Sequence[Tensor | None],
        blocked: Sequence[Tensor],
        again: bool,
    ) -> list[Tensor | None]:
        """Return a tensor of its own for each source that the targets depend on, and else None."""
        self._refresh(targets)
        options: dict[str, Any] = {"retain_graph": True, "blocked": blocked}
        try:
            found = backward.gradients(targets, sources, seeds, create_graph=again, **options)
        except CaptureError as error:
            # A loop has a first derivative, but that cannot be differentiated again.
            if error.kind != "loop-gradient":
                raise
            found = backward.gradients(targets, sources, seeds, **options)
        with set_grad_enabled(again):
            return [None if gradient is None else ops.copy(gradient) for gradient in found]

    def _refresh(self, targets: Sequence[Tensor]) -> None:
        edges, seen = [edge_of(current(target)) for target in targets], set()
        while edges:
            edge = edges.pop()
            if edge is None or edge[1] == LEAF or id(edge[0]) in seen:
                continue
            step: Step = edge[0]
            seen.add(id(step))
            if step.values and (uses := self.uses.get(step.values[0])):
                step.parents = [None if self._is_stopped(use) else use.edge for use in uses]
                step.inputs = [_kept(saved, use.value) for saved, use in zip(step.inputs, uses)]
                step.outputs = list(map(_kept, step.outputs, step.values))
            edges += step.parents

    def _is_stopped(self, use: Use) -> bool:
        flagged = self._flagged.get(key := _key(use.edge))
        if flagged is None or _key(_edge(flagged)) != key:
            return use.stopped
        return flagged._stop_gradient
