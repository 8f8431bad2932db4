"""The gradient of loops that collect, write and read rows: its values, and what it keeps."""

import numpy as np
import pytest

import sampan as paddle
from sampan.compiler.ir import unwinding

WIDTH = 512


def appends(x, w):
    state, rows = w * 0, []
    for t in range(x.shape[0]):
        state = paddle.tanh(state * w + x[t])
        rows.append(state)
    return paddle.stack(rows, 1)


def reads_its_last_row(x, w):
    rows = [w]
    for row in x:
        last = paddle.tanh(rows[-1] * row)
        rows.append(last)
        rows.append(last + w)
    return paddle.concat(rows)


def writes(x, w):
    out = paddle.zeros_like(x)
    for t in range(x.shape[0]):
        out[t] = x[t] * w
        out[t // 2, 1:] = x[t, :-1].sin()
    return out


def reads_what_it_wrote(x, w):
    out, last = x * 1, w
    for t in range(1, x.shape[0]):
        before = out[t - 1] * 1
        out[t] = paddle.tanh(before * w + out[t]) + last
        last = before
    return out


def gathers_and_scatters(x, w):
    out = x * 2
    for t in range(x.shape[0]):
        places = paddle.to_tensor([0, 1]) * t
        out[places[1:]] = (x[places] * x[t]).sum(0, keepdim=True) * w
    return out


def appends_in_a_branch(x, w):
    rows = [w]
    for t in range(x.shape[0]):
        if t % 3 != 1:
            rows.append(x[t] * w)
    return paddle.stack(rows)


def stops_and_skips(x, w):
    state, rows = w, [w]
    for t in range(x.shape[0]):
        if t > 8 and x[t, 0] > 0.9:
            break
        state = paddle.tanh(state * w + x[t])
        if state[0] < 0:
            continue
        rows.append(state + x[-1 - t])
    return paddle.stack(rows)


def reads_ahead_and_appends_on_both_sides(x, w):
    rows = [w]
    for t in range(x.shape[0]):
        if t + 2 < x.shape[0]:
            rows.append(x[t + 2] * w)
        else:
            rows.append(w * x[t, 1])
            rows.append(w.sin())
    return paddle.stack(rows)


def appends_in_an_inner_loop(x, w):
    rows = [w]
    for t in range(x.shape[0]):
        for s in range(t % 3):
            rows.append(x[t - s] * w)
    return paddle.stack(rows)


def writes_in_a_branch(x, w):
    out = x * w
    for t in range(x.shape[0]):
        if x[t, 0] > -0.5:
            out[t] = (out[t - 1] * 2).sin()
    return out


def joins_columns_and_prepends(x, w):
    columns, rows = w[:, None], w[None]
    for t in range(x.shape[0]):
        columns = paddle.concat([columns, (x[t] * columns[:, -1])[:, None]], 1)
        rows = paddle.concat([(x[t] * rows[0])[None], rows])
    return columns.T + rows


ROW_BY_ROW = [appends, reads_its_last_row, writes, reads_what_it_wrote, gathers_and_scatters]
ROW_BY_ROW += [appends_in_a_branch, stops_and_skips, reads_ahead_and_appends_on_both_sides]
LOOPS = [
    *ROW_BY_ROW,
    appends_in_an_inner_loop,
    writes_in_a_branch,
    joins_columns_and_prepends,
]


def static(function, backend="numpy"):
    specs = [paddle.static.InputSpec(shape, "float64") for shape in ([None, WIDTH], [WIDTH])]
    return paddle.jit.to_static(function, specs, full_graph=True, backend=backend)


def inputs(turns):
    rng = np.random.default_rng(turns)
    shapes = (turns, WIDTH), WIDTH
    return [paddle.to_tensor(rng.uniform(-1, 1, shape), stop_gradient=False) for shape in shapes]


def gradients(function, turns):
    x, w = inputs(turns)
    function(x, w).sin().sum().backward()
    return np.concatenate([x.grad.numpy().ravel(), w.grad.numpy()])


@pytest.mark.parametrize("backend", ["numpy", pytest.param("auto", marks=pytest.mark.slow)])
@pytest.mark.parametrize("function", LOOPS)
def test_the_gradient_is_eager_codes(function, backend):
    compiled = static(function, backend)
    for turns in (2, 11):
        np.testing.assert_allclose(gradients(compiled, turns), gradients(function, turns), 1e-7)
    (graph,) = paddle.jit.report(compiled).graphs
    assert any(node.op.name == "while" for node in graph.program.nodes)
    assert (graph.backend == "numpy") == (backend == "numpy")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function", [reads_its_last_row, writes, gathers_and_scatters, stops_and_skips]
)
def test_a_gradient_inside_the_graph_can_be_replayed(function):
    def slope(x, w):
        return paddle.grad(function(x, w).sin().sum(), x)[0] * w

    x, w = inputs(4)
    np.testing.assert_allclose(static(slope)(x, w).numpy(), slope(x, w).numpy(), 1e-7)


@pytest.mark.parametrize("function", LOOPS)
def test_what_is_kept_of_the_turns_is_linear(function, monkeypatch):
    kept, undoably = [], unwinding._Slots.undoably

    def noted(*args):
        undo = undoably(*args)
        parts = getattr(undo, "args", None) or [cell.cell_contents for cell in undo.__closure__]
        kept.extend(part.size for part in parts if isinstance(part, np.ndarray))
        return undo

    monkeypatch.setattr(unwinding._Slots, "undoably", noted)
    gradients(static(function), 60)
    assert kept and sum(kept) < 4 * 60 * WIDTH


@pytest.mark.parametrize("function", ROW_BY_ROW)
def test_no_turn_gives_more_than_rows(function, monkeypatch):
    sizes, read = [], unwinding._Slots.read
    monkeypatch.setattr(
        unwinding._Slots, "read", lambda own, xs: sizes.extend(map(np.size, xs)) or read(own, xs)
    )
    gradients(static(function), 20)
    assert max(sizes) <= 2 * WIDTH
