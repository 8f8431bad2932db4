"""A whole training step is captured once, and leaves what eager code leaves."""

import importlib.util
import math

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same
from sampan import nn

ROUTES = [{"full_graph": True}, {"full_graph": False}]
if importlib.util.find_spec("jax"):
    ROUTES.append({"full_graph": True, "backend": "xla"})


def train(compile, clears_first=False, between=lambda model, turn: None):
    paddle.seed(0)
    model = nn.LayerList([nn.Linear(3, 4), nn.Linear(4, 1), nn.Linear(1, 1)])
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.AdamW(0.1, parameters=model.parameters(), grad_clip=clip)

    @compile
    def step(x):
        if clears_first:
            optimizer.clear_grad()
        model[1](paddle.tanh(model[0](x))).square().mean().backward()
        optimizer.step()
        if not clears_first:
            optimizer.clear_grad()

    for turn in range(4):
        step(paddle.randn([5, 3]))
        between(model, turn)
        optimizer.set_lr(0.1 / (turn + 2))
    grads = [parameter.grad for parameter in model.parameters()]
    held = [grad for grad in grads if grad is not None]
    return step, [*model.parameters(), *held, *optimizer.state_dict().values()]


@pytest.mark.parametrize("clears_first", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_one_graph_serves_every_step(route, clears_first):
    step, state = train(paddle.jit.to_static(**route), clears_first)
    assert_same(state, train(lambda step: step, clears_first)[1], 1e-4)
    report = paddle.jit.report(step)
    assert ([graph.calls for graph in report.graphs], report.recompiles) == ([4], [])


@pytest.mark.parametrize("clears_first", [False, True])
@pytest.mark.parametrize("route", ROUTES[:2])
def test_gradients_that_change_between_steps_count(route, clears_first):
    def between(model, turn):
        if turn == 0:
            # From now on this unused layer has a gradient of zeros, and so it decays.
            model[2](paddle.ones([1])).backward()
        elif turn == 1:
            model[0].weight.grad.add_(paddle.ones([3, 4]))

    state = train(paddle.jit.to_static(**route), clears_first, between)[1]
    assert_same(state, train(lambda step: step, clears_first, between)[1], 1e-4)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_schedule_needs_no_second_graph(route, inside):
    def run(compile):
        paddle.seed(0)
        layer, schedule = nn.Linear(3, 3), paddle.optimizer.lr.CosineAnnealingDecay(0.5, 5)
        optimizer = paddle.optimizer.Momentum(schedule, parameters=layer.parameters())

        @compile
        def step(x, labels):
            nn.functional.cross_entropy(layer(x), labels).backward()
            optimizer.step()
            optimizer.clear_grad()
            if inside:
                schedule.step()

        for _ in range(4):
            step(paddle.randn([3, 3]), paddle.arange(3))
            if not inside:
                schedule.step()
        return step, layer.parameters()

    step, parameters = run(paddle.jit.to_static(**route))
    assert_same(parameters, run(lambda step: step)[1], 1e-4)
    assert [graph.calls for graph in paddle.jit.report(step).graphs] == [4]


@pytest.mark.parametrize("taken", [False, True])
def test_a_branch_sees_a_cleared_gradient(taken):
    w = paddle.ones([2])
    w.stop_gradient = False
    (w * 3).sum().backward()
    w.clear_grad()

    @paddle.jit.to_static(full_graph=True)
    def maybe(flag):
        if flag:
            (w * 2).sum().backward()

    maybe(paddle.to_tensor(taken))
    assert w.grad.tolist() == [2.0 * taken] * 2
    assert w.grad is w.grad


def test_an_optimizer_that_the_function_makes_starts_afresh():
    layer = nn.Linear(1, 1, bias_attr=False)

    @paddle.jit.to_static(full_graph=True)
    def step():
        optimizer = paddle.optimizer.Momentum(1.0, 0.5, parameters=layer.parameters())
        layer.weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    before = layer.weight.item()
    for _ in range(3):
        step()
    assert layer.weight.item() == pytest.approx(before - 3)


def _either(first, second, x):
    return first(x) if x.sum() > 0 else second(x)


def _repeated(first, second, x):
    y, count = first(x), x.sum()
    while count < 0:
        y, count = second(y), count + 1
    return y


@pytest.mark.parametrize(
    ("forward", "set_to_zero", "compiled_calls"),
    [(_either, True, 3), (_either, False, 0), (_repeated, True, 3), (_repeated, False, 2)],
)
def test_a_layer_on_a_path_not_taken_is_not_stepped(forward, set_to_zero, compiled_calls):
    def run(compile):
        paddle.seed(0)
        layers = nn.LayerList([nn.Linear(1, 1), nn.Linear(1, 1)])
        optimizer = paddle.optimizer.SGD(0.1, layers.parameters(), weight_decay=0.5)

        @compile
        def step(x):
            forward(*layers, x).sum().backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero)

        for value in (1.0, -1.0, 1.0, -1.0):
            step(paddle.full([1], value))
        return step, layers.parameters()

    with pytest.warns(UserWarning, match="may have left a gradient None"):
        step, weights = run(paddle.jit.to_static(full_graph=True))
    assert_same(weights, run(lambda step: step)[1], 1e-5)
    (graph,) = paddle.jit.report(step).graphs
    assert graph.calls == compiled_calls


def test_gradients_accumulate_until_a_tensor_says_to_step():
    def run(compile):
        paddle.seed(0)
        layer = nn.Linear(2, 2)
        optimizer = paddle.optimizer.Adam(0.1, parameters=layer.parameters())

        @compile
        def step(x, turn):
            layer(x).square().sum().backward()
            if turn % 2:
                optimizer.step()
                optimizer.clear_grad()

        for turn in range(5):
            step(paddle.randn([2]), paddle.to_tensor(turn))
        return step, [*layer.parameters(), layer.weight.grad]

    step, state = run(paddle.jit.to_static(full_graph=True))
    assert_same(state, run(lambda step: step)[1], 1e-4)
    assert sum(graph.calls for graph in paddle.jit.report(step).graphs) == 5


@pytest.mark.parametrize(
    ("kind", "setting"), [("Momentum", "momentum"), ("AdamW", "weight_decay"), ("Adam", "beta2")]
)
def test_a_setting_can_follow_a_schedule(kind, setting):
    def run(compile, values):
        paddle.seed(0)
        layer = nn.Linear(2, 2)
        make = getattr(paddle.optimizer, kind)
        optimizer = make(0.1, parameters=layer.parameters(), **{setting: values[0]})

        @compile
        def step(x):
            layer(x).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()

        for value in values:
            setattr(optimizer, f"_{setting}", value)
            step(paddle.randn([2]))
        return step, layer.weight

    values = [0.9, 0.7, 0.5, 0.3]
    step, weight = run(paddle.jit.to_static, values)
    assert_same(weight, run(lambda step: step, values)[1], 1e-4)
    assert not paddle.allclose(weight, run(lambda step: step, [0.9] * 4)[1], 1e-3)
    assert [graph.calls for graph in paddle.jit.report(step).graphs] == [1, 3]


@pytest.mark.parametrize("route", [None, *ROUTES[:2]])
@pytest.mark.parametrize(("sparse", "lazy"), [(True, True), (True, False), (False, True)])
def test_lazy_adam_leaves_the_unused_rows_of_a_sparse_embedding(route, sparse, lazy):
    table = nn.Embedding(3, 2, sparse=sparse)
    optimizer = paddle.optimizer.Adam(0.1, parameters=table.parameters(), lazy_mode=lazy)

    def step(ids):
        table(ids).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    step = paddle.jit.to_static(step, **route) if route else step
    step(paddle.to_tensor([0, 1]))
    before = table.weight.clone()
    step(paddle.to_tensor([1, 2]))
    assert (table.weight != before).all(1).tolist() == [not (sparse and lazy), True, True]
    assert not route or sum(graph.calls for graph in paddle.jit.report(step).graphs) == 2


def _clears_after(loss, optimizer, schedule):
    if paddle.isfinite(loss):
        loss.backward()
        optimizer.step()
    optimizer.clear_grad()


def _scales_and_schedules(loss, optimizer, schedule):
    if not paddle.isfinite(loss):
        return
    _SCALER.scale(loss).backward()
    _SCALER.unscale_(optimizer)
    nn.utils.clip_grad_norm_(optimizer._parameter_list, 0.5)
    _SCALER.step(optimizer)
    _SCALER.update()
    optimizer.clear_grad(set_to_zero=False)
    schedule.step()


def _steps_regardless(loss, optimizer, schedule):
    optimizer.clear_grad(set_to_zero=False)
    if np.isfinite(loss.item()):
        loss.backward()
    nn.utils.clip_grad_norm_(optimizer._parameter_list, 0.5)
    optimizer.step()


def _damps_large_losses(loss, optimizer, schedule):
    if loss < 4:
        loss.backward()
    else:
        (paddle.nan_to_num(loss) * 0.1).backward()
    if paddle.isfinite(loss):
        optimizer.step()
    optimizer.clear_grad()


def _minimizes_and_steps_again(loss, optimizer, schedule):
    if paddle.isfinite(loss):
        loss.backward()
        optimizer.minimize(loss)
    if loss < 1e6:
        optimizer.step()
        optimizer.clear_grad()


_SCALER = paddle.amp.GradScaler()
_KINDS = sorted({*paddle.optimizer.__all__} - {"LBFGS", "Optimizer"})


@pytest.mark.parametrize(
    ("kind", "update"),
    [
        *((kind, _clears_after) for kind in _KINDS),
        *(("AdamW", x) for x in (_scales_and_schedules, _steps_regardless, _damps_large_losses)),
        ("Momentum", _minimizes_and_steps_again),
    ],
)
def test_a_step_for_finite_losses_alone_is_whole(kind, update):
    def run(compile):
        paddle.seed(0)
        with paddle.utils.unique_name.guard():
            layer = nn.Linear(2, 1)
        schedule = paddle.optimizer.lr.StepDecay(0.1, 2)
        optimizer = getattr(paddle.optimizer, kind)(
            schedule, parameters=layer.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0)
        )
        step = compile(lambda x: update(layer(x).square().mean(), optimizer, schedule))
        seen = []
        for scale in (math.nan, 1.0, math.inf, 2.0, 1.0):
            step(paddle.full([3, 2], scale))
            state = optimizer.state_dict()
            seen += [layer.weight._grad is None, state.pop("LR_Scheduler")["last_epoch"], *state]
        return step, seen, [*layer.parameters(), *state.values()]

    step, seen, state = run(paddle.jit.to_static(full_graph=True, backend="numpy"))
    _, expected, eager = run(lambda step: step)
    assert seen == expected
    assert_same(state, eager, 1e-4)
    # Rprop's state depends on its first step, and a second condition on whether `.grad` was None.
    twice = kind == "Rprop" or update is _minimizes_and_steps_again
    assert [graph.calls for graph in paddle.jit.report(step).graphs] == ([2, 3] if twice else [5])
