"""Generators end when they are dropped, and callees see the frames of their callers."""

import contextlib
import gc
import inspect
import logging
import sys
import warnings

import pytest

import sampan as paddle

routes = pytest.mark.parametrize("full_graph", [True, False])


def candidates(x, log):
    try:
        with paddle.no_grad():
            yield x * 2
            yield x * 3
    finally:
        log.append("closed")


def delegating(x, log):
    yield from candidates(x, log)


def by_break(x, log):
    for target in candidates(x, log):  # noqa: B007
        break
    return x * target


def by_return(x, log):
    def first():
        for target in delegating(x, log):
            if x.ndim:
                return target

    return first() * x


def by_next(x, log):
    return next(y + 1 for y in candidates(x, log)) * x


def by_close(x, log):
    with contextlib.closing(candidates(x, log)) as found:
        target = next(found)
    return x * target


def by_exception(x, log):
    try:
        for _ in candidates(x, log):
            raise KeyError
    except KeyError:
        return x * 5


def by_zip(x, log):
    return sum([y for _, y in zip(range(1), candidates(x, log))]) * x


def at_the_end(x, log):
    found = candidates(x, log)
    return x * next(found)


@routes
@pytest.mark.parametrize(
    "function", [by_break, by_return, by_next, by_close, by_exception, by_zip, at_the_end]
)
def test_a_dropped_generator_ends_its_blocks(function, full_graph, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    compiled, x = paddle.jit.to_static(function, full_graph=full_graph), paddle.ones([1])
    x.stop_gradient, seen = False, []
    for call in (function, compiled, compiled):
        y = call(x, log := [])
        seen.append((y.item(), y.stop_gradient, log, paddle.is_grad_enabled()))
    assert seen[0] == seen[1] == seen[2]
    assert paddle.jit.report(compiled).graphs


@routes
def test_logs_and_warnings_cite_the_users_lines(full_graph, caplog):
    def check(x):
        if x.sum() > 0:
            logging.getLogger("net").warning("positive")
            warnings.warn("deprecated", stacklevel=2)
        return x

    def outer(x):
        for _ in range(1):
            x = check(x) * 2
        return x

    places, compiled = [], paddle.jit.to_static(outer, full_graph=full_graph)
    for call in (outer, compiled):
        with pytest.warns(UserWarning, match="deprecated") as caught:
            call(paddle.ones([1]))
        record = caplog.records.pop()
        places.append((record.funcName, record.lineno, caught[0].filename, caught[0].lineno))
    assert places[0] == places[1] and paddle.jit.report(compiled).graphs


def evaluate(text, depth=1):
    return eval(text, {}, sys._getframe(depth).f_locals)


class Peeker:
    @property
    def limit(self):
        return inspect.currentframe().f_back.f_locals["limit"]


def test_a_callee_sees_the_variables_of_its_callers():
    def inner(x):
        return x + evaluate("doubled", 2) + evaluate("sorted(locals()) == ['x']")

    def outer(x, peeker):
        limit, doubled, unused = 3, x * 2, (n for n in range(2))  # noqa: F841
        if x.sum() > 0:
            x = x + 1
        return inner(x) * evaluate("limit + 1") + peeker.limit

    compiled = paddle.jit.to_static(outer)
    for x in (paddle.ones([1]), -paddle.ones([1]), paddle.ones([1])):
        assert compiled(x, Peeker()).item() == outer(x, Peeker()).item()
    assert paddle.jit.report(compiled).graphs and not paddle.jit.report(compiled).fallbacks
    with pytest.raises(paddle.jit.CaptureError, match="eval"):
        paddle.jit.to_static(inner, full_graph=True)(x)
