"""Scores of a classifier, gathered batch by batch."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, mutation, ops
from sampan.runtime.context import eager_only, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor


def _hits(scores: Tensor, label: Tensor, k: int) -> Tensor:
    """Return 1 where one of the `k` best classes, in order along the last axis, is the label."""
    if label.ndim < scores.ndim:
        label = ops.expand_dims(label, -1)
    elif label.dims[-1] != 1:
        label = ops.argmax(label, -1, keepdim=True)
    best = ops.slice_axis(ops.argsort(scores, -1, descending=True), -1, 0, k)
    return ops.cast(ops.equal(best, label), dtypes.float32)


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the share of samples whose label is among the `k` highest scores."""
    hits = ops.reduce_sum(_hits(input, label, ops.as_int(k)), -1)
    if correct is not None:
        mutation.assign(correct, ops.reduce_sum(hits))
    if total is not None:
        mutation.assign(total, hits.dims[0])
    return ops.reduce_mean(hits)


def _refuse_capture() -> None:
    # In static mode a metric is updated between runs, from fetched arrays.
    if not static_program():
        eager_only("updating a metric")


def _arrays(preds: Any, labels: Any) -> tuple[Array, Array]:
    _refuse_capture()
    preds, labels = np.asarray(preds), np.asarray(labels).ravel()
    if len(preds) != len(labels):
        raise invalid(ValueError, f"got {len(preds)} predictions for {len(labels)} labels")
    return preds, labels


class Metric(abc.ABC):
    """A score: `update(*compute(outputs, labels))` for each batch, then `accumulate()`."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget the batches so far."""

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Count a batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """Return the score of the batches so far."""

    @abc.abstractmethod
    def name(self) -> Any:
        """Return the name of the score."""

    def compute(self, *args: Any) -> Any:
        """Do the part of the work that is done on tensors."""
        return args


class Accuracy(Metric):
    """Top-k accuracy, for each k of `topk`. Labels are class numbers or one-hot rows."""

    def __init__(
        self, topk: Sequence[int] = (1,), name: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        self.topk, self.maxk, stem = topk, max(topk), name or "acc"
        self._name = [stem] if self.maxk == 1 else [f"{stem}_top{k}" for k in topk]
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:  # type: ignore[override]
        return _hits(pred, label, self.maxk)

    def update(self, correct: Any, *args: Any) -> Any:  # type: ignore[override]
        _refuse_capture()
        hits, scores = np.asarray(correct), []
        for position, k in enumerate(self.topk):
            right = hits[..., :k].sum(-1, np.float64)
            self.total[position] += float(right.sum())
            self.count[position] += right.size
            scores.append(float(right.mean()))
        return scores[0] if len(scores) == 1 else scores

    def accumulate(self) -> Any:
        scores = [right / max(count, 1) for right, count in zip(self.total, self.count)]
        return scores[0] if len(scores) == 1 else scores

    def name(self) -> list[str]:
        return self._name


class _Binary(Metric):
    _name: str

    def reset(self) -> None:
        self.tp = self.fp = self.fn = 0

    def update(self, preds: Any, labels: Any) -> None:  # type: ignore[override]
        preds, labels = _arrays(preds, labels)
        said, truth = self._positive(preds.reshape(len(labels))), labels == 1
        self.tp += int((said & truth).sum())
        self.fp += int((said & ~truth).sum())
        self.fn += int((~said & truth).sum())

    def _positive(self, probabilities: Array) -> Array:
        return probabilities >= 0.5

    def name(self) -> str:
        return self._name


class Precision(_Binary):
    """The share of the samples predicted positive that are positive."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        self._name = name
        self.reset()

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Binary):
    """The share of the positive samples that are predicted positive."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        self._name = name
        self.reset()

    def _positive(self, probabilities: Array) -> Array:
        return probabilities > 0.5

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Auc(Metric):
    """The area under the ROC curve, from a histogram of the probabilities in column 1."""

    def __init__(
        self,
        curve: str = "ROC",
        num_thresholds: int = 4095,
        name: str = "auc",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if curve != "ROC":
            raise invalid(NotImplementedError, f"curve must be 'ROC', but got {curve!r}")
        self._num_thresholds, self._name = num_thresholds, name
        self.reset()

    def reset(self) -> None:
        self._stat_neg, self._stat_pos = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: Any, labels: Any) -> None:  # type: ignore[override]
        preds, labels = _arrays(preds, labels)
        if preds.ndim != 2 or preds.shape[1] < 2 or not ((preds >= 0) & (preds <= 1)).all():
            expected = "probabilities in [0, 1] of the shape [samples, 2]"
            raise invalid(ValueError, f"expected {expected}, but got {preds!r}")
        bins = (preds[:, 1] * self._num_thresholds).astype(np.int64)
        np.add.at(self._stat_pos, bins[labels != 0], 1)
        np.add.at(self._stat_neg, bins[labels == 0], 1)

    def accumulate(self) -> float:
        positives, negatives = self._stat_pos, self._stat_neg
        beaten = np.cumsum(negatives) - negatives / 2
        return float(positives @ beaten / max(positives.sum() * negatives.sum(), 1))

    def name(self) -> str:
        return self._name
