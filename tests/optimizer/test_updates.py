"""A step that fails or is interrupted leaves everything old, or everything new."""

import contextlib
import itertools
import sys

import numpy as np
import pytest

import sampan as paddle
from sampan.optimizer import updates
from sampan.runtime.fusion import hook


def prepared(steps=1, **options):
    weights = [paddle.create_parameter([size], "float32") for size in (3, 5, 4)]
    for weight in weights:
        weight.set_value(paddle.ones_like(weight))
        weight.grad = paddle.arange(weight.size, dtype="float32") + 1
    optimizer = paddle.optimizer.AdamW(0.1, parameters=weights, **options)
    for _ in range(steps):
        optimizer.step()
    return weights, optimizer


def values(weights, optimizer):
    state = optimizer.state_dict()
    ordered = [state[key] for x in weights for key in state if key.startswith(f"{x.name}_")]
    return np.concatenate([x.numpy() for x in (*weights, *ordered)]).tolist()


@pytest.fixture(autouse=True, params=[0, 100, "in place"])
def staged(request, monkeypatch):
    if request.param == "in place":
        hook.wake()
    else:
        monkeypatch.setattr(updates, "_STAGED_ELEMENTS", request.param)
        monkeypatch.setattr(hook, "count", lambda effort: None)


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("shape", [[7], [2, 3]])
def test_a_gradient_that_does_not_fit(steps, shape):
    weights, optimizer = prepared(steps)
    weights[0].grad, old = paddle.ones(shape), values(weights, optimizer)
    with pytest.raises(ValueError, match="shape"):
        optimizer.step()
    assert values(weights, optimizer) == old


def test_a_callback_that_fails():
    answers = iter([True] * 5)
    weights, optimizer = prepared(apply_decay_param_fun=lambda name: next(answers))
    old = values(weights, optimizer)
    with pytest.raises(StopIteration):
        optimizer.step()
    assert values(weights, optimizer) == old


def test_an_interruption_at_any_call():
    old, new, outcomes = values(*prepared()), values(*prepared(2)), set()
    for moment in itertools.count(0, 1 if hook.is_awake else 7):
        weights, optimizer = prepared()
        calls = itertools.count()

        def interrupt(*_, moment=moment, calls=calls):
            if next(calls) == moment:
                raise KeyboardInterrupt

        outer = sys.gettrace()
        with contextlib.suppress(KeyboardInterrupt), paddle.enable_grad():
            try:
                sys.settrace(interrupt)
                optimizer.step()
            finally:
                sys.settrace(outer)
        if next(calls) <= moment:
            break
        outcomes.add([old, new].index(values(weights, optimizer)))
    assert outcomes == {0, 1}
