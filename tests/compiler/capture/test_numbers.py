"""Python's ints never wrap in a graph, and NumPy's scalars are open numbers with NumPy's rules."""

import math
import sys

import numpy as np
import pytest

import sampan as paddle
from compiler.capture.observing import snapshot

routes = pytest.mark.parametrize("full_graph", [True, False], ids=["source", "bytecode"])


def compare(function, calls, **options):
    compiled = paddle.jit.to_static(function, **options)
    for args in calls:
        assert snapshot(compiled(*args)) == snapshot(function(*args)), args
    return paddle.jit.report(compiled)


def congruential(x, n):
    n = (n * 6364136223846793005 + 1) % 1000003
    return x + n, n


def xorshift(x, n):
    n ^= (n << 40) & 0xFFFFFFFFFFFFFFFF
    n ^= n << 23
    return x + (n >> 70) + n % 7, n


@routes
@pytest.mark.parametrize(
    "function",
    [
        congruential,
        xorshift,
        lambda x, n: x / n**30,
        lambda x, n: x + 3**n % 11 + pow(n, 99, 5),
        lambda x, n: x + math.prod([n] * 15) % 13 + sum([2**62, 2**62, n]) % 9,
        lambda x, n: x * 2 if n * 2**61 > 2**63 else x * 3,
        lambda x, n: x + (x.shape[0] * 10**18 * n) // 10**18,
    ],
)
def test_large_ints_from_outside_are_exact_and_compiled(function, full_graph):
    calls = [(paddle.ones([n % 4 + 1]), n) for n in (1, 2, 3, 37, 39, 41, 43, 45)]
    report = compare(function, calls, full_graph=full_graph)
    assert not report.fallbacks and len(report.recompiles) <= 5
    assert sum(graph.calls for graph in report.graphs) == len(calls)


def doubling(x):
    factor = 1
    while x > 1:
        x, factor = x / 2, factor * 2
    return factor


def hashing(x):
    code = 0
    for _ in range(int(x.log2())):
        code = code * 31 + 7
    return code % 1009


def counting_from_the_limit(x):
    n = sys.maxsize - 10
    while x > 1:
        x, n = x / 2, n + 1
    return n if n > sys.maxsize else -1


@pytest.mark.parametrize(
    "function",
    [
        doubling,
        hashing,
        lambda x: 1 << int(x.log2()),
        lambda x: 3 ** (int(x.log2()) // 2),
        lambda x: int(x.sqrt()) * int(x.sqrt()) > 0,
        lambda x: 2**70 if x > 100 else 1,
    ],
)
def test_a_run_that_would_overflow_is_repeated_as_python(function):
    with pytest.warns(UserWarning, match="too large"):
        report = compare(function, [[paddle.to_tensor(2.0**n)] for n in (3, 70)], full_graph=True)
    assert [graph.calls for graph in report.graphs] == [1]


def test_a_counter_that_starts_near_the_limit_is_checked():
    with pytest.warns(UserWarning, match="too large"):
        compare(counting_from_the_limit, [[paddle.to_tensor(2.0**20)]], full_graph=True)


def test_an_ordinary_counter_needs_no_check():
    def steps(x):
        count = 0
        while x > 1:
            x, count = x / 2, count + 1
        return count

    (graph,) = compare(steps, [[paddle.to_tensor(9.0)]], full_graph=True).graphs
    assert "check" not in {node.op.name for node in graph.program.walk()}


def mixed(x, w):
    w = max(w, 1 - w)
    return x * w + (1 - w) * x.flip(0), w


def described(x, w):
    kinds = isinstance(w, float), isinstance(w, np.generic), type(w).__name__, str(w.dtype)
    return x * float(w), kinds, w.item(), int(w), w.astype("float32"), bool(w > 2), w > 2


@routes
@pytest.mark.parametrize("cls", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize(
    "function",
    [
        mixed,
        described,
        lambda x, w: (paddle.to_tensor(w), paddle.to_tensor([w, w]), paddle.full([2], w), x > w),
        lambda x, w: (
            x * np.sqrt(w),
            w * 2,
            w / 3,
            w + np.float32(1),
            -w,
            round(w, 1),
            sum([w, w]),
        ),
    ],
)
def test_numpy_scalars_are_open(function, cls, full_graph):
    calls = [(paddle.arange(3.0), cls(n + 0.25)) for n in range(3, 8)]
    report = compare(function, calls, full_graph=full_graph, backend="numpy")
    assert [graph.calls for graph in report.graphs] == [1, 4]


@routes
def test_a_numpy_scalar_reads_as_numpy_writes_it(full_graph):
    calls = [[np.float32(n / 10)] for n in range(3)]
    compare(lambda w: (str(w), repr(w), f"{w:.3f}"), calls, full_graph=full_graph)


@routes
def test_numpy_ints_wrap_and_numpy_bools_are_logical(full_graph):
    def function(x, n, flag):
        return x + n * np.uint8(2), n + n, ~flag, flag + flag, flag is True, x * flag

    calls = [(paddle.ones([1]), np.uint8(n), np.bool_(n % 2)) for n in range(126, 131)]
    with np.errstate(over="ignore"):
        report = compare(function, calls, full_graph=full_graph)
    assert [graph.calls for graph in report.graphs] == [1, 4]


def test_a_numpy_scalar_keeps_its_type_through_a_tensor_loop():
    def function(x, w):
        while x > 1:
            x, w = x / 2, w * 0.5 + float(x)
        return w, paddle.to_tensor(w)

    calls = [(paddle.to_tensor(3.0 * n), np.float32(n)) for n in range(4)]
    report = compare(function, calls, full_graph=True)
    assert [graph.calls for graph in report.graphs] == [1, 3]
