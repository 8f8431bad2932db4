"""The tape: accumulation, switches, hooks, in-place writes, and very long chains."""

import threading

import numpy as np
import pytest

import sampan as paddle
from oracles import check_gradients
from sampan.runtime.backward import gradients


def leaf(*values):
    return paddle.to_tensor(values, "float32", stop_gradient=False)


def test_gradients_accumulate_until_cleared():
    x = leaf(1, 2)
    for _ in range(2):
        (x * x).sum().backward()
    assert x.grad.tolist() == [4, 8]
    x.clear_gradient()
    assert x.grad.tolist() == [0, 0]
    x.clear_gradient(False)
    assert x.grad is None


def test_each_leaf_owns_a_gradient_of_its_own_type():
    x, y, wide = leaf(1), leaf(2), paddle.ones([2, 1], "float64", requires_grad=True)
    (x + y + wide).backward(paddle.ones([2, 1], "float64"))
    x.grad.zero_()
    assert (y.grad.dtype, y.grad.tolist(), wide.grad.shape) == (paddle.float32, [2], [2, 1])


def test_what_stops_a_gradient():
    x = leaf(3)
    stopped = x * 2
    stopped.stop_gradient = True
    with paddle.no_grad():
        untaped = x * 2
        with paddle.enable_grad():
            taped = x * 5
    (stopped + untaped + x.detach() + x.astype("int64") + taped).backward()
    assert x.grad.tolist() == [5] and (x > 0).stop_gradient


def test_grad_mode_as_decorator_after_errors_and_in_threads():
    @paddle.no_grad()
    def modes():
        yield paddle.is_grad_enabled()

    assert [(inner, paddle.is_grad_enabled()) for inner in modes()] == [(False, True)]
    seen = []
    with pytest.raises(KeyError), paddle.set_grad_enabled(False):
        thread = threading.Thread(target=lambda: seen.append(paddle.is_grad_enabled()))
        thread.start()
        thread.join()
        raise KeyError
    assert seen == [True] and paddle.is_grad_enabled()


def test_higher_orders():
    x = leaf(2)
    y, found = x**4, []
    for _ in range(3):
        (y,) = gradients([y], [x], [None], create_graph=True, retain_graph=True)
        found.append(y.item())
    assert found == [32, 48, 48] and x.grad is None


def test_a_second_pass_needs_retain_graph():
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.tolist() == [12]
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


@pytest.mark.parametrize(
    "overwrite",
    [
        "h.zero_()",
        "h[0] = 5",
        "h.detach()[1:].add_(h[:1].detach())",
        "h.set_value(h * 2)",
        "y.exp_()",
    ],
)
def test_an_overwritten_saved_tensor_raises(overwrite):
    h = leaf(1, 2) * 1
    y = (h * h).tanh()
    exec(overwrite, {"h": h, "y": y})
    with pytest.raises(RuntimeError, match="overwritten in place"):
        y.sum().backward()


def test_overwriting_what_no_rule_reads_is_harmless():
    x = leaf(1, 2)
    h = x * 3
    y = h + 1
    h.zero_()
    y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_leaf_changes_only_without_the_tape():
    x = leaf(1, 2)
    for change in (lambda: x.add_(x), lambda: x[0].zero_(), lambda: x.unsqueeze_(0)):
        with pytest.raises(ValueError, match="leaf"):
            change()
    with paddle.no_grad():
        x.add_(x)
        x[0] = 7
    assert x.tolist() == [7, 4] and x.is_leaf and not x.stop_gradient


def written_into_constant(x, y):
    result = paddle.zeros([2, 3], "float64")
    early = result[0]
    result[0], result[1, 1:] = x[0] * y[0], y[1, :2]
    return result, early


def chained_in_place(x, y):
    h = x * 1
    h.multiply_(y).tanh_().add_(h)
    h.T[1].scale_(3.0)
    return h


def reshaped_in_place(x, y):
    h = x * y
    row = h[0]
    h.flatten_()
    h[1] = y[0, 0]
    return h, row


def swapped(x, y):
    h = x * y
    h[0], h[1] = h[1].clone(), h[0].clone()
    h[h > 0.5] = 0
    return h


@pytest.mark.parametrize(
    "program", [written_into_constant, chained_in_place, reshaped_in_place, swapped]
)
def test_gradients_through_writes(program):
    check_gradients(program, *np.random.default_rng(0).standard_normal((2, 2, 3)))


def test_a_retained_gradient_is_that_of_the_latest_pass_however_often_it_was_asked_for():
    h = leaf(1) * 2
    h.retain_grads()
    h.retain_grads()
    (h * 3).backward(retain_graph=True)
    (h * 5).backward()
    assert h.grad.item() == 5


def test_hooks_see_the_sum_in_order_and_can_be_removed():
    x, seen = leaf(1), []
    h = x * 2
    h.register_hook(lambda grad: seen.append(grad.item()))
    h.register_hook(lambda grad: grad * 10)
    h.retain_grads()
    removed = x.register_hook(lambda grad: grad * 0)
    x.register_hook(lambda grad: grad + 1)
    assert removed.remove() and not removed.remove()
    (h + h * 2).backward()
    assert (seen, h.grad.item(), x.grad.item()) == ([3], 30, 61)
    with pytest.raises(RuntimeError, match="stop_gradient"):
        x.detach().register_hook(print)


def test_a_chain_of_100_000_ops():
    y = x = leaf(1)
    one = paddle.ones([1])
    for _ in range(100_000):
        y = y + one
    y.backward()
    del y
    assert x.grad.item() == 1


def test_a_long_chain_of_views():
    base = view = paddle.zeros([2])
    for _ in range(5_000):
        view = view[:]
    base[0] = 1
    view[1] = 2
    assert base.tolist() == view.tolist() == [1, 2]
