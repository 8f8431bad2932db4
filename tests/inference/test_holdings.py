"""Which input a run takes and which result a thread reads, for given orders of calls."""

import contextlib
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sampan
from sampan import inference
from sampan.inference import holdings


class Sum(sampan.nn.Layer):
    def forward(self, x, y):
        return x + y, x - y


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("sum") / "sum")
    sampan.jit.save(Sum(), prefix, [sampan.static.InputSpec([1], name=name) for name in "xy"])
    return inference.create_predictor(inference.Config(f"{prefix}.json"))


def act(predictor, action):
    """`x5` fills x. `+5` expects that sum, `-5` that difference, and `+` no result."""
    if action == "run":
        predictor.run()
    elif action[0] in "xy":
        predictor.get_input_handle(action[0]).copy_from_cpu(np.float32([action[1:]]))
    else:
        output = predictor.get_output_handle(predictor.get_output_names()["+-".index(action[0])])
        if action[1:]:
            assert output.copy_to_cpu() == int(action[1:]), action
        else:
            with pytest.raises(RuntimeError, match="holds nothing"):
                output.copy_to_cpu()


ORDERS = {
    "run elsewhere": "B x1 y0 run +1; A x5; B run +5 run +5; A +5",
    "read elsewhere": "A x1 y0 run +1; B x5 y0 run; A +5 +5 -5",
    "a pool relays": "A x1 y0; B run; C +1; B x2; C run; A +2; C x3; A run; B +3",
    "inputs from two threads": "B x1 y1 run +2; A x5; B y2 run +7",
    "a constant for all": "A x0 y1 run; B x5; C x7; B run; C run; B +6; C +8",
    "the later fill wins": "A x1 y0; B x2 y0; C run +2 run +2; B +2; A +",
    "relay beside a sharer": "A x1 y0; B x2 y0 run +2; C run; A +1",
    "interleaved": "A x1 y0; B x2 y0; A run; B run; A +1; B +2; A -1; B -2",
    "own constants": "A x1 y1 run +2; B x5 y5; A x2 run +3; B run +10",
    "again after another's request": "A x1 y0 run +1; B x2 y0 run +2; A +1 run +1",
    "again after an overlap": "A x1 y0; B x2 y0; A run +1 run +1; B run; A +1; B +2",
    "again after others' relay": "A x1 y0 run +1; B x2 y0; C run +2; A run +1",
    "again with what was handed over": "A x1 y0 run +1; B x2; A run +2; B run; A run +2",
    "a later constant in a relay": "A x1 y0 run +1; B x2 y3; C run +5; B x4; A run +7",
    "filled ahead": "A x1 y0; B run; A x2 +1; B run; A +2",
    "not run yet": "A x1 y0; B x2 y0 run; A +",
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_each_thread_gets_the_result_of_its_request(model, order, monkeypatch):
    monkeypatch.setattr(holdings, "GRACE", 0)
    predictor = model.clone()
    with contextlib.ExitStack() as stack:
        threads = {name: stack.enter_context(ThreadPoolExecutor(1)) for name in "ABC"}
        for name, *actions in map(str.split, order.split(";")):
            for action in actions:
                threads[name].submit(act, predictor, action).result()


def test_a_request_outlives_its_threads(model):
    predictor = model.clone()
    for action in ("x1", "y2", "run", "+3", "x5", "run", "-3"):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(act, predictor, action).result()


@pytest.mark.parametrize(
    ("before", "again", "meanwhile"),
    [("x2 y0", "run +1", "run +2"), ("x2 y0 run", "+1", "+2")],
    ids=["runs", "reads"],
)
def test_a_thread_that_repeats_a_call_leaves_another_its_request(
    model, before, again, meanwhile, monkeypatch
):
    predictor, waits = model.clone(), threading.Event()
    clock = types.SimpleNamespace(monotonic=lambda: 0, sleep=lambda seconds: waits.set())
    monkeypatch.setattr(holdings, "time", clock)

    def do(actions):
        for action in actions.split():
            act(predictor, action)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(do, "x1 y0 run +1").result()
        do(before)
        repeated = thread.submit(do, again)
        repeated.add_done_callback(lambda _: waits.set())
        waits.wait()
        do(meanwhile)
        repeated.result()


def test_a_result_can_be_read_again_while_another_thread_runs(model):
    predictor = model.clone()
    with ThreadPoolExecutor(1) as thread:
        for action in ("x1", "y0", "run", "+1"):
            thread.submit(act, predictor, action).result()
        predictor.register_output_hook(lambda *_: thread.submit(act, predictor, "+1").result())
        for action in ("x2", "y0", "run", "+2"):
            act(predictor, action)
