"""Every recorded call, with its gradient, becomes a graph in which the input's sizes are open."""

import pytest

import sampan
from oracles import assert_same, leaves
from recorded import harness
from sampan.compiler.ir.builder import Builder
from sampan.compiler.ir.replay import replay
from sampan.runtime import ops, symbolic
from sampan.runtime.backward import gradients
from sampan.runtime.op import TensorType

FAMILIES = ("functional_windows", "functional_activations", "functional_losses")
CASES = [c for name in FAMILIES for c in harness.cases(name) if "raises" not in harness.options(c)]


def with_gradients(function, inputs):
    results = leaves(function(*inputs))
    tracked = [ops.reduce_sum(y * y) for y in results if not y.stop_gradient]
    sources = [x for x in inputs if not x.stop_gradient]
    return [results, gradients(tracked, sources, [None] * len(tracked)) if tracked else []]


@pytest.mark.parametrize("case", CASES)
def test_open_sizes(case):
    function, inputs = harness.prepare(sampan, case)
    shapes = [tuple(symbolic.open_size() for _ in inputs[0].dims), *(x.dims for x in inputs[1:])]
    declared = [(TensorType(s, x.dtype), not x.stop_gradient) for s, x in zip(shapes, inputs)]
    with Builder() as builder:
        stand_ins = [builder.add_input(*declaration) for declaration in declared]
        program = builder.finish(leaves(with_gradients(function, stand_ins)))
    inputs += [lifted.tensor for lifted in builder.lifted.values()]
    assert_same(replay(program, inputs), with_gradients(*harness.prepare(sampan, case)), 1e-4)
