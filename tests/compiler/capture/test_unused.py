"""An op whose result is unused still raises what it raises in eager code."""

import warnings

import pytest

import sampan as paddle
from compiler.capture.observing import observe

GOOD, BAD = [[2, 1], [1, 1]], [[0, 5], [0, 5]]


def in_a_branch(x):
    if x.sum() > 0:
        _ = paddle.linalg.cholesky(x * 1.0)


def in_a_loop(x):
    turns, y = x.sum() * 0, x
    while turns < 2:
        turns, y = turns + 1, y // x


@pytest.mark.parametrize("full_graph", [True, False], ids=["source", "bytecode"])
@pytest.mark.parametrize(
    ("probe", "bad"),
    [
        (lambda x: paddle.linalg.cholesky(x * 1.0), BAD),
        (lambda x: paddle.linalg.inv(x * 1.0).shape, BAD),
        (lambda x: paddle.gather(paddle.ones([3]), x[0]) * 2, BAD),
        (lambda x: 7 % x, BAD),
        (in_a_branch, BAD),
        (in_a_loop, BAD),
        (lambda x: x + paddle.ones([2, 2], "int64"), [[1, 1]] * 3),
        (lambda x: x[1], [[1, 1]]),
        (lambda x: x.reshape([4]), [[1, 1]] * 3),
    ],
)
def test_the_error_of_an_unused_op_is_caught(probe, bad, full_graph):
    def function(x):
        try:
            probe(x)
        except (ValueError, IndexError, ZeroDivisionError):
            return x - 1
        return x + 1

    def case(jit):
        compiled = jit(function, input_spec=[paddle.static.InputSpec([None, 2], "int64")])
        for data in (GOOD, bad, GOOD):
            yield compiled(paddle.to_tensor(data))

    with warnings.catch_warnings(action="ignore"):
        steps, (report,) = observe(case, full_graph=full_graph)
    assert steps == observe(case)[0]
    assert report.graphs[0].calls >= 2


def test_ops_that_are_used_or_cannot_fail_get_no_check():
    table, convolution = paddle.nn.Embedding(4, 2), paddle.nn.Conv1D(3, 2, 1)

    @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([None, 3], "int64")])
    def function(ids):
        (ids * 2).astype("float32").exp()
        return convolution(table(ids)).flatten(1).max(1)

    function(paddle.ones([2, 3], "int64"))
    (graph,) = paddle.jit.report(function).graphs
    assert not {"check", "exp"} & {node.op.name for node in graph.program.walk()}
