"""Building, printing, verifying, replaying and differentiating programs."""

import numpy as np
import pytest

from oracles import assert_same, check_gradients, tensors, weighted_sum
from sampan.compiler.graph import Graph
from sampan.compiler.ir import Builder, branch, loop, replay, verify
from sampan.compiler.ir.verifier import VerificationError
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import TensorType


def build(function, *shapes):
    with Builder() as builder:
        sizes = [tuple(symbolic.open_size() if n is None else n for n in shape) for shape in shapes]
        inputs = [builder.add_input(TensorType(shape, dtypes.float64), True) for shape in sizes]
        return builder.finish(function(*inputs))


def growing(x, w):
    def turn(y):
        y = ops.concat([y, y[-1:] * w])
        return [ops.reduce_sum(y) < 20, y]

    (y,) = loop(ops.reduce_sum(x) < 20, [x], turn)
    return branch(y[0, 0] > 1, lambda: [y * w], lambda: [y[:1]])


def test_printing():
    program = build(lambda x: branch(x[0] > 0, lambda: [x[1:]], lambda: [x / x.dims[0]]), [None])
    assert str(program).splitlines() == [
        "program(%0: float64[s0]):",
        "  %1: float64[] = index(%0, key=[0])",
        "  %2: float64[] = constant(value=0.0)",
        "  %3: bool[] = greater(%1, %2)",
        "  %4: float64[s1] = if(%3, %0, %0, split=1)",
        "    then(%5: float64[s0]):",
        "      %6: float64[max((s0 + (min(1, s0) * (-1))), 0)] = index(%5, key=[1:])",
        "      return %6",
        "    otherwise(%7: float64[s0]):",
        "      %8: float64[] = scalar(value=s0, dtype=float64)",
        "      %9: float64[s0] = divide(%7, %8)",
        "      return %9",
        "  return %4",
    ]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda program: program.nodes.reverse(), "undefined value"),
        (lambda program: program.nodes.pop(), "output is undefined"),
        (lambda program: setattr(program.inputs[0], "binds", ()), "before a value binds it"),
        (lambda program: program.nodes[0].attrs.update(keepdim=True), "should be float64"),
    ],
)
def test_the_verifier_finds_damage(damage, words):
    program = build(lambda x: [ops.exp(ops.reduce_sum(x))], [None])
    verify(program)
    damage(program)
    with pytest.raises(VerificationError, match=words):
        verify(program)


def test_shapes_held_in_tensors_stay_symbolic():
    def flatten(x):
        shape = ops.as_tensor(list(x.dims))
        return [ops.reshape(x, [ops.as_int(shape[0] * shape[1])])]

    assert [node.op.name for node in build(flatten, [None, None]).nodes] == ["reshape"]


@pytest.mark.parametrize("first", [0.5, 1.4, 30.0])
def test_control_flow_runs_and_differentiates(first):
    program = build(growing, [None, 2], [2])
    verify(program)
    arrays, graph = [np.array([[first, 2.0]]), np.array([2.0, 1.5])], Graph(program)
    expected = growing(*tensors(arrays))
    assert_same(replay(program, tensors(arrays)), expected)
    assert_same(graph(tensors(arrays)), expected)
    check_gradients(lambda *inputs: graph(inputs), *arrays)


def test_no_grad_cuts_the_compiled_gradient():
    def scaled(x):
        with no_grad():
            scale = x * 3
        return [x * scale]

    (x,) = tensors([np.array([1.0, 2.0])], grad=True)
    Graph(build(scaled, [2]))([x])[0].backward()
    assert x.grad.tolist() == [3, 6]


def test_an_overwritten_input_and_a_second_pass_raise():
    graph = Graph(build(lambda x: [x * x], [2]))
    (x,) = tensors([np.ones(2)], grad=True)
    loss = weighted_sum(graph([y := x * 1]))
    y[0] = 5
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()
    (result,) = graph([x])
    result.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        result.backward()


def test_few_derivatives_are_kept_and_a_dropped_one_still_serves_its_results(monkeypatch):
    monkeypatch.setattr("sampan.compiler.graph.training.MAX_DERIVATIVES", 2)
    graph = Graph(build(lambda *inputs: [x * x for x in inputs], [], [], []), backend="numpy")
    inputs = tensors([np.array(value) for value in (1.0, 2.0, 3.0)], grad=True)
    whole = [graph(inputs)[position] for position in range(3)]
    (trainer,) = graph._trainers._kept.values()
    for x in inputs:
        graph([y if y is x else y.detach() for y in inputs])
    for result in whole:
        result.backward()
    assert [x.grad.item() for x in inputs] == [2, 4, 6]
    assert len(graph._trainers._kept) == len(trainer._backwards) == 2


def test_baked_parameters_follow_their_writes():
    graph = Graph(build(lambda x, w: [x * w], [2], [2]), parameters=[1])
    x, w = tensors([np.ones(2), np.ones(2)])
    for value in range(30):
        w[0] = value // 10
        assert graph([x, w])[0].tolist() == [value // 10, 1]
