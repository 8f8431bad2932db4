"""A size that forty layers each use several times compiles, is guarded, prints and saves."""

import math

import pytest

import sampan as paddle
from sampan.compiler.backends import BACKENDS


def cropped(x):
    size = x.shape[0]
    for _ in range(40):
        size = size + max(math.ceil(size / 2) * 2 - size, 0) - size % 3 + 1
    return x + size % 5 if size % 2 else x * size


@pytest.mark.parametrize("full_graph", [True, False], ids=["source", "bytecode"])
@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "auto"])
def test_compiling(backend, full_graph):
    compiled = paddle.jit.to_static(cropped, full_graph=full_graph, backend=backend)
    for size in (7, 8, 9):
        assert compiled(x := paddle.arange(size)).tolist() == cropped(x).tolist()
    report = paddle.jit.report(compiled)
    assert not report.fallbacks and backend in report.graphs[-1].backend
    assert len(str(report.graphs[-1].program)) < 50_000


@pytest.mark.slow
def test_saving(tmp_path):
    paddle.jit.save(cropped, tmp_path / "model", [paddle.static.InputSpec([None], "int64")])
    x = paddle.arange(11)
    assert paddle.jit.load(tmp_path / "model")(x).tolist() == cropped(x).tolist()
