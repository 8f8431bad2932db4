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
    assert "Epoch 10/10 - loss: " in capsys.readouterr().out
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
