"""The optimizers of `paddle.incubate`. The paths are those that Paddle 3.3.1 takes."""

import numpy as np
import pytest

import sampan as paddle
from sampan.incubate.optimizer import LarsMomentumOptimizer, LookAhead, ModelAverage, functional
from sampan.optimizer import SGD

AHEAD = [2.0, 3.0, 2.5, 3.5, 4.5, 3.25, 4.25]
LARS = [1.0961, 1.27979, 1.54381]
AVERAGES = [2.0, 2.5, 3.0, 4.5, 5.0, 5.5, 7.0, 7.5, 8.0, 8.5, 10.5, 11.0, 11.5, 12.0]


def weight():
    start = paddle.nn.initializer.Assign([1.0, 2.0])
    return paddle.create_parameter([2], "float32", default_initializer=start)


def path(optimizer, w, steps, wrap=lambda function: function):
    @wrap
    def step():
        (-w).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    return [step() or w[0].item() for _ in range(steps)]


@pytest.mark.parametrize("wrap", [lambda f: f, paddle.jit.to_static(full_graph=True)])
def test_look_ahead(wrap):
    w = weight()
    assert path(LookAhead(SGD(1.0, [w]), 0.25, 3), w, 7, wrap) == pytest.approx(AHEAD)


def test_look_ahead_resumes():
    w = weight()
    first, second = (LookAhead(SGD(1.0, [w]), 0.25, 3) for _ in range(2))
    start = path(first, w, 4)
    second.set_state_dict(first.state_dict())
    assert start + path(second, w, 3) == pytest.approx(AHEAD)


def test_lars():
    w = weight()
    assert path(LarsMomentumOptimizer(1.0, 0.9, 0.1, 0.2, [w]), w, 3) == pytest.approx(LARS, 1e-5)


def test_model_average():
    w = weight()
    optimizer, average = SGD(1.0, [w]), ModelAverage(0.5, [w], 2, 4)
    for expected in AVERAGES:
        (reached,) = path(optimizer, w, 1)
        average.step()
        with average.apply():
            assert w[0].item() == pytest.approx(expected)
        assert w[0] == reached


@pytest.mark.parametrize("minimize", [functional.minimize_bfgs, functional.minimize_lbfgs])
def test_a_search_follows_a_curved_valley(minimize):
    def valley(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    start = paddle.to_tensor([-1.2, 1.0], "float64")
    converged, calls, point, value, *_ = minimize(valley, start, dtype="float64")
    assert converged.tolist() == [True] and calls.shape == [1] and value < 1e-12
    np.testing.assert_allclose(point, 1, 1e-6)
    assert not minimize(valley, start, max_iters=2)[0]
