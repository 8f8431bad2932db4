"""`jit.profile` finds the op and the line that take the time, and repeats no effect."""

import pytest

import sampan as paddle
from engines import COMPILING


@pytest.mark.parametrize("backend", [*COMPILING, "numpy"])
def test_ops_are_mapped_to_their_lines_and_effects_happen_once(backend):
    layer, calls = paddle.nn.Linear(256, 256), paddle.zeros([])

    @paddle.jit.to_static(backend=backend, full_graph=True)
    def function(x):
        y = paddle.nn.functional.relu(layer(x))
        calls.add_(paddle.ones([]))
        return paddle.cumprod(y[0], 0)

    with paddle.no_grad():
        found = paddle.jit.profile(function, paddle.ones([256, 256]))
    assert (calls.item(), found.result.shape) == (1, [256])
    lines = {step.op: step.location.text for step in found.steps if step.location}
    assert lines["matmul"] == "y = paddle.nn.functional.relu(layer(x))"
    assert lines["cumprod"] == "return paddle.cumprod(y[0], 0)"
    assert sum(found.by_line.values()) == pytest.approx(found.seconds)
    assert found.by_op["matmul"] > 0
    assert lines["matmul"] in repr(found)


def test_a_call_that_runs_no_graph_is_refused():
    with pytest.raises(ValueError, match="no compiled graph"):
        paddle.jit.profile(paddle.tanh, paddle.ones([2]))
