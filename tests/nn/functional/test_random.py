"""The functions that draw random numbers, against the distributions that they promise."""

import numpy as np
import pytest

import sampan
from sampan.nn import functional as F


@pytest.fixture(autouse=True)
def seeded():
    sampan.seed(7)


@pytest.mark.parametrize(("mode", "kept"), [("upscale_in_train", 4 / 3), ("downscale_in_infer", 1)])
def test_dropout_drops_its_share_and_the_gradient_follows(mode, kept):
    x = sampan.ones([100, 100])
    x.stop_gradient = False
    y = F.dropout(x, 0.25, mode=mode)
    y.sum().backward()
    assert np.unique(y.numpy()) == pytest.approx([0, kept])
    assert (y.numpy() == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert np.array_equal(x.grad.numpy(), y.numpy())


def test_dropout_in_place():
    x = sampan.ones([50])
    assert F.dropout(x, inplace=True) is x
    assert set(x.tolist()) == {0, 2}


@pytest.mark.parametrize(
    ("drop", "shape", "shared"),
    [
        (lambda x: F.dropout(x, axis=1), (4, 30, 3), (0, 2)),
        (F.dropout1d, (30, 3), (1,)),
        (F.dropout2d, (4, 8, 2, 3), (2, 3)),
        (lambda x: F.dropout2d(x, data_format="NHWC"), (4, 2, 3, 8), (1, 2)),
        (F.dropout3d, (4, 8, 2, 3, 2), (2, 3, 4)),
        (F.feature_alpha_dropout, (4, 8, 3), (2,)),
    ],
)
def test_whole_slices_are_dropped(drop, shape, shared):
    y = drop(sampan.ones(shape)).numpy()
    assert len(np.unique(y)) == 2
    assert not np.ptp(y, shared).any()


def test_alpha_dropout_keeps_mean_and_variance():
    y = F.alpha_dropout(sampan.randn([200, 200]), 0.3).numpy()
    assert (y.mean(), y.var()) == pytest.approx((0, 1), abs=0.03)


def test_rrelu_draws_slopes_within_its_limits():
    y = F.rrelu(sampan.to_tensor([[-1.0, 2.0]] * 500), 0.2, 0.4).numpy()
    assert (y[:, 0].min(), y[:, 0].max()) == pytest.approx((-0.4, -0.2), abs=0.01)
    assert (y[:, 1] == 2).all()


def test_gumbel_softmax_samples_the_distribution():
    logits = sampan.to_tensor(np.log([[0.1, 0.3, 0.6]] * 4000), stop_gradient=False)
    y = F.gumbel_softmax(logits, hard=True)
    y[:, 0].sum().backward()
    assert set(np.unique(y.numpy())) == {0, 1}
    assert y.numpy().mean(0) == pytest.approx([0.1, 0.3, 0.6], abs=0.03)
    assert logits.grad.numpy()[:, 0].mean() > 0


def test_class_center_sample_fills_up_with_other_classes():
    label = sampan.to_tensor([7, 2, 7])
    remapped, classes = F.class_center_sample(label, 20, 6)
    assert classes.tolist()[:2] == [2, 7]
    assert len(set(classes.tolist())) == 6
    assert classes[remapped].tolist() == label.tolist()


def test_fractional_windows_cover_the_input():
    x = sampan.arange(11, dtype="float32").reshape([1, 1, 1, 11])
    for _ in range(20):
        starts = [-n for n in F.fractional_max_pool2d(-x, (1, 4)).flatten().tolist()]
        ends = F.fractional_max_pool2d(x, (1, 4)).flatten().tolist()
        assert (starts[0], ends[-1]) == (0, 10)
        assert set(np.diff(starts)) <= {2, 3}
