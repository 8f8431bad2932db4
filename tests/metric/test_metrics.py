import numpy as np
import pytest
from sklearn import metrics

import sampan as paddle
from sampan import metric

RNG = np.random.default_rng(0)


def test_accuracy_over_batches():
    scores, labels, accuracy = RNG.random((30, 5)), RNG.integers(0, 5, 30), metric.Accuracy((1, 3))
    for part in (slice(7), slice(7, None)):
        accuracy.update(
            accuracy.compute(paddle.to_tensor(scores[part]), paddle.to_tensor(labels[part]))
        )
    expected = [metrics.top_k_accuracy_score(labels, scores, k=k, labels=range(5)) for k in (1, 3)]
    assert accuracy.accumulate() == pytest.approx(expected)
    assert accuracy.name() == ["acc_top1", "acc_top3"]


def test_binary_scores():
    chance = RNG.random(200)
    labels = (RNG.random(200) < chance).astype("int64")
    for score, preds, expected in [
        (metric.Precision(), chance, metrics.precision_score(labels, chance > 0.5)),
        (metric.Recall(), chance[:, None], metrics.recall_score(labels, chance > 0.5)),
        (metric.Auc(), np.stack([1 - chance, chance], 1), metrics.roc_auc_score(labels, chance)),
    ]:
        score.update(paddle.to_tensor(preds), labels[:, None])
        assert score.accumulate() == pytest.approx(expected, abs=1e-3)
        score.reset()
        assert score.accumulate() == 0
