"""Backward passes through compiled code give, do and refuse what eager ones do."""

import warnings

import numpy as np
import pytest

import sampan as paddle
from compiler.capture.observing import graphs_run, kinds, observe
from sampan.autograd import PyLayer
from sampan.compiler.graph import training

routes = pytest.mark.parametrize("full_graph", [True, False], ids=["source", "bytecode"])


def leaf(*values):
    return paddle.to_tensor(values, stop_gradient=False)


def gradient(y, x):
    try:
        y.sum().backward()
    except RuntimeError as error:
        return "overwritten" in str(error)
    found, x.grad = x.grad, None
    return found


def scaling(factor):
    """Return a PyLayer whose backward multiplies by `factor(ctx, grad)`."""

    class Scale(PyLayer):
        @staticmethod
        def forward(ctx, x, owner=None):
            ctx.save_for_backward(x)
            ctx.owner, ctx.size = owner, x.shape[0]
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return grad * factor(ctx, grad) * ctx.saved_tensor()[0] * ctx.size

    return Scale


class Settings:
    shared = 1.0

    def __init__(self):
        self.own, self.items, self.array = 1.0, [1.0], np.ones(1, "float32")
        self.tensor = paddle.ones([1])


def state_changes_before_backward(jit):
    held, local = Settings(), 1.0

    def factor(ctx, grad):
        owner = ctx.owner
        return grad * held.array * local * owner.own * owner.shared * held.items[0] * held.tensor

    layer = scaling(factor)
    function = jit(lambda x, owner: layer.apply(x.tanh(), owner) * 2)

    def set_local(owner):
        nonlocal local
        local += 1

    for change in (
        lambda owner: None,
        set_local,
        lambda owner: setattr(owner, "own", 3.0),
        lambda owner: setattr(owner, "shared", 5.0),
        lambda owner: held.items.insert(0, 7.0),
        lambda owner: held.array.fill(0.5),
        lambda owner: held.tensor.scale_(3),
        lambda owner: setattr(held, "tensor", paddle.full([1], 9.0)),
    ):
        x, owner = leaf(1.0, 2.0), Settings()
        y = function(x, owner)
        change(owner)
        yield gradient(y, x)


def backward_has_effects(jit):
    norms = []

    def factor(ctx, grad):
        norms.append(grad.sum())
        return len(norms)

    layer = scaling(factor)

    @jit
    def function(x):
        while x.sum() < 9:
            x = layer.apply(x) * 2
        return x

    for x in (leaf(1.0, 2.0), leaf(1.0, 2.0, 5.0), leaf(1.0)):
        y = function(x)
        yield len(norms), gradient(y, x), norms


def the_function_changes_the_state(jit):
    held, calls = Settings(), []

    def factor(ctx, grad):
        return held.own

    layer, counting = scaling(factor), scaling(lambda ctx, grad: calls.append(1) or 1)

    @jit
    def function(x, inside):
        held.own = 2.0
        y = layer.apply(x)
        held.own = 3.0
        if inside:
            counting.apply(y).sum().backward()
            return x * 1
        return y

    for inside in (False, True):
        x = leaf(1.0, 2.0)
        yield gradient(function(x, inside), x), len(calls)


def overwritten_local(jit):
    @jit
    def function(x):
        y = x.exp()
        z, other = y * 2, x * x
        y[0] = 0
        return z, other

    for position in (1, 1, 0):
        x = leaf(1.0, 2.0)
        yield gradient(function(x)[position], x)


def overwritten_on_some_paths(jit):
    @jit
    def function(x):
        y = x.exp() if x[0] > 0 else x * 2
        z = y + 1
        if x[1] > 0:
            y.detach().zero_()
        return z

    for x in (leaf(1.0, 1.0), leaf(1.0, -1.0), leaf(-1.0, 1.0)):
        yield gradient(function(x), x)


def overwritten_on_the_next_turn(jit):
    @jit
    def function(x):
        buffer, total = paddle.ones([1]), x * 0
        for _ in range(x[0].astype("int64")):
            buffer[0] = 2
            total = total + buffer * x
        return total

    for x in (leaf(1.0), leaf(2.0)):
        yield gradient(function(x), x)


def overwritten_result(jit):
    function = jit(lambda x: (x.exp(), x.sin()))
    for position in (1, 0):
        x = leaf(1.0, 2.0)
        y = function(x)[position]
        y[0] = 5.0
        yield gradient(y, x)


def overwritten_argument(jit):
    function = jit(lambda x, w: x + w if x.sum() > 0 else x * w)
    for value in (1.0, -1.0):
        x, w = paddle.full([1], value), leaf(2.0)
        y = function(x, w)
        x.zero_()
        yield gradient(y, w)


def infinity_on_a_path_not_taken(jit):
    @jit
    def function(x):
        logarithm = x.log()
        return logarithm if x > 0 else x * 2

    for x in (leaf(2.0), leaf(0.0)):
        yield gradient(function(x), x)


@routes
@pytest.mark.parametrize(
    "case",
    [
        state_changes_before_backward,
        backward_has_effects,
        the_function_changes_the_state,
        overwritten_local,
        overwritten_on_some_paths,
        overwritten_on_the_next_turn,
        overwritten_result,
        overwritten_argument,
        infinity_on_a_path_not_taken,
    ],
)
def test_backward_is_that_of_eager_code(case, full_graph):
    steps, reports = observe(case, full_graph=full_graph, backend="numpy")
    assert steps == observe(case)[0]
    assert graphs_run(reports) and not kinds(reports, "fallbacks")


@routes
def test_an_ordinary_backward_pass_is_not_replayed(full_graph, monkeypatch):
    held = Settings()
    layer = scaling(lambda ctx, grad: held.own)
    net = paddle.nn.Sequential(paddle.nn.Linear(2, 2), paddle.nn.BatchNorm1D(2))

    @paddle.jit.to_static(full_graph=full_graph, backend="numpy")
    def function(x):
        y = net(x)
        y[:, :1] = y[:, :1] * 2
        return layer.apply(y).exp()

    monkeypatch.setattr(training, "_retraced", None)
    for held.own in (1.0, 2.0, 3.0):
        function(paddle.randn([3, 2])).sum().backward()
    assert net[0].weight.grad is not None


def unused_input(x, w):
    y = (x * w).sum() if x.sum() > 0 else x.sum()
    return paddle.grad(y, [w], allow_unused=True)[0]


def unused_in_minimize(x, w):
    y = (x * w).sum() if x.sum() > 0 else x.sum()
    return len(paddle.optimizer.SGD(parameters=[w]).backward(y))


def infinite_inside(x, w):
    root = (x + 1).sqrt()
    return paddle.grad(root * w if x > 0 else x * w, [x])[0]


@pytest.mark.parametrize("function", [unused_input, unused_in_minimize, infinite_inside])
def test_a_gradient_inside_takes_only_the_path_of_the_call(function):
    def case(jit):
        compiled = jit(function)
        for value in (3.0, -1.0):
            yield compiled(leaf(value), leaf(2.0))

    with warnings.catch_warnings(action="ignore"):
        steps, (report,) = observe(case, full_graph=True)
    assert steps == observe(case)[0]
    assert sum(graph.calls for graph in report.graphs) == 1


def test_a_gradient_inside_is_refused_after_an_overwrite_behind_a_branch():
    @paddle.jit.to_static(full_graph=True)
    def function(x):
        y = x.exp() if x > 0 else x * 2
        z = y + 1
        y[0] = 0
        return paddle.grad(z, x)[0]

    with pytest.raises(RuntimeError, match="overwritten in place"):
        function(leaf(1.0))


def test_a_loss_keeps_its_history_on_the_path_that_takes_no_gradient():
    weight = paddle.to_tensor([2.0], stop_gradient=False)

    @paddle.jit.to_static(full_graph=True)
    def loss_of(x):
        loss = (weight * x).sum()
        if loss > 0:
            loss.backward()
        return loss

    loss_of(paddle.to_tensor([-3.0])).backward()
    assert weight.grad.item() == -3
    spent = loss_of(paddle.to_tensor([5.0]))
    assert weight.grad.item() == 2
    with pytest.raises(RuntimeError, match="retain_graph"):
        spent.backward()


def guarded_step(weight, optimizer, x):
    loss = (weight * weight * x).sum()
    if loss > 0:
        loss.backward()
        optimizer.step()
    return loss


def step_with_dropout(weight, optimizer, x):
    loss = (paddle.nn.functional.dropout(weight.expand([16])) ** 2 * x).mean()
    if loss <= 0:
        return loss
    (loss * 2).backward()
    optimizer.step()
    return loss


def step_that_updates_in_any_case(weight, optimizer, x):
    loss = (weight * x).exp().sum()
    if x > 0:
        loss.backward()
    with paddle.no_grad():
        weight.scale_(0.5)
    return loss


def step_through_sums(weight, optimizer, x):
    hidden = weight + x
    (hidden * hidden).sum().backward()
    optimizer.step()
    return hidden


@pytest.mark.parametrize("full_graph", [False, True])
@pytest.mark.parametrize(
    "step", [guarded_step, step_with_dropout, step_that_updates_in_any_case, step_through_sums]
)
def test_a_step_that_updates_parameters_leaves_the_history_that_eager_code_leaves(step, full_graph):
    def outcomes(function):
        paddle.seed(3)
        weight = paddle.nn.Parameter(paddle.to_tensor([2.0]))
        optimizer = paddle.optimizer.SGD(0.125, parameters=[weight])
        for x in (-3.0, 1.0, -1.0):
            result = function(weight, optimizer, paddle.to_tensor([x]))
            try:
                result.backward()
            except RuntimeError as error:
                yield "retain_graph" in str(error)
            yield from (weight.item(), weight.grad.item())

    compiled = paddle.jit.to_static(step, full_graph=full_graph)
    assert list(outcomes(compiled)) == pytest.approx(list(outcomes(step)))
    assert not paddle.jit.report(compiled).fallbacks


def test_a_guarded_step_keeps_no_copy_of_its_parameters_for_the_history():
    weight = paddle.nn.Parameter(paddle.to_tensor([2.0]))
    step = paddle.jit.to_static(guarded_step, backend="numpy", full_graph=True)
    step(weight, paddle.optimizer.SGD(0.125, parameters=[weight]), paddle.ones([1]))
    (graph,) = paddle.jit.report(step).graphs
    assert not any(output.tracked for output in graph.program.outputs)


@pytest.mark.parametrize("size", [4, 5])
def test_adaptive_max_pooling_passes_no_gradient_through_a_nan_at_any_size(size):
    x = paddle.arange(size, dtype="float32").reshape([1, 1, size])
    x[0, 0, 1] = float("nan")
    x.stop_gradient = False

    def pool(x):
        return paddle.nn.functional.adaptive_max_pool1d(x, 2)

    compiled = paddle.jit.to_static(pool, [paddle.static.InputSpec([1, 1, None])])
    for function in (pool, compiled):
        (gradient,) = paddle.grad(function(x), x)
        assert gradient.flatten().tolist() == [0] * (size - 1) + [1]
