"""The outcome of a capture, ready to serve later calls: guard, graph and epilogue."""

from typing import Any

from sampan.compiler.capture.effects.epilogue import Epilogue, GraphFailed
from sampan.compiler.capture.gradients.backward import GradientCapture
from sampan.compiler.capture.gradients.retracing import Retrace, Retracer, drop_notes, prune
from sampan.compiler.capture.recorder import Capture, Restart
from sampan.compiler.capture.unused import check_unused
from sampan.compiler.graph import Graph
from sampan.compiler.graph.training import step_of
from sampan.runtime import ops
from sampan.runtime.anatomy import in_source, made_by, mark_written, memory_key
from sampan.runtime.context import context
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.tensor import Tensor


class Compiled:
    """Does what a capture saw Python do, for the calls that its guard lets through.

    `guard` takes `parameters`. It returns what `run` takes, or an int for `reason`.
    """

    def __init__(
        self, capture: GradientCapture, result: Any, parameters: str, backend: str
    ) -> None:
        epilogue = Epilogue(capture)
        self.finish = epilogue.build(result)
        with enable_grad():
            program = capture.finish(epilogue.outputs)
        if capture.refusal is not None:
            raise capture.refusal
        _guard_writes(capture, list(epilogue.written.values()))
        if capture.outside.identity_matters:
            capture.outside.require_distinct()
        self._tracked = any(value.tracked for value in program.outputs)
        retracer = Retracer(program, capture.rules, capture.parameters) if self._tracked else None
        self._retracer = retracer if retracer and retracer.matters else None
        drop_notes(program)
        check_unused(program)
        prune(program)
        self._owners = slice(len(epilogue.needs), None)
        needs = "".join(f"{name}, " for name in (*epilogue.needs, *capture.rules.owners))
        self.guard = capture.guards.build(parameters, f"[{', '.join(capture.feeds)}], ({needs})")
        self._reasons, self._sites = capture.guards.reasons, capture.guards.sites
        positions = {value: position for position, value in enumerate(capture.top.inputs)}
        # The position of each input that is written, by that of the output for it.
        self._written = {
            index: positions[capture.lifted[id(x)].value] for index, x in epilogue.written.items()
        }
        self._copied = {*self._written.values(), *(retracer.copied if retracer else ())}
        self._woken = [
            positions[value]
            for tensor, stand_in, value in capture.lifted.values()
            if tensor._stop_gradient and not stand_in._stop_gradient and made_by(stand_in) is None
        ]
        steady = sorted(set(capture.parameters) - set(self._written.values()))
        self.graph = Graph(program, steady, backend) if program.nodes or program.outputs else None
        if self.graph and not (self._tracked or epilogue.can_fail):
            types = {
                j: program.outputs[j].type.same(program.inputs[i].type)
                for j, i in self._written.items()
            }
            self.graph.overwrites = {j: i for j, i in self._written.items() if types[j]}

    def reason(self, verdict: int) -> str:
        """Say why the guard returned `verdict`."""
        return self._reasons[verdict]

    def site(self, verdict: int) -> Any:
        """Return the instruction whose value the failed check had pinned, if any."""
        return self._sites.get(verdict)

    def run(self, inputs: list[Tensor], needs: tuple[Any, ...]) -> Any:
        """Run the graph, then commit its effects and return the result."""
        if self.graph is None:
            return self.finish((), needs)
        if self.graph.overwrites:
            return self._run_in_place(self.graph, inputs, needs)
        given = inputs.copy() if self._retracer else inputs
        enabled, context.grad_enabled = context.grad_enabled, self._tracked
        try:
            if self._tracked:
                for position in self._woken:
                    inputs[position].stop_gradient = False
                for position in self._copied:
                    # The backward graph may need the elements that are about to be overwritten.
                    inputs[position] = ops.copy(inputs[position])
            outputs = self.graph(inputs)
        except Exception as error:
            if is_interruption(error):
                raise
            raise GraphFailed from error
        finally:
            context.grad_enabled = enabled
        if self._retracer is None:
            return self.finish(outputs, needs)
        step = step_of(outputs)
        result = self.finish(outputs, needs)
        if step is not None:
            holders = [*outputs, *given]
            for index, position in self._written.items():
                holders[index] = given[position]
            step.attrs["retrace"] = Retrace(self._retracer, holders, needs[self._owners])
        return result

    def _run_in_place(self, graph: Graph, inputs: list[Tensor], needs: tuple[Any, ...]) -> Any:
        enabled, context.grad_enabled = context.grad_enabled, False
        try:
            try:
                outputs = graph(inputs)
            finally:
                context.grad_enabled = enabled
        except BaseException as error:
            if not is_interruption(error):
                raise GraphFailed from error
            self._note_writes(inputs)
            raise
        try:
            return self.finish(outputs, needs)
        except BaseException:
            self._note_writes(inputs)
            raise

    def _note_writes(self, inputs: list[Tensor]) -> None:
        """The graph may have written all its tensors, and the epilogue not have said so yet."""
        for position in self._written.values():
            mark_written(inputs[position])


def _guard_writes(capture: Capture, written: list[Tensor]) -> None:
    """Guard that no input shares memory with one that the graph writes."""
    if not written:
        return
    tensors = [lifted.tensor for lifted in capture.lifted.values()]
    owners: dict[int, int] = {}
    for tensor in tensors:
        owners[memory_key(tensor)] = owners.get(memory_key(tensor), 0) + 1
    if any(owners[memory_key(tensor)] > 1 for tensor in written):
        if not capture.outside.history.through_bases:
            capture.outside.history.through_bases = True
            raise Restart
        reason = "a tensor is written in place while its detach() is an input too"
        raise capture.refuse("uncertain-alias", reason, "Pass a clone() instead.")
    names = {id(tensor): capture.outside.pin(tensor, "").name for tensor in tensors}
    changed = "".join(f"{in_source(names.pop(id(tensor)), 'storage')}, " for tensor in written)
    others = "".join(f"{in_source(name, 'storage')}, " for name in names.values())
    alone = f"len(written := {{{changed}}}) == {len(written)} and written.isdisjoint(({others}))"
    capture.guards.require(alone, "a tensor that is written now shares memory with another input")
