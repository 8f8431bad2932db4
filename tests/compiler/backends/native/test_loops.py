"""A turn of a loop costs what it changes, and a new size costs no machine code."""

import numpy as np
import pytest

import guards
from engines import assert_equal, capture, compiled, eager, every_axis
from optimizing import conv, gated, normal, weight
from sampan.compiler.backends.native.code import compiling
from sampan.compiler.backends.native.running import memory, plan
from sampan.compiler.ir import branch, loop
from sampan.runtime import dtypes, ops
from sampan.runtime.ops import activation

TURNS, WIDTH = 200, 24


def appended(rows, row, n):
    return ops.concat([rows, ops.expand_dims(row, 0)])


def written(rows, row, n):
    return ops.index_update(rows, row, (ops.item(n),))


def scattered(rows, row, n):
    return ops.scatter(rows, [ops.reshape(n, (1,))], ops.expand_dims(row, 0))


def under_an_if(change):
    def changed(rows, row, n):
        return branch(n % 3 > 0, lambda: [change(rows, row, n)], lambda: [rows])[0]

    return changed


def in_an_inner_loop(change):
    def changed(rows, row, n):
        body = lambda rows, m: [m < 1, change(rows, row, n), m + 1]
        return loop(n >= 0, [rows, n * 0], body)[0]

    return changed


@pytest.mark.parametrize("place", [lambda change: change, under_an_if, in_an_inner_loop])
@pytest.mark.parametrize("change", [appended, written, scattered])
def test_changing_a_row_costs_that_row(change, place, monkeypatch):
    def function(x):
        def body(rows, n):
            row = ops.tanh(ops.index(rows, (ops.item(n) // 4,))) + 1
            return [n < TURNS - 1, place(change)(rows, row, n), n + 1]

        return loop(ops.reduce_max(x) > 0, [x, ops.scalar(0, dtypes.int64)], body)[0]

    launch, allocate, allocated = plan.PlanBuilder.launch, memory.allocate, []
    elements = np.zeros(1, np.int64)

    def counted(builder, extent, *rest):
        count = builder.register(extent.rows * extent.columns)
        builder.call(lambda workspace: elements.__iadd__(workspace.registers[count]))
        launch(builder, extent, *rest)

    x = normal(TURNS, WIDTH)
    program, expected = capture(function, [x], every_axis), eager(function, [x])
    assert_equal(guards.Guarded(program, "end").run([x]), expected)
    monkeypatch.setattr(plan.PlanBuilder, "launch", counted)
    executable = compiled(function, x, opened=every_axis, backend="native")
    monkeypatch.setattr(memory, "allocate", lambda size: allocated.append(size) or allocate(size))
    assert_equal(executable.run([x]), expected)
    assert (executable.backend, executable.reruns) == ("native", 0)
    assert x.size < elements[0] < 15 * x.size
    assert len(allocated) < 30


def test_a_new_size_compiles_nothing(monkeypatch):
    def function(x):
        y = gated(conv(conv(conv(x, 16, 3, 1, stride=2), 16, 3, 1, groups=16), 16, 3, 1))
        y = ops.transpose(ops.reduce_mean(y, 2), (0, 2, 1))
        return activation.softmax(y @ weight(16, 16) @ ops.matrix_transpose(y), 2) @ y

    opened = lambda position, axis: axis != 1
    executable = compiled(
        function, normal(2, 3, 64, 64), opened=opened, backend="native", threads=1
    )
    monkeypatch.setattr(compiling.Code, "__init__", lambda *_: pytest.fail("code was loaded"))
    for images, height, width in [(1, 1, 1), (3, 5, 77), (1, 130, 9), (2, 64, 64)]:
        x = normal(images, 3, height, width)
        assert_equal(executable.run([x]), eager(function, [x]), 1e-4)
    assert (executable.backend, executable.reruns) == ("native", 0)


def test_a_growing_block_is_seldom_moved():
    capacity, copied = 1 << 18, 0
    while capacity < 1 << 27:
        capacity, copied = memory.grown(capacity), copied + capacity
    assert copied < capacity / 6
    assert memory.grown(1 << 30) == 1 << 31


@pytest.mark.parametrize("place", [lambda change: change, under_an_if])
def test_a_second_run_grows_nothing(place, monkeypatch):
    def function(x):
        body = lambda rows, n: [n < TURNS, place(appended)(rows, ops.index(x, (0,)), n), n + 1]
        return loop(ops.reduce_max(x) > 0, [x, ops.scalar(0, dtypes.int64)], body)[0]

    x = normal(2, WIDTH)
    executable = compiled(function, x, backend="native")
    expected = executable.run([x])
    monkeypatch.setattr(memory, "allocate", lambda size: pytest.fail("a block has grown"))
    for _ in range(3):
        assert_equal(executable.run([x]), expected)
    assert (executable.backend, executable.reruns) == ("native", 0)
