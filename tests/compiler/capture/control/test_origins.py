"""A tensor that comes out of a tensor branch or loop is the one that eager code has."""

import pytest

import sampan as paddle
from compiler.capture.observing import snapshot


def observe(function, start):
    """Return the results, which of them are one tensor, and what a write to each one reaches."""
    x, w = paddle.full([2, 2], start), paddle.to_tensor([2.0, 3.0], stop_gradient=False)
    results = function(x, w)
    tensors = [x, w, *results]
    seen = [snapshot(results), [[a is b for a in tensors] for b in tensors]]
    tensors = [item for item in tensors if isinstance(item, paddle.Tensor)]
    seen.append([tensor.is_leaf for tensor in tensors])
    if tracked := [tensor.sum() for tensor in tensors[2:] if not tensor.stop_gradient]:
        paddle.add_n(tracked).backward()
    seen.append(snapshot(w.grad))
    for tensor in tensors:
        tensor.detach().add_(paddle.ones_like(tensor))
        seen.append(snapshot([tensor.detach() for tensor in tensors]))
    return seen


def argument(x, w):
    return [x / 2 if x.max() > 2 else x, w if x.max() > 0 else w * 2]


def views(x, w):
    y = x[0] if x.max() > 2 else x.T[1] if x.max() > 0 else w.detach()
    z = x if x.max() > 0 else x * 2
    return [y, z[1], z.detach()]


def results(x, w):
    a, b = x + w, x * 2
    c, d = (a, b) if x.max() > 0 else (b, b)
    return [a[0], c, d]


def no_turn(x, w):
    while x.max() > 1:
        x = x / 2 + w * 0
    return [x]


def earlier_turn(x, w):
    best = last = x * 1
    while last.max() > 0.6:
        last = last / 2
        if last.max() > 0.9 or x.max() < 2:
            best = last
    return [best, last]


def swapped(x, w):
    a, b = x, x * w
    for _ in range(x.max().astype("int64")):
        for _ in range(x.max().astype("int64") // 2):
            a, b = b, a
        a, b = b, a + 1
    return [a, b]


def collected(x, w):
    rows, y = [x], x
    while y.max() > 1:
        y = y / 2 if y.max() > 4 else y * w / 8
        rows.append(y)
    return rows + [y, paddle.stack(rows), rows[-1] * 1, rows[0], rows[-1][1]]


def detached(x, w):
    y = w * 2 if x.sum() > 0 else w.detach() * 3
    return [y, y.exp(), y[:1], y * w, paddle.full([1], float(y.stop_gradient))]


def written(x, w):
    if x.sum() > 0:
        x.add_(w)
    return [x * 2]


def woken(x, w):
    y = w * 2 if x.sum() > 0 else x[0] * 3
    y.stop_gradient = False
    return [paddle.grad(y * y, y)[0]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [argument, views, results, no_turn, earlier_turn, swapped, collected, detached, written, woken],
)
def test_identity_and_stop_gradient_follow_the_path(function):
    compiled, starts = paddle.jit.to_static(function, full_graph=True), (-1.0, 1.5, 3.0, 9.0)
    for start in starts:
        assert observe(compiled, start) == observe(function, start), start
    assert [graph.calls for graph in paddle.jit.report(compiled).graphs] == [len(starts)]


def shrunk(x, w):
    while x.sum() > 13:
        x = x[1:]
    return [x]


def frozen(x, w):
    y = w if x.sum() > 13 else w * 2
    y.stop_gradient = True
    return [y + w]


@pytest.mark.parametrize("function", [shrunk, frozen])
def test_python_runs_the_calls_whose_sharing_cannot_be_rebuilt(function):
    compiled = paddle.jit.to_static(function, full_graph=True)
    assert observe(compiled, 1.0) == observe(function, 1.0)
    with pytest.warns(UserWarning, match="ran as plain Python"):
        assert observe(compiled, 9.0) == observe(function, 9.0)


def test_an_attribute_that_a_branch_sets_is_the_argument():
    class Keeper:
        best = paddle.zeros([1])

    keeper = Keeper()

    @paddle.jit.to_static(full_graph=True)
    def keep(x):
        if x > keeper.best:
            keeper.best = x

    high, low = paddle.to_tensor([2.0]), paddle.to_tensor([1.0])
    for x in (high, low):
        keep(x)
        assert keeper.best is high
