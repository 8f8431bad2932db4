"""`Model`, its callbacks, `summary` and `flops`."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn

POINTS = np.random.default_rng(0).normal(size=(32, 3)).astype("float32")
DATA = paddle.io.TensorDataset(
    [paddle.to_tensor(POINTS), paddle.to_tensor((POINTS[:, :1] > 0).astype("int64"))]
)


def prepared(rate=0.1):
    with paddle.utils.unique_name.guard():
        model = paddle.Model(nn.Linear(3, 2), paddle.static.InputSpec([None, 3]))
    optimizer = paddle.optimizer.Adam(rate, parameters=model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    return model


def test_fit_learns_and_what_it_saves_loads(tmp_path, capsys):
    model = prepared()
    model.fit(DATA, DATA, 8, epochs=10, save_dir=tmp_path, save_freq=9)
    assert "Epoch 10/10\nstep 4/4 - loss: " in capsys.readouterr().out
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "9", "final"}
    resumed = prepared()
    resumed.load(tmp_path / "final")
    assert resumed.evaluate(DATA, 8, verbose=0)["acc"] > 0.9
    for each in (model, resumed):
        each.train_batch(*DATA[:])
    np.testing.assert_allclose(resumed.network.weight, model.network.weight, rtol=1e-6)
    model.save(tmp_path / "served", training=False)
    served = paddle.jit.load(tmp_path / "served")(DATA[:][0])
    np.testing.assert_allclose(served, model.predict(DATA, 5, stack_outputs=True)[0], atol=1e-5)


def test_weights_that_do_not_fit_are_refused_or_skipped(tmp_path):
    prepared().save(tmp_path / "small")
    other = paddle.Model(nn.Linear(4, 2))
    with pytest.raises(ValueError, match="weight"):
        other.load(tmp_path / "small")
    with pytest.warns(UserWarning, match="weight"):
        other.load(tmp_path / "small", skip_mismatch=True)


def test_the_schedule_steps_with_each_of_num_iters_batches():
    schedule = paddle.optimizer.lr.StepDecay(0.1, 1)
    prepared(schedule).fit(DATA, batch_size=8, num_iters=6, verbose=0)
    assert schedule.last_epoch == 6


def test_a_plateau_lowers_the_rate_and_then_ends_training(tmp_path):
    model = prepared(1e-9)
    plateau = paddle.callbacks.ReduceLROnPlateau(patience=2)
    stopping = paddle.callbacks.EarlyStopping("acc", patience=3)
    model.fit(DATA, DATA, 16, 9, save_dir=tmp_path, callbacks=[plateau, stopping])
    assert {path.stem for path in tmp_path.iterdir()} == {*"0123", "best_model", "final"}
    assert model._optimizer.get_lr() == pytest.approx(1e-10, rel=1e-6, abs=0)


class Rows(paddle.io.Dataset):
    def __init__(self, count):
        self.count, self.asked = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.asked.append(index)
        return np.float32([index]), np.float32([1])


def line(rate=0.0, kind="SGD", loss=None, **specs):
    model = paddle.Model(nn.Linear(1, 1, nn.initializer.Constant(0.5)), **specs)
    optimizer = getattr(paddle.optimizer, kind)(rate, parameters=model.parameters())
    model.prepare(optimizer, loss or nn.MSELoss())
    return model


def watcher(**methods):
    return type("Watcher", (paddle.callbacks.Callback,), methods)()


# From here to the flops, the values are those of Paddle 3.3.1.
def test_the_order_of_samples_depends_on_the_epoch_alone():
    np.random.seed(0)
    line().fit(rows := Rows(8), batch_size=4, epochs=2, verbose=0)
    assert rows.asked == [6, 2, 1, 7, 3, 0, 5, 4, 7, 2, 1, 6, 0, 4, 3, 5]
    assert np.random.randint(1000) == 684


@pytest.mark.parametrize(
    ("count", "every", "limit", "weight"), [(5, 2, None, 0.35145), (6, 4, 2, 0.5), (6, 4, 5, 0.48)]
)
def test_accumulated_updates(count, every, limit, weight):
    model = line(0.01)
    options = {"accumulate_grad_batches": every, "num_iters": limit, "verbose": 0}
    model.fit(Rows(count), epochs=2, shuffle=False, **options)
    assert model.network.weight.item() == pytest.approx(weight, abs=1e-5)


@pytest.mark.parametrize("data", [Rows(1), iter([[np.float32([[0]]), np.float32([[1]])]])])
def test_the_last_update_has_the_rate_of_its_batch(data):
    model = line(paddle.optimizer.lr.PiecewiseDecay([1], [0.25, 0.0]))
    model.fit(data, verbose=0, accumulate_grad_batches=2)
    assert model.network.bias.item() == 0.5


def test_what_callbacks_see():
    seen = []
    callback = watcher(
        on_train_batch_end=lambda self, step, logs: logs.update(mine=step),
        on_eval_end=lambda self, logs: seen.extend([self.params, self.model.mode, dict(logs)]),
    )
    line().fit(Rows(3), Rows(2), batch_size=2, verbose=0, callbacks=callback)
    assert seen == [
        {"batch_size": None, "epochs": 1, "steps": 2, "verbose": 0, "metrics": ["loss"]},
        "eval",
        {"loss": [0.625], "step": 0, "batch_size": 2, "mine": 1},
    ]


def evaluations(callback, model, scores):
    callback.set_model(model)
    callback.on_train_begin()
    for score in scores:
        callback.on_eval_end({"acc": score})
        yield callback


def test_a_plateau_counts_the_end_of_a_cooldown():
    model, scores = line(8.0), [1, 2, 2, 2, 3, 1, 1, 1, 1]
    plateau = paddle.callbacks.ReduceLROnPlateau("acc", 0.5, 2, 0, cooldown=2)
    rates = [model._optimizer.get_lr() for _ in evaluations(plateau, model, scores)]
    assert rates == [8, 8, 8, 4, 4, 4, 2, 2, 2]
    assert (plateau.best, plateau.wait, plateau.epoch) == (3, 1, 9)
    with pytest.warns(UserWarning, match="is a number"):
        list(evaluations(plateau, line(paddle.optimizer.lr.StepDecay(1.0, 9)), scores))


@pytest.mark.parametrize(("patience", "epoch", "best"), [(0, 1, 1), (1, 3, 2), (2, 6, 3)])
def test_early_stopping(patience, epoch, best):
    model, stopping = line(), paddle.callbacks.EarlyStopping("acc", patience=patience, verbose=0)
    next(_ for _ in evaluations(stopping, model, [1, 2, 2, 3, 1, 1, 1]) if model.stop_training)
    assert (stopping.stopped_epoch, stopping.best_value) == (epoch, best)


def test_forward_and_the_keys_divide_a_batch():
    x, one = np.float32([[0], [1]]), np.ones([2, 1], "float32")
    model = line(loss=lambda y, a, b: ((y - a * b) ** 2).mean())
    assert model.evaluate([[x, [one, one * 2]]], verbose=0) == {"loss": [3.125]}
    assert line().evaluate([{"x": x, "a": one * 5}], verbose=0) == {"loss": [4.25]}


def test_a_second_model_resumes_from_the_first(tmp_path):
    x, first, second = np.ones([2, 1], "float32"), line(0.1, "Adam"), line(0.1, "Adam")
    first.train_batch(x, x * 3)
    first.save(tmp_path / "best")
    second.load(tmp_path / "best")
    second.train_batch(x, x * -3)
    assert second.network.weight.item() == pytest.approx(0.57583, abs=1e-5)
    other = line(0.1, "Momentum")
    other.load(tmp_path / "best")
    np.testing.assert_array_equal(other.predict_batch(x), first.predict_batch(x))
    with pytest.raises(ValueError, match="reset_optimizer"):
        other.train_batch(x, x)


def test_static_mode_trains_as_eager_mode_does(tmp_path):
    def history(name):
        specs = [paddle.static.InputSpec([None, 1], name=name) for name in "xy"]
        first, second = (line(0.01, "Adam", inputs=specs[0], labels=specs[1]) for _ in range(2))
        first.fit(Rows(4), batch_size=2, verbose=0)
        first.save(tmp_path / name)
        second.load(tmp_path / name)
        second.fit(Rows(4), batch_size=2, verbose=0)
        second.save(tmp_path / f"{name}_served", training=False)
        outputs = second.predict(Rows(2), 2, stack_outputs=True, verbose=0)
        return [*second.evaluate(Rows(4), 2, verbose=0)["loss"], *outputs[0].flat]

    programs = paddle.static.Program(), paddle.static.Program()
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(*programs):
        static = history("static")
    assert static == pytest.approx(history("eager"), rel=1e-4)
    served = paddle.jit.load(tmp_path / "static_served")
    assert served(paddle.ones([1, 1])).item() == pytest.approx(static[-1])


# The counts are those of Paddle 2.6.2.
@pytest.mark.parametrize(
    ("layer", "size", "count"),
    [
        (nn.Conv2D(4, 6, 3, groups=2), [2, 4, 8, 8], 8208),
        (nn.Conv2D(4, 6, 3, bias_attr=False), [2, 4, 8, 8], 15552),
        (nn.Conv1DTranspose(4, 6, 3), [2, 4, 8], 1560),
        (nn.BatchNorm2D(4), [2, 4, 8, 8], 1024),
        (nn.AvgPool2D(2), [2, 4, 8, 8], 128),
        (nn.AdaptiveAvgPool2D(3), [2, 4, 8, 8], 360),
        (nn.ReLU(), [2, 5], 0),
    ],
)
def test_flops(layer, size, count):
    assert paddle.flops(nn.Sequential(layer), size) == count


def test_flops_of_a_custom_rule():
    def count(layer, inputs, output):
        layer.total_ops += output.size

    assert paddle.flops(nn.Sequential(nn.ReLU(), nn.ReLU()), [2, 5], {nn.ReLU: count}) == 20


def test_summary_prints_shapes_and_leaves_the_network_as_it_was(capsys):
    net = nn.Sequential(nn.Embedding(9, 4), nn.BatchNorm1D(5))
    assert paddle.summary(net, (-1, 5), "int64") == {"total_params": 56, "trainable_params": 46}
    assert "[1, 5, 4]" in capsys.readouterr().out
    assert net.training and not net[1]._forward_post_hooks
    assert net[1]._mean.tolist() == [0] * 5
