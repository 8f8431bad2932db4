"""Signals and Ctrl-C at many points of a call: the exception arrives, and no mode stays on."""

import contextlib
import functools
import gc
import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import sampan as paddle
from sampan.runtime.context import context

routes = pytest.mark.parametrize("full_graph", [True, False])
X = paddle.ones([1, 2])


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = paddle.nn.Linear(2, 2), []

    def forward(self, x):
        self.seen.append(1)
        with paddle.no_grad():
            x = x + paddle.rand([2])
            x = x * 2 if x.sum() > 0 else x
        return self.linear(x)


@contextlib.contextmanager
def at_call(position, action, counts=lambda code: True):
    """Act on entering one of the functions that count. Yield a list that says whether it came."""
    calls, came = itertools.count(), []

    def watch(frame, event, _):
        if event == "call" and counts(frame.f_code) and next(calls) == position:
            came.append(True)
            action()

    sys.setprofile(watch)
    try:
        yield came
    finally:
        sys.setprofile(None)


def is_plain(code):
    """Whether an exception in this code is not one that Python itself may drop."""
    return "sampan" in code.co_filename and not code.co_flags & 0x20


def expire(error, *_):
    raise error


@routes
@pytest.mark.parametrize("warm", [False, True])
def test_a_handlers_exception_reaches_the_caller(full_graph, warm):
    handler = functools.partial(expire, RuntimeError("deadline"))
    before, net = signal.signal(signal.SIGUSR1, handler), Net()
    try:
        for step in itertools.count():
            if not (warm and step):
                compiled = paddle.jit.to_static(net.forward, full_graph=full_graph)
            for _ in range(2 * warm):
                compiled(X)
            position, raised = step if warm else int(2.2**step), False
            send = functools.partial(signal.raise_signal, signal.SIGUSR1)
            with at_call(position, send, is_plain) as came:
                try:
                    compiled(X)
                except RuntimeError as error:
                    raised = str(error) == "deadline"
            assert raised == bool(came), position
            assert paddle.is_grad_enabled() and signal.getsignal(signal.SIGUSR1) is handler
            if not came:
                break
        assert step > 10 and not paddle.jit.report(compiled).fallbacks
    finally:
        signal.signal(signal.SIGUSR1, before)


@routes
def test_a_handler_computes_eagerly_during_a_capture(full_graph):
    got = []
    before = signal.signal(signal.SIGUSR1, lambda *_: got.append((X * 3).numpy().sum()))
    send = functools.partial(signal.raise_signal, signal.SIGUSR1)
    try:
        with at_call(0, send, lambda code: code.co_name == "emit"):
            paddle.jit.to_static(lambda x: x + 1, full_graph=full_graph)(X)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert got == [6]


@routes
def test_ctrl_c_at_the_end_of_any_block_leaves_no_mode_on_and_no_lock_held(full_graph):
    net, interrupt = Net(), functools.partial(expire, KeyboardInterrupt)
    with ThreadPoolExecutor(1) as other:
        for step in itertools.count():
            compiled = paddle.jit.to_static(net.forward, full_graph=full_graph)
            ends = at_call(int(1.25**step) + step - 1, interrupt, lambda c: c.co_name == "__exit__")
            with contextlib.suppress(KeyboardInterrupt), ends as came:
                compiled(X).sum().backward()
            assert context.recorder is None and paddle.is_grad_enabled() and gc.isenabled()
            assert other.submit(paddle.rand, [1]).result(10).shape == [1]
            if not came:
                break
    assert step > 10


def test_ctrl_c_in_an_eager_training_step_leaves_the_tape_on():
    net = paddle.nn.Sequential(paddle.nn.Linear(2, 2), paddle.nn.BatchNorm1D(2))
    parameters, x = net.parameters(), paddle.rand([3, 2])
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.Adam(parameters=parameters, grad_clip=clip)
    quasi_newton = paddle.optimizer.LBFGS(max_iter=1, parameters=parameters)

    def loss():
        (value := net(x).square().sum()).backward()
        return value

    def step():
        loss()
        paddle.nn.utils.clip_grad_norm_(parameters, 1.0)
        paddle.nn.utils.clip_grad_value_(parameters, 1.0)
        optimizer.step()
        optimizer.clear_grad()
        parameters[0].set_value(parameters[0] * 0.5)
        quasi_newton.step(loss)

    ctrl_c = functools.partial(expire, KeyboardInterrupt())
    for position in itertools.count():
        with paddle.enable_grad():
            with (
                contextlib.suppress(KeyboardInterrupt),
                at_call(position, ctrl_c, lambda code: "grad_mode" in code.co_filename) as came,
            ):
                step()
            assert paddle.is_grad_enabled(), position
        if not came:
            break
    assert position > 20
