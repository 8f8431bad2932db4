import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same, check_gradients
from sampan.autograd import PyLayer, hessian, jacobian


def leaf(values):
    return paddle.to_tensor(values, stop_gradient=False)


class Tanh(PyLayer):
    @staticmethod
    def forward(ctx, x):
        y = x.tanh()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensor()
        return grad * (1 - y * y)


class Mixed(PyLayer):
    @staticmethod
    def forward(ctx, pair, scale, extra):
        ctx.scale, sign = scale, extra.sign()
        ctx.mark_non_differentiable(sign)
        return pair[0] + pair[1], "label", sign, extra

    @staticmethod
    def backward(ctx, total, sign, extra):
        return [total * ctx.scale, None], extra + 7


def test_gradients_share_no_memory():
    x, y, seed = leaf([1.0]), leaf([2.0]), paddle.ones([1])
    first, second = paddle.grad(x + y, [x, y], seed)
    first.add_(seed)
    assert (second.item(), seed.item(), x.grad) == (1, 1, None)


def test_create_graph_keeps_the_graph():
    x = leaf(2.0)
    y = x**3
    (slope,) = paddle.grad(y, x, create_graph=True)
    assert (paddle.grad(slope, x, retain_graph=True)[0].item(), paddle.grad(y, x)[0].item()) == (
        12,
        12,
    )
    with pytest.raises(RuntimeError, match="retain_graph"):
        paddle.grad(y, x)


def test_unused_and_blocked_inputs():
    x, other = leaf(2.0), leaf(1.0)
    with pytest.raises(ValueError, match="input 1"):
        paddle.grad(x * 2, [x, other])
    assert paddle.grad(x * 2, other, allow_unused=True) == [None]
    half = x * 3
    assert paddle.grad(half + x, x, no_grad_vars=[half])[0].item() == 1


def test_backward_of_several_tensors():
    x = leaf([1.0])
    paddle.autograd.backward([x * 2, x * 3], [None, paddle.to_tensor([10.0])])
    assert x.grad.item() == 32


def test_py_layer_has_first_and_second_derivatives():
    x = np.array([0.3, -1.0])
    check_gradients(Tanh.apply, x)

    def slope(x):
        x.stop_gradient = False
        return paddle.grad(Tanh.apply(x), x, create_graph=True)

    check_gradients(slope, x)


@pytest.mark.parametrize("compiles", [False, True])
def test_py_layer_with_lists_keywords_and_unused_outputs(compiles):
    function = lambda a, b, c: Mixed.apply([a, b], 5, extra=c)
    function = paddle.jit.to_static(function, full_graph=True) if compiles else function
    a, b, c = leaf([1.0]), leaf([2.0]), leaf([3.0])
    total, label, sign, same = function(a, b, c)
    total.backward()
    assert not compiles or paddle.jit.report(function).graphs[0].calls == 1
    assert (label, sign.stop_gradient, same.stop_gradient) == ("label", True, False)
    assert (a.grad.item(), b.grad, c.grad.item()) == (5, None, 7)


def test_py_layer_compiles():
    compiled, x = paddle.jit.to_static(lambda x: Tanh.apply(x * 2), full_graph=True), leaf([0.2])
    assert_same(paddle.grad(compiled(x), x), paddle.grad((x * 2).tanh(), x))
    assert paddle.jit.report(compiled).graphs[0].calls == 1


def test_py_layer_mistakes():
    class Square(PyLayer):
        @staticmethod
        def forward(ctx, x, y):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return grad

    x = leaf([1.0]) * 1
    with pytest.raises(ValueError, match="each of the 2 tensor inputs"):
        Square.apply(x, x).backward()
    y = Square.apply(x, x)
    x.add_(paddle.ones([1]))
    with pytest.raises(RuntimeError, match="overwritten in place"):
        y.backward()


def test_jacobian_and_hessian():
    matrix, x, batch = paddle.rand([2, 3]), leaf([1.0, 2.0, 3.0]), leaf([[1.0, 2.0, 3.0]] * 4)
    assert_same(jacobian(matrix @ x, x)[:], matrix)
    assert_same(jacobian([batch @ matrix.T], [batch], 0)[0][0], matrix.expand([4, 2, 3]))
    assert_same(hessian((x**3).sum(), x), paddle.diag(6 * x))
    assert_same(hessian((batch**3).sum(1), batch, 0)[2], paddle.diag(6 * x))


@pytest.mark.parametrize("materialize", [True, False])
@pytest.mark.parametrize("full_graph", [None, False, True])
def test_the_gradient_of_an_unused_output_is_zeros_or_none(materialize, full_graph):
    class Pair(PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(materialize)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            return first * 2 if second is None else second + 7

    def function(x):
        return Pair.apply(x), Pair.apply(x)[0] * 1

    if full_graph is not None:
        function = paddle.jit.to_static(function, full_graph=full_graph)
    (first, _), other = function(x := leaf([1.0]))
    (first + other).sum().backward()
    assert x.grad.tolist() == [14 if materialize else 4]
