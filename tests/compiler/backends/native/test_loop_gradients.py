"""The gradient of loops as machine code: its values, and the work and the memory that it takes."""

import numpy as np
import pytest

import sampan as paddle
from compiler.ir.test_unwinding import (
    LOOPS,
    WIDTH,
    appends,
    appends_in_an_inner_loop,
    gradients,
    inputs,
    joins_columns_and_prepends,
    reads_what_it_wrote,
    static,
    writes_in_a_branch,
)
from sampan.compat.fleet import recompute
from sampan.compiler.backends import executable
from sampan.compiler.backends.native.lowering import blocks
from sampan.compiler.backends.native.running import memory, plan
from sampan.compiler.backends.native.running.runner import Runner
from sampan.compiler.graph import training
from sampan.compiler.ir import verify


def writes_in_an_inner_loop(x, w):
    out, columns = x * 1, x.T
    for t in range(1, x.shape[0]):
        for s in range(t % 3):
            if x[t, s] > -0.7:
                out[t, s : s + 1] = out[t - 1][s].tanh() * columns[s, t] + x.T[s + 1, t - s] * w[s]
    return out


def swaps_rows(x, w):
    out = x * w
    for t in range(1, x.shape[0]):
        held = out[t].clone()
        if held[0] > 0:
            out[t] = out[t // 2].clone() * w
        out[t // 2] = held.sin()
    return out


def starts_narrow(x, w):
    state = w[:1]
    for t in range(x.shape[0]):
        state = paddle.tanh(state * w + x[t]) * w.exp()
    return state


class Halved(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(context, grad):
        return grad * context.saved_tensor()[0] / 2


def steers_its_gradient(x, w):
    state = w
    for t in range(x.shape[0]):
        with paddle.no_grad():
            scale = state.cos()
        state = Halved.apply(state * x[t].detach() + scale * x[t]) + w * x[t][x[t] > 0].sum() / 99
    return state


def recomputes_an_inner_loop(x, w):
    def inner(state, row):
        for _ in range((row[:3] > 0).sum()):
            state = paddle.tanh(state * row + w)
        return state * 2

    state = w
    for t in range(x.shape[0]):
        state = recompute(inner, state, x[t])
    return state


def attends_to_its_list(x, w):
    rows = [w]
    for t in range(x.shape[0]):
        rows.append(paddle.tanh(paddle.stack(rows) * x[t]).mean(0))
    return paddle.stack(rows)


def attends_to_what_it_wrote(x, w):
    out = x * w
    for t in range(x.shape[0]):
        if x[t, 0] > -0.5:
            out[t] = paddle.tanh(out.clone() * x[t]).mean(0)
    return out


OWN = [writes_in_an_inner_loop, swaps_rows, steers_its_gradient, recomputes_an_inner_loop]
# Each turn of these reads all that the earlier ones have made.
READING_ALL = [attends_to_its_list, attends_to_what_it_wrote]
LINEAR = [x for x in [*LOOPS, *OWN, starts_narrow] if x is not joins_columns_and_prepends]


def some_slow(functions, *quick):
    return [pytest.param(x, marks=[pytest.mark.slow] * (x not in quick)) for x in functions]


@pytest.fixture(autouse=True)
def verified(monkeypatch):
    """Each program is well formed, and no gradient is taken eagerly in its place."""
    optimize = executable.optimize
    monkeypatch.delattr(training, "_retraced")
    monkeypatch.setattr(executable, "optimize", lambda x, *rest: verify(x) or optimize(x, *rest))


@pytest.fixture
def memory_of_runs(monkeypatch):
    """Note the bytes of each run's slots and results. A run may neither call NumPy nor give up."""
    sizes, run = [], Runner.run

    def noting(self, arrays):
        if type(self._idle) is not list:  # the plan of an eager call
            return run(self, arrays)
        sizes.append(None)
        results = run(self, arrays)
        blocks = [*self._idle[0]._blocks.values(), *results]
        sizes[-1] = None if self.plan.calls else sum(x.nbytes for x in blocks)
        return results

    monkeypatch.setattr(Runner, "run", noting)
    # Blocks only double, or the room that a run never touches would hide how it grows.
    monkeypatch.setattr(memory, "_AMPLE", 0)
    return sizes


@pytest.fixture
def elements(monkeypatch):
    """Count the elements of the launches of loops, in all plans that are made from here on."""
    launch, total = plan.PlanBuilder.launch, np.zeros(1, np.int64)

    def counted(builder, extent, *rest):
        if builder._loops:
            count = builder.register(extent.rows * extent.columns)
            builder.call(lambda workspace: total.__iadd__(workspace.registers[count]))
        launch(builder, extent, *rest)

    monkeypatch.setattr(plan.PlanBuilder, "launch", counted)
    return total


def assert_eagers(compiled, function, turns):
    np.testing.assert_allclose(gradients(compiled, turns), gradients(function, turns), 1e-7, 1e-12)


@pytest.mark.parametrize("function", some_slow([*LOOPS, *OWN, *READING_ALL], attends_to_its_list))
def test_it_is_eager_codes_in_linear_memory(function, memory_of_runs):
    compiled, sizes = static(function, "native"), []
    for turns in (2, 20, 80):
        assert_eagers(compiled, function, turns)
        sizes.append(sum(memory_of_runs[-2:]))
    assert None not in memory_of_runs
    assert sizes[2] < 8 * sizes[1]


@pytest.mark.parametrize(
    "function", some_slow(LINEAR, reads_what_it_wrote, appends_in_an_inner_loop, swaps_rows)
)
def test_a_turn_costs_the_rows_that_it_touches(function, elements):
    compiled = static(function, "native")
    assert_eagers(compiled, function, 100)
    assert 100 < elements[0] < 100 * 40 * WIDTH


def directly(function):
    return lambda x, w: paddle.grad(function(x, w).square().sum(), [x, w])


def if_finite(function):
    def step(x, w):
        loss, found = function(x, w).square().sum(), [x * 0, w * 0]
        if paddle.isfinite(loss):
            found = paddle.grad(loss, [x, w])
        return found

    return step


def twice(function):
    def step(x, w):
        y = function(x, w)
        return [*paddle.grad(y.sum(), x, retain_graph=True), *paddle.grad(y.square().sum(), w)]

    return step


def behind_a_branch(function):
    def either(x, w):
        return function(x, w) if w.sum() < WIDTH else x.T

    return either


def count(name, *programs):
    return sum(node.op.name == name for program in programs for node in program.walk())


@pytest.mark.parametrize("step", some_slow([directly, if_finite, twice], if_finite))
def test_a_whole_step_runs_the_turns_once(step):
    compiled, (x, w) = static(step(appends), "native"), inputs(5)
    for got, expected in zip(compiled(x, w), step(appends)(x, w), strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), 1e-7)
    program = (ran := latest(compiled)).program
    assert (ran.backend, ran.reruns) == ("native", 0)
    assert (count("tanh", program), count("while_gradient", program)) == (1, 0)


def latest(compiled):
    (graph,) = paddle.jit.report(compiled).graphs
    return graph.executable


@pytest.fixture
def programs(monkeypatch):
    """Note the program of each run."""
    found = []
    watcher = lambda ran, arrays: found.append(ran.program)
    monkeypatch.setattr(executable.Executable, "watchers", [watcher])
    return found


def test_a_backward_pass_from_outside_runs_no_turn_again(programs):
    x, w = inputs(5)
    loss = static(appends, "native")(x, w).square().sum()
    for _ in range(2):
        loss.backward(retain_graph=True)
    forward, backward, _ = programs
    assert [count("tanh", forward), count("tanh", backward), count("while", backward)] == [1, 0, 1]
    (expected,) = paddle.grad(appends(x, w).square().sum(), w)
    np.testing.assert_allclose(w.grad.numpy(), 2 * expected.numpy(), 1e-7)


@pytest.mark.parametrize("layer", some_slow([paddle.nn.LSTM, paddle.nn.GRU], paddle.nn.GRU))
def test_a_recurrent_layer_runs_its_steps_once(layer, monkeypatch):
    layer, x, kernels = layer(4, 8), paddle.ones([2, 3, 4]), []
    lower_node = blocks._lower_node
    monkeypatch.setattr(
        blocks, "_lower_node", lambda g, node: kernels.append(node.op.name) or lower_node(g, node)
    )

    def loss(x):
        return layer(x)[0].square().sum()

    def step(x):
        return paddle.grad(loss(x), layer.parameters()[:1])

    paddle.jit.to_static(loss, full_graph=True, backend="native")(x).backward()
    paddle.jit.to_static(step, full_graph=True, backend="native")(x)
    assert [x for x in kernels if x.startswith("cell")] == ["cell_steps", "cell_steps_grad"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("function", [appends, writes_in_a_branch])
def test_a_loop_inside_a_branch_is_taken_back_too(function):
    either = behind_a_branch(function)
    assert_eagers(static(either, "native"), either, 7)


@pytest.mark.slow
def test_each_result_can_start_a_backward_pass():
    def both(x, w):
        return appends(x, w), behind_a_branch(writes_in_a_branch)(x, w)

    compiled = static(both, "native")
    for position in (0, 1):
        assert_eagers(lambda *xs: compiled(*xs)[position], lambda *xs: both(*xs)[position], 4)
