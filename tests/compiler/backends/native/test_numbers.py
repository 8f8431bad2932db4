"""Arithmetic on single elements takes no launch, and gives what NumPy gives."""

import itertools

import numpy as np
import pytest

import sampan as paddle
from engines import compiled, eager
from sampan.compiler.backends.native.running import plan
from sampan.runtime import ops


@pytest.fixture
def launches(monkeypatch):
    launch, extents = plan.PlanBuilder.launch, []

    def noted(builder, extent, stages):
        extents.extend([extent] * bool(stages))
        launch(builder, extent, stages)

    monkeypatch.setattr(plan.PlanBuilder, "launch", noted)
    return extents


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_they_round_wrap_and_overflow_as_eager_code_does(dtype, launches):
    def function(x, y):
        return [x + y, x - y - 3] + ([x * y * 0.1, x / y, ops.sqrt(x)] if dtype != "int64" else [])

    floats = [0.0, -0.0, 1 / 3, -7.1, 3e38, 1e-42, np.inf, np.nan]
    numbers = np.array([0, 5, -(2**63), 2**63 - 1] if dtype == "int64" else floats, dtype)
    executable = compiled(function, numbers[:1], numbers[1, ...], backend="native")
    assert not launches
    for x, y in itertools.product(numbers, repeat=2):
        arrays = [np.array([x]), np.array(y)]
        assert repr(executable.run(arrays)) == repr(eager(function, arrays))
    assert (executable.backend, executable.reruns) == ("native", 0)


@pytest.mark.parametrize("kind", [paddle.optimizer.Adam, paddle.optimizer.AdamW])
def test_a_step_has_no_launch_for_the_scalars_of_a_parameter(kind, launches):
    net = paddle.nn.Sequential(*(paddle.nn.Linear(5, 5) for _ in range(3)))
    optimizer = kind(parameters=net.parameters())

    @paddle.jit.to_static(full_graph=True, backend="native")
    def step(x):
        net(x).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    step(paddle.ones([4, 5]))
    assert launches and all(extent.rows * extent.columns > 1 for extent in launches)
    assert paddle.jit.report(step).graphs[0].backend == "native"
