"""Outputs that are written over inputs: all of them or none, and never under a reader's feet."""

import itertools
import sys

import numpy as np
import pytest

import sampan as paddle
from engines import assert_equal, compiled, eager
from sampan.runtime import ops

X, Y = np.arange(12, dtype="f4").reshape(3, 4) + 1, np.linspace(-1, 1, 12, dtype="f4").reshape(3, 4)

UPDATES = {
    "step": lambda x, y: [x - (y * 0.9 + 1) * 0.1, y * 0.9 + 1],
    "swap": lambda x, y: [y, x],
    "each from the other": lambda x, y: [y * 2, x * 3],
    "reversed": lambda x, y: [ops.slice_axis(x, 1, None, None, -1) + 1, y],
    "one value twice": lambda x, y: [x + y] * 2,
    "old and new are read": lambda x, y: [x + 1, y - ops.reduce_sum(x + 1), x, ops.reduce_max(y)],
    "a product": lambda x, y: [x - ops.matmul(ops.matmul(y, ops.matrix_transpose(x)), x), y / 2],
}


@pytest.mark.parametrize("name", UPDATES)
def test_results_take_the_place_of_inputs(name):
    executable = compiled(UPDATES[name], X, Y, backend="native", overwrites={0: 0, 1: 1})
    x, y = X.copy(), Y.copy()
    results = executable.run([x, y])
    assert_equal(results, eager(UPDATES[name], [X, Y]))
    assert results[0] is x and results[1] is y and not executable.reruns


def test_an_input_that_cannot_be_written_is_left_alone():
    executable = compiled(UPDATES["step"], X, Y, backend="native", overwrites={0: 0, 1: 1})
    x, y = X.copy(), np.asfortranarray(Y)
    x.flags.writeable = False
    assert_equal(executable.run([x, y]), eager(UPDATES["step"], [X, Y]))
    assert_equal([x, y], [X, Y])


def test_a_late_failure_leaves_every_input_as_it_was():
    def function(x, y, index):
        return [x + 1, y + ops.gather(x, [index])]

    arrays = [X.copy(), Y.copy(), np.array([0, 1, 3])]
    executable = compiled(function, *arrays, backend="native", overwrites={0: 0, 1: 1})
    with pytest.raises(IndexError):
        executable.run(arrays)
    assert_equal(arrays[:2], [X, Y])


def test_an_interrupted_step_is_whole_or_has_not_happened():
    net = paddle.nn.Sequential(paddle.nn.Linear(4, 4), paddle.nn.Linear(4, 1))
    optimizer, x = paddle.optimizer.Adam(0.1, parameters=net.parameters()), paddle.to_tensor(Y)

    @paddle.jit.to_static(full_graph=True, backend="native")
    def step():
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    def state():
        tensors = [*net.parameters(), *optimizer.state_dict().values()]
        return [tensor.numpy() for tensor in tensors if isinstance(tensor, paddle.Tensor)]

    def interrupt(frame, event, argument):
        nonlocal left
        left -= event == "call"
        if left == 0:
            raise KeyboardInterrupt

    step(), step()
    outcomes = set()
    for calls in itertools.count(1, 5):
        left = calls
        before = state()
        try:
            sys.setprofile(interrupt)
            step()
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        (changed,) = {bool((old != new).any()) for old, new in zip(before, state())}
        outcomes.add(changed)
        if left > 0:
            break
    assert outcomes == {False, True}


@pytest.mark.parametrize("shape", [(3, 5), (2, 7, 100, 53)])
def test_dropout_fuses_and_draws_what_eager_code_does(shape):
    function = lambda x: [paddle.nn.functional.dropout(x, 0.3) for _ in range(2)]
    whole, x = paddle.jit.to_static(function, full_graph=True, backend="native"), paddle.ones(shape)
    results = []
    for way in (function, whole):
        paddle.seed(5)
        results.append([y.numpy() for _ in range(2) for y in way(x)])
    assert_equal(*results)
    assert paddle.jit.report(whole).graphs[0].backend == "native"
    kept = np.array(results[0]).reshape(4, -1) > 0
    if kept.size > 1000:
        assert abs(kept.mean() - 0.7) < 0.005
        neighbours = [*kept[:, :-1], kept[0, 1:]]
        assert np.abs(np.corrcoef(neighbours) - np.eye(5)).max() < 0.02
