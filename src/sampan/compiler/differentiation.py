"""Splits a program into a forward graph that keeps residuals, and backward graphs that use them."""

from collections.abc import Sequence

from sampan.compiler.ir import Builder, Program, Value, replay
from sampan.compiler.ir.builder import SCALAR_DTYPES, scalar_tensor
from sampan.compiler.ir.program import Node, copied, live_nodes
from sampan.compiler.keeping import Keeper
from sampan.runtime import ops
from sampan.runtime.backward import gradients
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.op import TensorType
from sampan.runtime.ops.recurrent import RECURRENT, RECURRENT_KEPT
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import payload, type_of


class Derivative:
    """The gradient of a program with respect to the inputs marked in `tracked`.

    `forward` gives the program's outputs, then the residuals. A backward graph takes the
    residuals, the program's inputs listed in `kept`, and a gradient for each used output. With
    `keeps_steps`, the gates of recurrent layers and the turns of loops are residuals too, and else
    they are computed again.
    """

    def __init__(
        self, program: Program, tracked: Sequence[bool], keeps_steps: bool = False
    ) -> None:
        if keeps_steps and any(node.op is RECURRENT for node in program.nodes):
            program = _keeping_gates(program)
        self._builder = builder = Builder()
        self._keeper = Keeper() if keeps_steps else None
        with builder, enable_grad():
            pairs = zip(program.inputs, tracked, strict=True)
            self._inputs = [builder.add_input(value.type, on, value.name) for value, on in pairs]
            self._outputs = replay(program, self._inputs)
            self.differentiable = [not output.stop_gradient for output in self._outputs]
            inputs = list(builder.top.inputs)
            if self._keeper:
                self._keeper.note(builder.top.nodes)

            seeds, nodes, results, _ = self._record_backward(self.differentiable)
            used = [value for node in nodes for value in node.inputs] + results
            own = {*seeds, *(value for node in nodes for value in node.outputs)}
            read = dict.fromkeys(value for value in used if value not in own)
            self.kept = [position for position, value in enumerate(inputs) if value in read]
            residuals = [value for value in read if value.node is not None]
            self._saved = residuals + [inputs[position] for position in self.kept]

            # The backward graphs get the forward graph's symbols as 0-D inputs.
            everything = Program([*map(_unbound, self._saved), *seeds], nodes, results)
            self._symbols = everything.free_symbols()
            scalars = [scalar_tensor(unknown) for unknown in self._symbols]
            values = [payload(tensor) for tensor in (*self._outputs, *scalars)] + residuals
            nodes = [*(self._keeper.starts if self._keeper else ()), *builder.top.nodes]
            self.forward = copied(inputs, live_nodes(nodes, values), values)

    def backward(self, used: Sequence[bool]) -> tuple[Program, list[int]]:
        """Return the graph for gradients of the `used` outputs, and the inputs it gives them to."""
        with self._builder:
            seeds, nodes, results, reached = self._record_backward(used)
        program = copied([*self._saved, *seeds], nodes, results)
        for value in program.inputs:
            value.binds = ()
        program.inputs[:0] = map(_scalar_input, self._symbols)
        return program, reached

    def _record_backward(
        self, used: Sequence[bool]
    ) -> tuple[list[Value], list[Node], list[Value], list[int]]:
        scope = self._builder.top
        start, scope.checked = len(scope.nodes), True
        reusable, elements = dict(scope.reusable), dict(scope.elements)
        outputs = [output for output, wanted in zip(self._outputs, used) if wanted]
        seeds = [self._builder.add_input(type_of(output)) for output in outputs]
        found = gradients(outputs, self._inputs, seeds, retain_graph=True)
        reached = [position for position, gradient in enumerate(found) if gradient is not None]
        results = [payload(gradient) for gradient in found if gradient is not None]
        # Constants are cheaper to make again than to keep.
        constants = [node for node in scope.nodes[:start] if node.op is ops.creation.CONSTANT]
        nodes = live_nodes(constants + scope.nodes[start:], results)
        if self._keeper:
            nodes = live_nodes(self._keeper.rewritten(nodes), results)
        scope.nodes, scope.reusable, scope.elements = scope.nodes[:start], reusable, elements
        return [payload(seed) for seed in seeds], nodes, results, reached


def _keeping_gates(program: Program) -> Program:
    program = copied(program.inputs, program.nodes, program.outputs)
    for node in program.nodes:
        if node.op is RECURRENT and node.inputs[0].dtype.itemsize >= 4:
            types = RECURRENT_KEPT.infer(*(x.type for x in node.inputs), **node.attrs)
            node.op, node.outputs = RECURRENT_KEPT, [*node.outputs, Value(types[-1], node)]
    return program


def _unbound(value: Value) -> Value:
    return Value(value.type)


def _scalar_input(unknown: Sym) -> Value:
    value = Value(TensorType((), SCALAR_DTYPES[unknown.kind]))
    value.binds = ((None, unknown),)
    return value
