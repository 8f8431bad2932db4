"""A shortcut's kernel gives what its composite gives."""

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same, check_gradients
from sampan.nn import functional as F

LABELS = paddle.to_tensor([2, -100, 0, 1])
CALLS = {
    "tile": lambda x: [paddle.tile(x, counts) for counts in ([1], [2, 1], [2, 3], [0, 2], [9])],
    "tile to more axes": lambda x: [paddle.tile(x, [2, 1, 2]), paddle.tile(x[0, 0], [])],
    "stack": lambda x: [paddle.stack([x, x]), paddle.stack([x[0, 0]]), paddle.stack([x, x], 1)],
    "split": lambda x: [*paddle.split(x, 1), *paddle.split(x, [1, 0, -1], -1)],
    "cross_entropy": lambda x: [F.cross_entropy(x, LABELS, reduction="none")],
}


def composed(function):
    """Under capture the composites run."""
    return paddle.jit.to_static(function, full_graph=True, backend="numpy")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_results_are_the_composites(name, dtype):
    x = paddle.to_tensor(np.arange(12).reshape(3, 4) / 4, dtype).T
    for quick, expected in zip(CALLS[name](x), composed(CALLS[name])(x), strict=True):
        assert_same(quick, expected)
        assert not np.shares_memory(quick._storage.data, x._storage.data)


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_gradients(name):
    def loss(x):
        return sum(
            (result**2).sum() * weight for weight, result in enumerate(CALLS[name](x)[:3], 1)
        )

    x = np.random.default_rng(0).normal(size=(4, 3))
    check_gradients(loss, x)
    tracked = paddle.to_tensor(x, stop_gradient=False)
    slope = paddle.grad(loss(tracked), tracked, create_graph=True)[0]
    moved = paddle.to_tensor(x + 1e-6 * x, stop_gradient=False)
    expected = (paddle.grad(loss(moved), moved)[0] - slope).detach() / 1e-6
    np.testing.assert_allclose(
        paddle.grad(slope, tracked, tracked.detach())[0], expected, 1e-4, 1e-4
    )


def test_errors_are_the_composites():
    with pytest.raises(ValueError, match=r"paddle.stack: the shapes"):
        paddle.stack([paddle.ones([2]), paddle.ones([3])])
    for label in (-1, 3):
        with pytest.raises(IndexError, match="nn.functional.cross_entropy: labels must be from"):
            F.cross_entropy(paddle.ones([1, 3]), paddle.to_tensor([label]))
