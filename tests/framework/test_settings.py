"""The process-wide settings, and `paddle.batch`."""

import copy
import pickle

import pytest

import sampan as paddle
from sampan.runtime import printing


def test_default_dtype():
    paddle.set_default_dtype("float64")
    try:
        made = [paddle.to_tensor([1.0]), paddle.ones([1]), paddle.rand([1]), paddle.arange(2.0)]
        assert {x.dtype for x in made} == {paddle.float64}
        assert paddle.framework.get_default_dtype() == "float64"
    finally:
        paddle.set_default_dtype("float32")
    with pytest.raises(TypeError, match="int32"):
        paddle.set_default_dtype("int32")


def test_print_options(monkeypatch):
    monkeypatch.setattr(printing, "OPTIONS", printing.PrintOptions())
    paddle.set_printoptions(2, linewidth=30)
    text = str(paddle.to_tensor([1.555, -200, 1.001, 0.001, 7]))
    assert text.endswith("[ 1.55, -200.,  1.00,\n         0.00,  7.  ])")
    paddle.set_printoptions(sci_mode=True, threshold=2, edgeitems=1, linewidth=80)
    assert str(paddle.to_tensor([1.5, 0, -200])).endswith("[ 1.50e+00, ..., -2.00e+02])")
    with pytest.raises(TypeError, match="precision"):
        paddle.set_printoptions("3")


def test_batch():
    assert list(paddle.batch(lambda: range(3), 2)()) == [[0, 1], [2]]
    assert list(paddle.batch(lambda: range(3), 2, drop_last=True)()) == [[0, 1]]


def test_a_generator_state_tells_its_seed_and_can_be_copied():
    paddle.seed(7)
    paddle.rand([2])
    (state,) = paddle.get_rng_state()
    expected = paddle.rand([2]).tolist()
    for twin in (state, copy.deepcopy(state), pickle.loads(pickle.dumps(state))):
        paddle.set_rng_state([twin])
        assert (twin.current_seed(), paddle.rand([2]).tolist()) == (7, expected)
