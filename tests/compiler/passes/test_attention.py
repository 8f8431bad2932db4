"""Attention as one op, on NumPy and on the engine, and in exported models."""

import numpy as np
import onnxruntime
import pytest

from engines import COMPILING
from optimizing import capture, names, normal, optimized, weight
from sampan.compiler.backends import compile_program
from sampan.compiler.backends.onnx import attention
from sampan.compiler.backends.onnx.engine import to_onnx
from sampan.runtime import ops
from sampan.runtime.ops.activation import softmax

X = normal(2, 5, 12)


def attend(x, scaled=lambda q, k: q @ k / 2, axis=-1):
    def heads(seed):
        split = ops.reshape(ops.tanh(x @ weight(12, 12, seed=seed)), (*x.dims[:2], 3, 4))
        return ops.transpose(split, (0, 2, 1, 3))

    mixed = softmax(scaled(heads(0), ops.matrix_transpose(heads(1))), axis) @ heads(2)
    return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), x.dims)


@pytest.fixture
def any_length(monkeypatch):
    monkeypatch.setattr(attention, "MIN_SCORES", 0)


@pytest.mark.parametrize("open_axes", [(), (0, 1)])
def test_the_transposes_around_it_cancel(any_length, open_axes):
    result = optimized(attend, X, open_axes=open_axes)
    assert names(result) == "matmul tanh " * 3 + "attention"


def test_a_scale_of_the_query_comes_before_the_product(any_length):
    result = optimized(lambda x: attend(x, lambda q, k: (q * 0.3) @ k), X)
    assert "multiply" in names(result) and "attention" in names(result)


def test_other_forms_stay(any_length):
    assert "attention" not in names(optimized(lambda x: attend(x, axis=2), X))
    masked = lambda x: attend(x, lambda q, k: q @ k + weight(5, 5))
    assert "attention" not in names(optimized(masked, X))


def test_short_sequences_stay():
    assert "attention" not in names(optimized(attend, X))


def test_the_engines_and_an_export_agree_with_numpy():
    x = normal(2, 520, 12)
    program = capture(attend, x, open_axes=[0])
    (expected,) = compile_program(program, "numpy").run([x])
    for backend in COMPILING:
        engine = compile_program(program, backend)
        np.testing.assert_allclose(engine.run([x])[0], expected, atol=1e-5)
        assert "attention" in names(engine.program) or backend != "onnxruntime"
        assert (engine.backend, engine.reruns) == (backend, 0)
    model = to_onnx(program)
    assert not any(node.domain for node in model.graph.node)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    np.testing.assert_allclose(session.run(None, {"input_0": x})[0], expected, atol=1e-5)
