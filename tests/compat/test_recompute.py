"""`recompute` gives the gradients of a plain call, and keeps less for them."""

import gc
import tracemalloc

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.compat.fleet import recompute
from sampan.compiler.backends.executable import prepared
from sampan.compiler.differentiation import Derivative
from sampan.compiler.ir import Builder
from sampan.runtime.tensor import type_of


def plainly(function, *args):
    return function(*args)


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(6, 6), nn.BatchNorm1D(6), nn.Linear(6, 6)

    def forward(self, x):
        y = nn.functional.dropout(self.norm(self.first(x)).tanh(), 0.3)
        y[:, :2] = y[:, 2:4] * 2
        y.add_(x.detach())
        return {"y": self.second(y).T.sigmoid().T + x, "size": y.square().mean(), "same": x}


def trained(call, compile_model=lambda f: f, compile_step=lambda f: f):
    paddle.seed(0)
    blocks, x = nn.LayerList([Block(), Block()]), paddle.randn([5, 6])
    x.stop_gradient = False

    @compile_model
    def model(x):
        total = 0
        for block in blocks:
            found = call(block, x)
            x, total = found["y"], total + found["size"] + found["same"].sum()
        return total + x.square().sum()

    step = compile_step(lambda x: model(x).backward())
    step(x)
    step(x)
    grads = [each.grad for each in (x, *blocks.parameters()) if not each.stop_gradient]
    return [*grads, *blocks.state_dict().values(), paddle.rand([2])]


def compiler(full_graph):
    return paddle.jit.to_static(full_graph=full_graph, backend="numpy")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compile_model": compiler(True)},
        {"compile_step": compiler(True)},
        {"compile_step": compiler(False)},
    ],
)
def test_gradients_draws_and_statistics_are_those_of_a_plain_call(options):
    for got, expected in zip(trained(recompute, **options), trained(plainly), strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), 1e-4, 1e-4)


def chain(x):
    for _ in range(8):
        x = nn.functional.dropout(x.tanh(), 0.1)
    return x


def _branching(x):
    return recompute(chain, x * 2) if x.sum() > 0 else x


def _breaking(x):
    return recompute(lambda y: chain(y * float(chain(y).numpy().max())), x)


def _with_a_branch(x):
    return recompute(lambda y: chain(y) if y.sum() > 0 else y * 2, x)


@pytest.mark.parametrize("function", [_branching, _breaking, _with_a_branch])
def test_with_branches_and_breaks_to_the_second_derivative(function):
    def derivatives(function):
        paddle.seed(0)
        x = paddle.full([9], 0.5, requires_grad=True)
        (first,) = paddle.grad(function(x).sum(), x, create_graph=True)
        function(x).sum().backward()
        return np.array([first, paddle.grad(first.sum(), x)[0], x.grad])

    compiled = compiler(function is not _breaking)(function)
    np.testing.assert_allclose(derivatives(compiled), derivatives(function), 1e-4, 1e-6)


def test_eager_code_keeps_only_the_result():
    def kept(call):
        gc.collect()
        tracemalloc.start()
        try:
            y = call(chain, x)
            return tracemalloc.get_traced_memory()[0] / (4 * y.size)
        finally:
            tracemalloc.stop()

    x = paddle.ones([1 << 15], requires_grad=True)
    assert kept(plainly) > 8
    assert kept(recompute) < 2


def test_an_overwritten_input_is_refused():
    x = paddle.ones([5000], requires_grad=True) * 2
    y = recompute(chain, x)
    x.add_(x)
    with pytest.raises(RuntimeError, match=r"recompute needs a tensor of shape \[5000\]"):
        y.sum().backward()


def recorded(function):
    with Builder() as builder:
        x = builder.add_input(type_of(paddle.ones([100])), tracked=True)
        return builder.finish(function(x))


def test_a_graph_keeps_nothing_of_the_function():
    def residuals(call):
        program = recorded(lambda x: [call(chain, x)])
        forward = Derivative(program, [True, False]).forward
        return sum(value.shape == (100,) for value in forward.outputs[1:])

    assert residuals(plainly) >= 16
    assert residuals(recompute) == 0


def test_the_passes_leave_the_second_computation():
    def step(x):
        loss = recompute(chain, x).square().sum()
        return [loss, *paddle.grad(loss, x)]

    names = [node.op.name for node in prepared(recorded(step), "auto").nodes]
    assert names.count("tanh") == names.count("random") == 16
