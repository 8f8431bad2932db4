"""The gradient of many parts of one tensor: its values, and that its work is linear."""

import math

import numpy as np
import pytest

import sampan as paddle
from engines import assert_equal, capture, compiled, eager, every_axis, with_gradients
from sampan.runtime.op import OPS

# Each gives parts of `x`, whose shape is [n, 2, 3]. NumPy's arrays take the same keys.
KEYS = {
    "rows": lambda x, n: [x[t] for t in range(n)],
    "rows from the end, with gaps": lambda x, n: [x[-t] for t in range(2, n, 2)],
    "rows twice": lambda x, n: [x[t // 2] for t in range(2 * n)],
    "rows and the whole": lambda x, n: [x, *(x[t] for t in range(n)), x[:]],
    "iteration": lambda x, n: [row for row, _ in zip(x, range(n))],
    "blocks": lambda x, n: [x[t : t + 2] for t in range(0, n, 2)] + [x[3:3], x[5:2]],
    "windows": lambda x, n: [x[t : t + 3] for t in range(n)],
    "strides": lambda x, n: [x[t :: n // 2] for t in range(n // 2)] + [x[::-1]],
    "elements": lambda x, n: [x[t, t % 2, 1:] for t in range(n)],
    "around an axis": lambda x, n: [x[t, :, t % 3] for t in range(n)],
    "a new view each time": lambda x, n: [x.transpose([1, 0, 2])[:, t] for t in range(n)],
    "views of views": lambda x, n: [x.reshape([-1, 3])[1:][t] for t in range(n)],
    "a column each time": lambda x, n: [x[:, 1][t] for t in range(n)],
    "gathered": lambda x, n: [x[[t, 0, t]] for t in range(n)],
    "gathered twice": lambda x, n: [x[[[t], [-1]], [0, 1]] for t in range(n)],
}
CUTS = {
    "unbind": lambda x, n: paddle.unbind(x),
    "unstack": lambda x, n: paddle.unstack(x),
    "split": lambda x, n: paddle.split(x, n),
    "chunk": lambda x, n: paddle.chunk(x, n // 2),
    "tensor_split": lambda x, n: paddle.tensor_split(x, list(range(1, n))),
    "take_along_axis": lambda x, n: [
        paddle.take_along_axis(x, paddle.full([1, 2, 3], t, "int64"), 0) for t in range(n)
    ],
} | KEYS


def loss(cut, n):
    return lambda x: sum((part * part).sum() * (1 + at) for at, part in enumerate(cut(x, n)))


def sample(n):
    return np.random.default_rng(0).normal(size=(n, 2, 3))


@pytest.mark.parametrize("name", KEYS)
def test_the_gradient_is_that_of_the_parts(name):
    x, weights = sample(12), np.zeros(72)
    for at, part in enumerate(KEYS[name](np.arange(72).reshape(x.shape), 12)):
        np.add.at(weights, part.ravel(), 2 * (1 + at))
    leaf = paddle.to_tensor(x, stop_gradient=False)
    (first,) = paddle.grad(loss(KEYS[name], 12)(leaf), leaf, create_graph=True)
    np.testing.assert_allclose(first.numpy().ravel(), weights * x.ravel())
    first.sum().backward()
    np.testing.assert_allclose(leaf.grad.numpy().ravel(), weights)


@pytest.mark.parametrize("name", [name for name in KEYS if name != "iteration"])
def test_the_gradient_at_open_sizes(name):
    function, x = with_gradients(loss(KEYS[name], 10)), sample(11)
    executable = compiled(function, x, opened=every_axis, backend="numpy")
    assert_equal(executable.run([x]), eager(function, [x]))


@pytest.mark.parametrize("name", CUTS)
def test_the_work_is_linear(name, monkeypatch):
    written = []

    def counted(kernel):
        return lambda *args, **attrs: written.append(y := kernel(*args, **attrs)) or y

    for op in OPS.values():
        if op.restore is None and not op.multiple:
            monkeypatch.setattr(op, "kernel", counted(op.kernel))

    def work(n):
        written.clear()
        function, x = with_gradients(loss(CUTS[name], n)), sample(n)
        eager(function, [x])
        nodes = [node for node in capture(function, [x]).nodes if node.op.restore is None]
        recorded = sum(math.prod(y.shape) for node in nodes for y in node.outputs)
        return np.array([sum(map(np.size, written)), recorded])

    assert (work(30) < 4 * work(10)).all()


def test_writing_rows_copies_the_whole_once(monkeypatch):
    x, out = paddle.ones([30, 2], requires_grad=True), paddle.zeros([30, 2])
    monkeypatch.setattr(OPS["index_update"], "kernel", None)
    for t in range(60):
        out[t // 2] = x[t // 2] * t
    seed = paddle.ones([30, 2])
    out.backward(seed)
    assert out[:, 0].tolist() == x.grad[:, 1].tolist() == list(range(1, 60, 2))
    assert seed.all()


def test_a_hook_between_two_writes_keeps_its_gradient():
    x, seen = paddle.ones([2], requires_grad=True), []
    out = x * 1
    out[0] = x[1] * 2
    out.register_hook(seen.append)
    out[1] = x[0] * 3
    out.sum().backward()
    assert (seen[0].tolist(), x.grad.tolist()) == ([1, 0], [3, 2])


def test_a_hook_on_a_view_sees_its_whole_gradient():
    x, seen = paddle.ones([2, 3], requires_grad=True), []
    view = x.T
    view.register_hook(lambda grad: seen.append(grad.tolist()) or grad * 2)
    (view[0].sum() + view[2, 1] + x.T[0, 0]).backward()
    assert seen == [[[1, 1], [0, 0], [0, 1]]]
    assert x.grad.tolist() == [[3, 0, 0], [2, 0, 2]]
