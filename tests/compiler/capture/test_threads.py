"""Threads that share state, through eager code and compiled functions at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan as paddle
from sampan.compiler.graph import Graph

THREADS, CALLS = 4, 25
routes = pytest.mark.parametrize("full_graph", [True, False])


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(function, full_graph, *args):
    """Call a function from several threads, one of them eagerly, and return all the results."""
    compiled = paddle.jit.to_static(function, full_graph=full_graph)
    barrier = threading.Barrier(THREADS)

    def work(call):
        barrier.wait()
        return [call(*args) for _ in range(CALLS)]

    with ThreadPoolExecutor(THREADS) as pool:
        calls = [function, *[compiled] * (THREADS - 1)]
        results = [result for own in pool.map(work, calls) for result in own]
    report = paddle.jit.report(compiled)
    assert sum(graph.calls for graph in report.graphs) == (THREADS - 1) * CALLS
    assert not report.fallbacks
    return results


@routes
def test_no_draw_is_made_twice(full_graph):
    draws = together(lambda: paddle.rand([4]), full_graph)
    assert len({draw.numpy().tobytes() for draw in draws}) == THREADS * CALLS


@routes
def test_no_gradient_is_lost(full_graph):
    layer = paddle.nn.Linear(64, 64)
    together(lambda x: layer(x).sum().backward(), full_graph, paddle.ones([1, 64]))
    assert (layer.weight.grad == THREADS * CALLS).all()


@routes
def test_no_update_of_a_buffer_is_lost(full_graph):
    norm = paddle.nn.BatchNorm1D(2, momentum=0.99)
    norm.register_buffer("calls", paddle.zeros([1000]))

    def update(x):
        norm.calls.add_(x[0, 0])
        return norm(x)

    together(update, full_graph, paddle.ones([3, 2]))
    np.testing.assert_allclose(norm._mean.numpy(), 1 - 0.99 ** (THREADS * CALLS), 1e-4)
    assert (norm.calls == THREADS * CALLS).all()


@routes
def test_calls_without_state_overlap(full_graph, monkeypatch):
    compiled, x = paddle.jit.to_static(lambda x: x * 2, full_graph=full_graph), paddle.ones([1])
    compiled(x)
    barrier, run = threading.Barrier(2, timeout=10), Graph.__call__
    monkeypatch.setattr(Graph, "__call__", lambda *args: (barrier.wait(), run(*args))[1])
    with ThreadPoolExecutor(2) as pool:
        assert [y.item() for y in pool.map(compiled, [x, x])] == [2, 2]
    assert paddle.jit.report(compiled).graphs[0].calls == 3
