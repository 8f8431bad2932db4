"""A shortcut's kernel gives what its composite gives."""

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same
from sampan.nn import functional as F

LABELS = paddle.to_tensor([2, -100, 0, 1])
CALLS = {
    "tile": lambda x: [paddle.tile(x, counts) for counts in ([1], [2, 1], [2, 3], [0, 2], [9])],
    "tile to more axes": lambda x: [paddle.tile(x, [2, 1, 2]), paddle.tile(x[0, 0], [])],
    "stack": lambda x: [paddle.stack([x, x]), paddle.stack([x[0, 0]]), paddle.stack([x, x], 1)],
    "split": lambda x: [*paddle.split(x, 1), *paddle.split(x, [1, 0, -1], -1)],
    "cross_entropy": lambda x: [F.cross_entropy(x, LABELS, reduction="none")],
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_results_are_the_same_with_and_without_a_tape(name, dtype):
    x = paddle.to_tensor(np.arange(12).reshape(3, 4) / 4, dtype, stop_gradient=False).T
    for quick, taped in zip(CALLS[name](x.detach()), CALLS[name](x), strict=True):
        assert quick.stop_gradient and not taped.stop_gradient
        assert_same(quick, taped)
        assert not np.shares_memory(quick._storage.data, x._storage.data)


def test_errors_are_the_composites():
    with pytest.raises(ValueError, match=r"paddle.stack: the shapes"):
        paddle.stack([paddle.ones([2]), paddle.ones([3])])
    for label in (-1, 3):
        with pytest.raises(IndexError, match="nn.functional.cross_entropy: labels must be from"):
            F.cross_entropy(paddle.ones([1, 3]), paddle.to_tensor([label]))
