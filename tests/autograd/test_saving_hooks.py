"""`saved_tensors_hooks` decides what the tape keeps."""

import weakref

import numpy as np
import pytest

import sampan as paddle
from sampan.autograd import PyLayer, saved_tensors_hooks


class Square(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensor()[0]


@pytest.fixture
def x():
    return paddle.to_tensor([1.0, 2.0], stop_gradient=False)


@pytest.mark.parametrize("square", [lambda x: x * x, Square.apply])
def test_the_gradient_reads_what_unpack_gives(square, x):
    with saved_tensors_hooks(lambda t: t.numpy(), lambda a: paddle.to_tensor(a + 10)):
        y = square(x)
    (slope,) = paddle.grad(y + square(x), x, create_graph=True)
    assert slope.tolist() == [24, 28]
    assert paddle.grad(slope, x)[0].tolist() == [4, 4]


def test_the_tape_lets_go_of_the_elements(x):
    with saved_tensors_hooks(lambda t: t.tolist(), paddle.to_tensor):
        inner = x + 1
        elements, y = weakref.ref(inner._storage.data), inner.sin()
    del inner
    assert elements() is None
    np.testing.assert_allclose(paddle.grad(y, x)[0], np.cos([2, 3]), 1e-6)


def test_a_kept_tensor_must_not_be_overwritten(x):
    with saved_tensors_hooks(lambda t: t, lambda t: t):
        y = x.exp()
    y.detach().zero_()
    with pytest.raises(RuntimeError, match="overwritten"):
        y.backward()


def test_unpack_must_give_the_shape(x):
    with saved_tensors_hooks(lambda t: t, lambda t: t[:1]):
        y = x.exp()
    with pytest.raises(ValueError, match="unpack_hook must return"):
        y.backward()


def test_a_compiled_call_keeps_its_gradient(x):
    static = paddle.jit.to_static(lambda x: (x * x).sin())
    with saved_tensors_hooks(lambda t: t.numpy(), paddle.to_tensor):
        y = static(x)
    np.testing.assert_allclose(paddle.grad(y, x)[0], [2, 4] * np.cos([1, 4]), 1e-5)
