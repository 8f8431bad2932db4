"""Lowerings of branches, loops and checks. A block is a graph that reads the wires around it."""

from collections.abc import Sequence
from typing import Any

from sampan.compiler.backends.onnx.emitter import Emitter, Unsupported, Wire, describe
from sampan.compiler.backends.onnx.table import add_outputs, lower_nodes, lowers
from sampan.compiler.ir.program import Program
from sampan.runtime import dtypes

lowers("custom_gradient", widens=False)(lambda g, *inputs, backward, count: inputs[:count])


@lowers("check", widens=False)
def _check(g: Emitter, condition: Wire, message: str, **_: Any) -> list[Wire]:
    g.fail_if(g("Not", condition))
    if g.model.portable:
        # An engine's error names the node, and has no other place for a message.
        g.proto.node[-1].name += f": {message}"
    return []


def _fill(inner: Emitter, block: Program, inputs: Sequence[Wire], spare: Sequence[Wire]) -> None:
    outputs = lower_nodes(inner, block, inputs)
    if not any(node in inner.model.refused for node in block.nodes):
        add_outputs(inner, [*outputs, *spare])


def _require_whole(g: Emitter, *blocks: Program) -> None:
    if any(node in g.model.refused for block in blocks for node in block.nodes):
        raise Unsupported("its block has a node that ONNX cannot run")


@lowers("if", widens=False)
def _if(
    g: Emitter, test: Wire, *inputs: Wire, then: Program, otherwise: Program, split: int
) -> list[Wire]:
    # ONNX wants a result even of a node that is there for its checks.
    spare = [] if then.outputs else [test]
    first, second = Emitter(g.model, g), Emitter(g.model, g)
    _fill(first, then, inputs[:split], spare)
    _fill(second, otherwise, inputs[split:], spare)
    _require_whole(g, then, otherwise)
    types = [x.dtype for x in then.outputs or spare]
    return g.emit("If", [test], types, then_branch=first, else_branch=second)[: len(then.outputs)]


@lowers("while", widens=False)
def _while(g: Emitter, test: Wire, *inputs: Wire, body: Program, count: int) -> list[Wire]:
    inner = Emitter(g.model, g)
    initial = inputs[:count] or (test,)
    carried = [inner.fresh(x.dtype, x.shape) for x in body.inputs[:count] or initial]
    for x in (inner.fresh(dtypes.int64), inner.fresh(dtypes.bool_), *carried):
        describe(inner.proto.input, x.name, x.dtype, x.shape)
    _fill(inner, body, [*carried[:count], *inputs[count:]], carried[count:])
    _require_whole(g, body)
    return g.emit("Loop", [None, test, *initial], [x.dtype for x in initial], body=inner)[:count]
