"""An optimizer's step in place: nothing that has the old values sees it."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, optimizer
from sampan.runtime.anatomy import storage_of
from sampan.runtime.fusion import hook


def stepping(make=optimizer.SGD, **options):
    w = paddle.create_parameter([4, 3], "float32", default_initializer=nn.initializer.Constant(1))
    w.grad = paddle.arange(12.0).reshape([4, 3]).clone()
    return w, make(0.5, parameters=[w], **options)


def address(x):
    return storage_of(x).data.ctypes.data


def test_parameter_and_state_stay_where_they_are():
    hook.wake()
    w, adam = stepping(optimizer.Adam)
    adam.step()
    tensors = [w, *adam.state_dict().values()]
    places, old = list(map(address, tensors)), [x.numpy() for x in tensors]
    adam.step()
    assert list(map(address, tensors)) == places
    assert all((x.numpy() != y).any() for x, y in zip(tensors, old, strict=True))


@pytest.mark.parametrize("hold", [lambda array: array, lambda array: array[1:]])
@pytest.mark.parametrize("steps", [0, 1, 2])
def test_what_holds_the_old_memory_keeps_the_old_values(hold, steps):
    hook.wake()
    w, sgd = stepping()
    for _ in range(steps):
        # This leaves the parameter in a part of a larger block.
        held = storage_of(w).data
        sgd.step()
    held = hold(storage_of(w).data)
    old, expected = held.copy(), (w - w.grad * 0.5).numpy()
    sgd.step()
    assert (held == old).all() and (w.numpy() == expected).all()


def test_views_shared_memory_and_the_tape_follow():
    hook.wake()
    w, sgd = stepping()
    row, loss = w.detach()[1], (w * w).sum()
    sgd.step()
    assert row.tolist() == [-0.5, -1, -1.5]
    with pytest.raises(RuntimeError, match="overwritten in place"):
        loss.backward()
    outside = np.from_dlpack(w.detach())
    sgd.step()
    assert outside[1].tolist() == row.tolist() == [-2, -3, -4]


def test_a_gradient_that_is_the_parameter():
    hook.wake()
    w, sgd = stepping()
    w.grad = w.detach()[::-1]
    sgd.step()
    assert (w.numpy() == 0.5).all()


def test_a_baked_graph_follows():
    hook.wake()
    w, sgd = stepping()
    total = paddle.no_grad()(paddle.jit.to_static(lambda: w.sum(), backend="numpy"))
    assert total().item() == 12
    sgd.step()
    assert total().item() == 12 - 33


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (optimizer.SGD, {"weight_decay": 0.1, "grad_clip": nn.ClipGradByGlobalNorm(1)}),
        slow(optimizer.Momentum, {"use_nesterov": True, "grad_clip": nn.ClipGradByValue(4)}),
        slow(optimizer.AdamW, {"amsgrad": True, "grad_clip": nn.ClipGradByNorm(2)}),
        slow(optimizer.ASGD, {"batch_num": 2}),
        *(slow(getattr(optimizer, name), {}) for name in ("Lamb", "NAdam", "RAdam", "Adamax")),
        *(
            slow(getattr(optimizer, name), {})
            for name in ("Rprop", "RMSProp", "Adagrad", "Adadelta")
        ),
    ],
)
def test_the_engine_agrees_with_numpy(make, options):
    def trained():
        w, stepper = stepping(make, **options)
        places = set()
        for _ in range(3):
            stepper.step()
            places.add(address(w))
        return [x.numpy() for x in (w, *stepper.state_dict().values())], len(places)

    expected, _ = trained()
    hook.wake()
    results, places = trained()
    assert places == 1
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-6, strict=True)
