"""Static programs compute what the same code does eagerly."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest

import sampan
from sampan import nn, static
from sampan.framework import in_pir_mode
from sampan.pir_utils import IrGuard, OldIrGuard, test_with_pir_api
from saved_models import FOLDER, assert_arrays, recorded
from static_programs import run

X = np.random.default_rng(0).standard_normal((6, 4), "float32")
Y = X[:, :1] * 2 - X[:, 1:2]
FLAGS = ["FLAGS_enable_pir_api", "FLAGS_enable_pir_in_executor"]


def test_feeding_and_fetching(main):
    x = static.data("x", [None, 4])
    static.data("unused", [1], "int64")
    y = (x * 2).sum(1) + sampan.shape(x)[0]
    assert (x.shape, y.shape) == ([-1, 4], [-1]) and "symbolic" in repr(y)
    for rows in (X, X[:2]):
        expected = (rows * 2).sum(1) + np.float32(len(rows))
        assert_arrays(run(main, {"x": rows}, [y, y.name]), [expected] * 2)
    assert run(main, {"x": X}, [sampan.ones([sampan.shape(x)[0]])])[0].shape == (6,)
    for feed, message in [({}, "needs the input 'x'"), ({"x": Y}, r"was fed float32\[6, 1\]")]:
        with pytest.raises(ValueError, match=message):
            run(main, feed, [y])
    with pytest.raises(ValueError, match="another program"):
        run(static.Program(), {}, [y])
    with pytest.raises(RuntimeError, match="in static mode"):
        y.numpy()


@pytest.mark.parametrize("kind", ["SGD", "Momentum", "AdamW"])
def test_training_matches_eager(kind):
    def optimizer_for(parameters):
        rate = sampan.optimizer.lr.StepDecay(0.05, 2)
        return rate, getattr(sampan.optimizer, kind)(rate, parameters=parameters)

    net = nn.Sequential(nn.Linear(4, 3, bias_attr=False), nn.BatchNorm1D(3), nn.Linear(3, 1))
    twin, program, losses = copy.deepcopy(net), static.Program(), []
    with IrGuard(), static.program_guard(program, static.Program()):
        loss = ((net(static.data("x", [None, 4])) - static.data("y", [None, 1])) ** 2).mean()
        test = program.clone(for_test=True)
        rate, optimizer = optimizer_for(None)
        optimizer.minimize(loss)
        run(static.default_startup_program())
        for _ in range(5):
            losses += run(program, {"x": X, "y": Y}, [loss])
            rate.step()
        for tested in (test, program.clone(for_test=True)):
            losses += run(tested, {"x": X, "y": Y}, [loss])
    (rate, optimizer), expected = optimizer_for(twin.parameters()), []
    for step in range(7):
        loss = ((twin.train(step < 5)(sampan.to_tensor(X)) - sampan.to_tensor(Y)) ** 2).mean()
        expected.append(loss.numpy())
        if step < 5:
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            rate.step()
    assert_arrays(losses, expected)


def test_dropout_draws_anew_and_not_in_a_test_clone(main):
    sampan.seed(1)
    y = nn.Dropout()(static.data("x", [None, 4]))
    first, second = (run(main, {"x": X}, [y])[0] for _ in range(2))
    assert (first != second).any()
    assert_arrays(run(main.clone(for_test=True), {"x": X}, [y]), [X])
    sampan.seed(1)
    assert_arrays(run(main, {"x": X}, [y]), [first])


def test_gradients(main):
    x = static.data("x", [None, 4])
    x.stop_gradient = False
    (first,) = static.gradients((x**3).sum(), x)
    (second,) = static.gradients([first], [x], [x])
    assert_arrays(run(main, {"x": X}, [first, second]), [3 * X**2, 6 * X**2])
    ((weight, _),) = static.append_backward(static.nn.fc(x, 1, bias_attr=False).sum())
    run(static.default_startup_program())
    assert_arrays(run(main, {"x": X}, [f"{weight.name}@GRAD"]), [X.sum(0)[:, None]])


def test_control_flow(main):
    x, count = static.data("x", [None, 4]), static.data("count", [], "int64")
    x.stop_gradient = False
    start = [sampan.zeros([], "int64"), x]
    _, y = static.nn.while_loop(lambda i, y: i < count, lambda i, y: (i + 1, y * 2), start)
    z = static.nn.cond(count > 2, lambda: y + 1, lambda: -y)
    (slope,) = static.gradients(z, x)
    ones = np.ones_like(X)
    assert_arrays(run(main, {"x": X, "count": 3}, [z, slope]), [X * 8 + 1, ones * 8])
    assert_arrays(run(main, {"x": X, "count": 1}, [z, slope]), [X * -2, ones * -2])
    assert "pd_op.while" in str(main)


def test_state_lasts_until_the_startup_program_reruns(main, tmp_path):
    counter = static.create_global_var([1], 5, "float32", name="counter")
    layer = nn.Linear(4, 1)
    layer.set_state_dict({"weight": np.ones((4, 1), "float32"), "bias": np.zeros(1, "float32")})
    y = layer(static.data("x", [None, 4])) + sampan.assign(counter + 1, counter)
    run(static.default_startup_program())
    for count in (6, 7):
        assert_arrays(run(main, {"x": X}, [y]), [X.sum(1, keepdims=True) + count])
    static.save(main, tmp_path / "state")
    run(static.default_startup_program())
    assert np.array(static.global_scope().find_var("counter").get_tensor()) == 5
    static.load(main, tmp_path / "state")
    assert_arrays(run(main, {"x": X}, [y]), [X.sum(1, keepdims=True) + 8])


def test_a_data_loader_feeds_a_program(main):
    x = static.data("x", [None, 4])
    y = x.sum()
    size = len(main.global_block().ops)
    sums = [
        run(main, {"x": batch}, [y])[0] for batch in sampan.io.DataLoader(list(X), batch_size=3)
    ]
    assert_arrays(sums, [X[:3].sum(), X[3:].sum()])
    assert len(main.global_block().ops) == size


@pytest.mark.parametrize(
    ("guard", "suffix", "name"),
    [(IrGuard, "json", "pd_op.matmul"), (OldIrGuard, "pdmodel", "matmul_v2")],
)
def test_the_active_ir_decides_names_and_format(guard, suffix, name, tmp_path):
    with guard(), static.program_guard(main := static.Program(), static.Program()):
        ids = static.data("ids", [None, 2, 3], "int64")
        image = static.nn.conv2d(static.nn.embedding(ids, [5, 4]), 4, 1, act="relu")
        image = static.nn.group_norm(static.nn.layer_norm(static.nn.batch_norm(image)), 2)
        y = static.nn.fc(nn.functional.dropout(image), 2, activation="softmax")
        assert name in str(main) and name in [op.name() for op in main.global_block().ops]
        sampan.optimizer.SGD().minimize(y[:, 0].mean())
        run(static.default_startup_program())
        feed = {"ids": np.arange(12).reshape(2, 2, 3) % 5}
        run(main, feed)
        static.save_inference_model(tmp_path / "net", ids, y, None)
        assert (tmp_path / f"net.{suffix}").exists()
        program, names, targets = static.load_inference_model(tmp_path / "net", None)
        assert names == ["ids"]
        assert_arrays(run(program, feed, targets), run(main.clone(for_test=True), feed, [y]))
        with pytest.raises(ValueError, match=r"also need the inputs \['ids'\]"):
            static.save_inference_model(tmp_path / "net", [], y, None)


def test_loading_a_model_that_paddle_saved(main):
    program, names, targets = static.load_inference_model(FOLDER / "legacy/while_decoder", None)
    for inputs, outputs in recorded("legacy/while_decoder"):
        assert_arrays(run(program, dict(zip(names, inputs)), targets), outputs)


def state():
    programs = static.default_main_program(), static.default_startup_program()
    return sampan.in_dynamic_mode(), in_pir_mode(), [*sampan.get_flags(FLAGS).values()], programs


def test_guards_restore_everything():
    outside = state()
    with pytest.raises(KeyError), OldIrGuard():
        old = state()
        assert old[:3] == (False, False, [False, False]) and old[3] != outside[3]
        with IrGuard():
            assert state()[:3] == (False, True, [True, True])
            sampan.disable_static()
        assert state() == old
        raise KeyError
    assert state() == outside and sampan.ones([1]).numpy() == 1


def test_a_decorated_test_runs_under_both():
    seen = []
    test_with_pir_api(lambda: seen.append(state()[:2]))()
    assert seen == [(False, False), (False, True)]


def test_flags():
    with pytest.raises(ValueError, match="FLAGS_nothing"):
        sampan.set_flags({"FLAGS_enable_pir_api": 0, "FLAGS_nothing": 1})
    with pytest.raises(NotImplementedError):
        sampan.set_flags({"FLAGS_check_nan_inf": True})
    assert sampan.get_flags(FLAGS[0]) == {FLAGS[0]: True}
    code = f"import sampan; sampan.enable_static(); print(*sampan.get_flags({FLAGS}).values())"
    shown = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, FLAGS[0]: "0"})
    assert shown.split() == [b"False", b"False"]


def test_checkpoints_are_saved_and_loaded_between_runs(main, tmp_path):
    layer = nn.Linear(4, 1)
    y = layer(static.data("x", [None, 4]))
    sampan.optimizer.SGD(0.1).minimize(y.mean())
    run(static.default_startup_program())
    for owner in (main, layer):
        sampan.save(owner.state_dict(), tmp_path / "state.pdparams")
        before, after = (run(main, {"x": X}, [y]) for _ in range(2))
        assert not np.allclose(before, after)
        owner.set_state_dict(sampan.load(tmp_path / "state.pdparams"))
        assert_arrays(run(main, {"x": X}, [y]), before)


def test_metrics_take_fetched_arrays(main):
    accuracy, precision = sampan.metric.Accuracy(), sampan.metric.Precision()
    hits = accuracy.compute(static.data("x", [None, 4]), static.data("label", [None, 1], "int64"))
    labels = np.array([*X[:3].argmax(1), *X[3:].argmin(1)])[:, None]
    accuracy.update(*run(main, {"x": X, "label": labels}, [hits]))
    precision.update(np.ones(2), np.array([0, 1]))
    assert accuracy.accumulate() == precision.accumulate() == 0.5
    with pytest.raises(RuntimeError, match="in static mode"):
        accuracy.update(hits)
