import io

import numpy as np
import pytest

import sampan as paddle
from oracles import assert_same
from recorded import training
from sampan import optimizer as optimizers


def assert_as_recorded(case, got):
    expected = training.recorded(case)
    assert got.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(got[key], values, 2e-4, 2e-6, err_msg=key, strict=True)


@pytest.mark.parametrize("case", training.OPTIMIZERS)
def test_steps_and_state_match_paddle(case):
    assert_as_recorded(case, training.optimize(paddle, case))


@pytest.mark.parametrize("case", training.OPTIMIZERS)
def test_a_whole_step_compiles(case):
    compiled = []

    def wrap(step):
        compiled.append(paddle.jit.to_static(step, full_graph=True))
        return compiled[0]

    assert_as_recorded(case, training.optimize(paddle, case, wrap))
    graphs = paddle.jit.report(compiled[0]).graphs
    assert sum(graph.calls for graph in graphs) == 8
    assert len(graphs) <= 3


@pytest.mark.parametrize("case", training.OPTIMIZERS)
def test_resuming_from_a_checkpoint_changes_nothing(case):
    first, parameters, step = training.build(paddle, case)
    training.train(paddle, first, step, range(3))
    file = io.BytesIO()
    paddle.save([parameters, first.state_dict()], file)
    training.train(paddle, first, step, range(3, 6))

    file.seek(0)
    weights, state = paddle.load(file)
    second, resumed, step = training.build(paddle, case)
    for parameter, weight in zip(resumed, weights):
        parameter.set_value(weight)
    second.set_state_dict(state)
    training.train(paddle, second, step, range(3, 6))
    assert_same(resumed, parameters, 0)


@pytest.mark.parametrize("case", training.SCHEDULES)
def test_schedules_match_paddle(case):
    np.testing.assert_allclose(
        training.schedule(paddle, case), training.recorded(case), 1e-6, 1e-12
    )


def stepped(**options):
    layer = paddle.nn.Linear(2, 2)
    optimizer = optimizers.Adam(parameters=layer.parameters(), **options)
    optimizer.minimize(layer(paddle.ones([1, 2])).sum())
    return layer, optimizer


def test_the_state_of_other_parameters_is_refused_and_changes_nothing():
    (_, first), (_, second) = stepped(), stepped()
    before = second.state_dict()
    with pytest.raises(ValueError, match="unique_name.guard"):
        second.set_state_dict(first.state_dict())
    with pytest.raises(ValueError, match=r"has the shape \[7\]"):
        second.set_state_dict(dict.fromkeys(before, paddle.ones([7])))
    assert all(second.state_dict()[key] is value for key, value in before.items())


@pytest.mark.parametrize("ran_backward", [False, True])
def test_minimize_takes_one_step(ran_backward):
    x, frozen = (paddle.to_tensor([3.0], stop_gradient=False) for _ in range(2))
    loss = (x * x + frozen).sum()
    if ran_backward:
        loss.backward()
    optimizers.SGD(0.25, [x, frozen]).minimize(loss, no_grad_set={frozen})
    assert (x.item(), frozen.item()) == (1.5, 3)


def test_master_weights_keep_steps_that_float16_would_lose():
    x = paddle.to_tensor([1.0], "float16", stop_gradient=False)
    optimizer = optimizers.Momentum(1e-4, 0.0, [x], multi_precision=True)
    for _ in range(100):
        optimizer.minimize(x.sum())
        optimizer.set_state_dict(optimizer.state_dict())
    assert x.dtype == paddle.float16
    assert x.item() == pytest.approx(0.99, abs=1e-3)


def test_rate_ratio_and_rescaled_gradients():
    x, y = (paddle.to_tensor([0.0], stop_gradient=False) for _ in range(2))
    optimizers.AdamW(0.1, parameters=[x], lr_ratio=lambda parameter: 0.5).minimize(x.sum())
    optimizers.Momentum(0.1, parameters=[y], rescale_grad=0.5).minimize(y.sum())
    assert [x.item(), y.item()] == pytest.approx([-0.05, -0.05])


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley(search):
    x = paddle.to_tensor([-1.2, 1.0], "float64", stop_gradient=False)
    optimizer = optimizers.LBFGS(parameters=[x], line_search_fn=search)

    def closure():
        optimizer.clear_grad()
        loss = (1 - x[0]) ** 2 + 10 * (x[1] - x[0] ** 2) ** 2
        loss.backward()
        return loss

    for _ in range(8):
        optimizer.step(closure)
        optimizer.set_state_dict(optimizer.state_dict())
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: optimizers.SGD(parameters=paddle.ones([1])), TypeError, "list of tensors"),
        (lambda: optimizers.SGD("0.1"), TypeError, "number or a scheduler"),
        (lambda: optimizers.SGD().step(), ValueError, "without parameters"),
        (lambda: stepped(beta1=1.0), ValueError, r"beta1 must be in \[0, 1\)"),
        (lambda: stepped(grad_clip=1.0), TypeError, "ClipGradByGlobalNorm"),
        (
            lambda: stepped(learning_rate=optimizers.lr.StepDecay(1, 1))[1].set_lr(1),
            RuntimeError,
            "scheduler",
        ),
        (lambda: optimizers.lr.StepDecay(0.1, 0), ValueError, "step_size must be positive"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_betas_may_be_tensors():
    plain = training.optimize(paddle, "Adam(0.1, 0.5, 0.6, parameters=P)")
    case = "Adam(0.1, paddle.to_tensor([0.5]), paddle.to_tensor(0.6), parameters=P)"
    assert training.optimize(paddle, case) == plain


@pytest.mark.parametrize(
    ("group", "later", "moved"),
    [({}, None, -1), ({"learning_rate": 2.0}, None, -2), ({"learning_rate": 2.0}, 5.0, -5)],
)
def test_a_group_sets_the_rate_ratio_of_its_parameters(group, later, moved):
    attr = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(0), learning_rate=4.0)
    weight = paddle.create_parameter([1], "float32", attr=attr)
    optimizer = paddle.optimizer.SGD(1.0, [{"params": [weight], **group}])
    if later:
        weight.optimize_attr["learning_rate"] = later
    weight.sum().backward()
    optimizer.step()
    assert weight.item() == moved
