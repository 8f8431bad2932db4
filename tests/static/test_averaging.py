"""Averages of the parameters of a static program."""

import numpy as np
import pytest

import sampan as paddle
from sampan import static


@pytest.fixture
def w():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
    ):
        zero = paddle.nn.initializer.Constant(0.0)
        yield static.create_parameter([1], "float32", default_initializer=zero)
    paddle.disable_static()


def held(w):
    return np.array(static.global_scope().find_var(w.name)).item()


def averages(average, w):
    executor, found = static.Executor(), []
    executor.run(static.default_startup_program())
    for step in range(1, 5):
        executor.run()
        executor.run(static.default_main_program().clone(for_test=True))
        with average.apply(executor):
            found.append(held(w))
        assert held(w) == step
    with average.apply(executor, need_restore=False):
        pass
    assert held(w) == found[-1]
    average.restore(executor)
    assert held(w) == 4
    return found


@pytest.mark.parametrize(("decay", "steps"), [(0.5, None), (0.999, 8)])
def test_the_moving_average_is_paddles(decay, steps, w):
    paddle.optimizer.SGD(1.0).minimize(-w.sum())
    average = static.ExponentialMovingAverage(decay, steps and paddle.full([1], steps))
    average.update()
    assert averages(average, w) == pytest.approx([1, 1.6666666, 2.4285715, 3.2666667])


def test_model_average(w):
    paddle.incubate.LookAhead(paddle.optimizer.SGD(1.0), alpha=1.0, k=2).minimize(-w.sum())
    assert averages(paddle.incubate.ModelAverage(0.5, None, 2, 4), w) == [1, 1.5, 2, 3.5]
