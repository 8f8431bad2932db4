"""Programs that `make fuzz` found to differ, as it shrank them."""

import pytest

from fuzz.cases import ENGINES, Case
from fuzz.judging import check

CARRIED = """
def f(x, w):
    v1 = x.argmax(-1)
    v3, i = (v1, 0)
    while v3 < 0.37:
        v3, i = (v3.flip(0), i)
    return (v3, v1)
"""
TURNED = "def f(x, w):\n    return x.T.flatten()\n"
FOUND = {
    "a loop of no turns gives its tensor back": Case(CARRIED, ((5,),)),
    "a NaN stays in its adaptive window": Case(
        "def f(x, w):\n    return F.adaptive_avg_pool2d(x, 2)\n",
        ((1, 4, 8, 4), (1, 4, 8, 9)),
        declared=True,
        special=0.05,
        seed=3997,
    ),
    "a saved detach stops the gradient": Case(
        "def f(x, w):\n    return x.detach()\n", ((1, 1),), "legacy", gradients=True
    ),
    "an exported triu keeps the signs of zeros": Case(
        "def f(x, w):\n    return w.triu(-1)\n", ((9, 5),), "onnx", special=0.5, signs=True
    ),
    "a saved model stacks empty tensors": Case(
        "def f(x, w):\n    return paddle.stack([x, w])\n", ((1, 2, 0), (0, 2, 1), (2, 2, 3)), "pir"
    ),
    "a shape from a tensor has a 0 beside a -1": Case(
        "def f(x, w):\n    return x.reshape((x == x).sum() // paddle.to_tensor([6, 99]) - ONE)\n"
        "ONE = paddle.to_tensor([0, 1])\n",
        ((1, 3, 2), (0, 3, 2)),
        declared=True,
    ),
    "an index is not checked where there is nothing to write": Case(
        "def f(x, w):\n    x[[1]] = 2\n    return x\n", ((1, 3), (1, 0), (2, 0)), declared=True
    ),
    "an index is not checked where there is nothing to read": Case(
        "def f(x, w):\n    return x[[1]]\n", ((2, 2), (2, 0), (1, 0)), declared=True
    ),
    "a saved loop of no turns has an output for each result": Case(
        "def f(x, w):\n    y = x\n    while x > 9:\n        y = x * 0.5\n    return y, x\n",
        ((1,),),
        "pir",
        gradients=True,
    ),
    "padding leaves nothing of a transposed convolution": Case(
        "W = weight(0, 1, 1, 2, 2)\ndef f(x, w):\n    return F.conv2d_transpose(x, W, padding=1)\n",
        ((1, 1, 2, 2), (1, 1, 2, 1)),
        declared=True,
    ),
    "an empty batch is flattened": Case(
        "def f(x, w):\n    return x.reshape([x.shape[0], -1]), x.T.reshape([-1, x.shape[0]])\n",
        ((1, 3, 2), (0, 3, 2), (2, 3, 2)),
        declared=True,
    ),
    "an exported scatter has nothing to write": Case(
        "def f(x, w):\n    return paddle.index_add(x, paddle.to_tensor([0, 0]), 0, w)\n",
        ((2, 0),),
        "onnx",
    ),
    "a saved reshape of an empty part keeps an open size": Case(
        "def f(x, w):\n    return paddle.concat(x.diagonal(-1, 2, 3).split([1, -1], 2), 2)\n",
        ((1, 1, 2, 1), (2, 1, 3, 1)),
        "legacy",
    ),
    "a swish keeps its small results": Case(
        "def f(x, w):\n    return F.silu(x - 25) < 0\n", ((4, 3),)
    ),
    "a result is a view at one size alone": Case(TURNED, ((2, 1), (2, 3)), declared=True),
    "a result is a copy at one size alone": Case(TURNED, ((2, 3), (2, 1)), declared=True),
}


@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "xla"])
@pytest.mark.parametrize("name", FOUND)
def test_it_agrees(name, engine):
    check(FOUND[name]._replace(engine=engine))
