"""Eager calls on the native engine, against the same calls on NumPy."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.compiler import eager_kernels, eager_plans
from sampan.incubate import optimizer as incubating
from sampan.nn import functional
from sampan.runtime import fusion
from sampan.runtime.fusion import hook
from sampan.runtime.tensor import is_in_order


@pytest.fixture
def answered(monkeypatch):
    """What the engine has answered: the function, and the op that it is for."""
    names, find = [], eager_kernels.find

    def watched(function, settings, *rest):
        def call(arrays):
            results = found(arrays)
            if results is not None:
                names.append(f"{function.__name__} {getattr(settings[0], 'name', '')}".strip())
            return results

        found = find(function, settings, *rest)
        return found and call

    monkeypatch.setattr(hook, "find", watched)
    return names


@pytest.fixture
def wake(monkeypatch):
    """From the call of this on, the engine takes every large call."""
    monkeypatch.setattr(eager_kernels, "LARGE_PATIENCE", 1)
    monkeypatch.setattr(eager_kernels, "SMALL_EFFORT", 10**6)
    monkeypatch.setattr(eager_kernels, "NEW_SIZES", 1000)
    return lambda: setattr(hook, "is_awake", True)


def numbers(*shape):
    return paddle.to_tensor(np.random.default_rng(shape).standard_normal(shape, "f4"))


def assert_close(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-3, 1e-4 * max(np.abs(b).max(), 0.1), strict=True)


def test_a_training_step_agrees_with_numpy(answered, wake):
    def train():
        paddle.seed(0)
        layers = nn.Conv2D(16, 16, 1), nn.BatchNorm2D(16), nn.ReLU(), nn.Flatten()
        model = nn.Sequential(*layers, nn.Linear(1024, 8))
        optimizer = paddle.optimizer.Momentum(0.01, 0.9, model.parameters(), weight_decay=0.1)
        for rate in (0.01, 0.02):
            optimizer.set_lr(rate)
            optimizer.clear_grad()
            model(numbers(4, 16, 8, 8)).square().mean().backward()
            optimizer.step()
        grads = [x.grad for x in model.parameters() if x.trainable]
        return [x.numpy() for x in (*model.state_dict().values(), *grads)]

    expected = train()
    assert not answered
    wake()
    assert_close(train(), expected)
    steps = {f"{a} {b}" for a in ("_composed", "_gradients") for b in ("conv", "batch_norm")}
    assert {*steps, "_gradients relu", "overwritten"} <= set(answered)


def test_dropout_draws_the_same_and_keeps_no_mask(answered, wake):
    def dropped():
        paddle.seed(1)
        x = numbers(64, 64)
        x.stop_gradient = False
        y = functional.dropout(x, 0.25) + functional.dropout(x, 0.5, axis=1)
        y.backward(x.detach())
        np.testing.assert_allclose(x.grad, y, 1e-6)
        return [y.numpy(), paddle.rand([3]).numpy()]

    expected = dropped()
    wake()
    assert_close(dropped(), expected)
    assert answered.count("_composed dropout") == answered.count("_gradients dropout") == 2


def test_hooks_and_second_derivatives(answered, wake):
    def derivatives():
        x, seen, layer = numbers(8, 16, 4, 4), [], nn.BatchNorm2D(16)
        x.stop_gradient = False
        y = layer(x)
        y.register_hook(lambda grad: seen.append(grad) or grad * 2)
        (first,) = paddle.grad((y * y * y).sum(), x, create_graph=True)
        (first * first).sum().backward()
        return [z.numpy() for z in (first, x.grad, layer.weight.grad, seen[0])]

    expected = derivatives()
    wake()
    assert_close(derivatives(), expected)
    assert "_gradients batch_norm" in answered


def _written_through_views(y):
    flat, row = y.reshape([-1]), y[1]
    flat[5] = 7
    row[2:4] = 3
    return [y.numpy(), flat.numpy(), row.numpy()]


def _shared(y):
    earlier = y.reshape([-1])
    outside = np.from_dlpack(y)
    assert outside.flags.c_contiguous and outside.ctypes.data == y.data_ptr()
    np.asarray(y, copy=False).base[0, 1] = 9
    return [y.numpy(), earlier.numpy()]


def _described(y):
    views = y, y[1:, 2], y.transpose([0, 2, 3, 1]), y.flatten(1)
    copy = y.transpose([0, 2, 3, 1]).reshape([-1])
    copy[0] = 5
    assert y.numpy().flags.c_contiguous
    return [np.array([*x.strides, x.offset, x.is_contiguous()]) for x in views] + [y.numpy()]


def _as_memory(y):
    return [y.as_strided([4, 4], [3, 17]).numpy(), y.view("uint8").view("float32").numpy()]


@pytest.mark.parametrize("use", [_written_through_views, _shared, _described, _as_memory])
def test_the_layout_does_not_show(use, wake):
    x, weight = numbers(4, 16, 8, 8), numbers(16, 16, 1, 1)
    expected = use(functional.conv2d(x, weight))
    wake()
    y = functional.conv2d(x, weight)
    assert not is_in_order(y._storage)
    assert_close(use(y), expected)


def test_errors_stay_as_they_are(wake):
    wake()
    x, weight = numbers(64, 64), numbers(64, 64)
    with pytest.raises(ValueError, match="cannot be multiplied"):
        functional.linear(numbers(64, 63), weight, numbers(64))
    with pytest.raises(IndexError, match="from 0 to 63"):
        functional.embedding(paddle.to_tensor([1, 64]), weight)
    weight.stop_gradient = False
    y = functional.linear(x, weight, numbers(64))
    x[0] = 1
    with pytest.raises(RuntimeError, match="overwritten in place after matmul"):
        y.sum().backward()


def test_sizes_that_vary_share_a_plan(answered, monkeypatch):
    def results(width):
        x = numbers(2, 16, 10, width)
        x.stop_gradient = False
        y = functional.conv2d(x, weight, stride=2)
        y.backward(y.detach())
        return [y.numpy(), x.grad.numpy()]

    plans, plan_for, weight = [], eager_plans.plan_for, numbers(16, 16, 1, 1)
    monkeypatch.setattr(eager_plans, "plan_for", lambda *x: plans.append(x) or plan_for(*x))
    widths = range(21, 30)
    expected = list(map(results, widths))
    eager_kernels.forget()
    hook.is_awake = True
    for width, wanted in zip(widths, expected):
        assert_close(results(width), wanted)
    assert [x[1][0].name for x in plans] == ["conv", "conv"]
    assert answered.count("apply conv") == answered.count("_gradients conv") == len(widths) - 3


def test_few_or_small_ops_leave_the_engine_alone():
    small, large = numbers(16, 16), numbers(512, 512)
    for _ in range(300):
        functional.linear(small, small, small[0])
    for _ in range(20):
        large + large
    assert not hook.is_awake
    for _ in range(500):
        large + large
        if hook.is_awake:
            return
    pytest.fail("much work did not wake the engine")


@pytest.mark.parametrize("function", [functional.gelu, functional.dropout])
def test_very_many_small_calls_wake_the_engine(function, answered, monkeypatch):
    def results():
        paddle.seed(2)
        return [function(small).numpy() for _ in range(20)]

    small = numbers(4, 16)
    expected = results()
    eager_kernels.forget()
    monkeypatch.setattr(fusion, "WAKING_EFFORT", 50)
    monkeypatch.setattr(eager_kernels, "SMALL_EFFORT", 50)
    for _ in range(20):
        small + small
    assert not hook.is_awake and not answered
    assert_close(results(), expected)
    assert hook.is_awake and answered


def test_the_tables_are_bounded(monkeypatch):
    monkeypatch.setattr(eager_kernels, "MAX_SIGNATURES", 8)
    for size in range(40):
        functional.relu(paddle.ones([4096 + size]))
    assert 0 < len(eager_kernels._signatures) <= 8


def test_the_optimizers_of_incubate_agree_with_numpy(answered, wake):
    def train():
        w = paddle.create_parameter([256, 256], "float32")
        w.set_value(numbers(256, 256))
        lars = incubating.LarsMomentumOptimizer(0.5, 0.9, 0.1, 0.2, [w])
        optimizer, average = (
            incubating.LookAhead(lars, 0.25, 2),
            incubating.ModelAverage(0.5, [w], 2, 4),
        )
        for _ in range(5):
            w.grad = numbers(256, 256) * w.detach()
            optimizer.step()
            average.step()
        with average.apply(need_restore=False):
            return [w.numpy()]

    expected = train()
    assert not answered
    wake()
    assert_close(train(), expected)
    assert answered.count("overwritten") > 10
