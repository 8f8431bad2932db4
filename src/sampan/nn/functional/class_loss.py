"""Losses for choosing among classes."""

import math
from collections.abc import Sequence
from typing import Any

from sampan.nn.functional.arguments import along, expect_axes, expect_same_shape
from sampan.nn.functional.common import linear
from sampan.nn.functional.input import checked_ids, one_hot
from sampan.nn.functional.loss import labelled, reduced
from sampan.runtime import dtypes, generator, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.mutation import held_constant
from sampan.runtime.op import show_shape
from sampan.runtime.ops import activation
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor import acos


def _classes(scores: Tensor, label: Tensor, axis: int, ignore_index: int) -> tuple[Tensor, Tensor]:
    """Return the labels with a class axis of size 1, and which of them count."""
    shape = replaced(scores.dims, axis, 1)
    kept = ops.expand_dims(label, axis) if label.ndim == scores.ndim - 1 else label
    if kept.ndim != scores.ndim or any(map(symbolic.differ, kept.dims, shape)):
        shapes = f"{show_shape(label.dims)} do not fit an input of {show_shape(scores.dims)}"
        raise invalid(ValueError, f"labels of shape {shapes} with its classes on axis {axis}")
    kept = ops.with_shape(ops.cast(kept, dtypes.int64), shape)
    counted = ops.not_equal(kept, ignore_index)
    return checked_ids(ops.where(counted, kept, 0), scores.dims[axis], "labels"), counted


def _class_weights(weight: Tensor, scores: Tensor, axis: int) -> Tensor:
    if weight.ndim != 1 or symbolic.differ(weight.dims[0], scores.dims[axis]):
        shapes = f"{show_shape(weight.dims)} for an input of {show_shape(scores.dims)}"
        raise invalid(ValueError, f"expected one weight for each class, but got {shapes}")
    return ops.cast(weight, scores.dtype)


def _hard_loss(
    log_p: Tensor, label: Tensor, weight: Tensor | None, axis: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """Return each sample's weighted loss and its weight, with a class axis of size 1."""
    classes, counted = _classes(log_p, label, axis, ignore_index)
    loss = ops.where(counted, -ops.take_along_axis(log_p, classes, axis), 0)
    shares = ops.cast(counted, loss.dtype)
    if weight is None:
        return loss, shares
    shares = shares * ops.gather(_class_weights(weight, log_p, axis), [classes])
    return loss * shares, shares


def _weighted_mean(loss: Tensor, shares: Tensor) -> Tensor:
    total = ops.reduce_sum(shares)
    return ops.reduce_sum(loss) / ops.where(ops.equal(total, 0), 1, total)


def _distributions(
    log_p: Tensor, label: Tensor, axis: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """Turn class ids into one-hot labels, and give the weight 0 to those that are ignored."""
    classes, counted = _classes(log_p, label, axis, ignore_index)
    chosen = ops.equal(classes, along(ops.iota(log_p.dims[axis]), axis, log_p.ndim))
    return ops.cast(chosen, log_p.dtype), ops.cast(counted, log_p.dtype)


@labelled
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Return the cross entropy of logits (or probabilities) with class ids (or distributions).

    As in Paddle, an unweighted mean counts the ignored samples when `ignore_index` is negative.
    """
    if not input.ndim:
        raise invalid(ValueError, "the input needs an axis of classes, but it is 0-D")
    if soft_label and ignore_index > 0:
        raise invalid(ValueError, f"soft labels cannot have ignore_index={ignore_index}")
    axis = ops.normalize_axis(axis, input.ndim)
    log_p = activation.log_softmax(input, axis) if use_softmax else ops.log(input)
    if not (soft_label or label_smoothing > 0):
        return _hard_entropy(log_p, label, weight, axis, ignore_index, reduction)
    shares: Tensor | None = None
    if label_smoothing > 0:
        if label.dtype.is_integer:
            label, shares = _distributions(log_p, label, axis, ignore_index)
        label = label * (1 - label_smoothing) + label_smoothing / input.dims[axis]
        label = label if shares is None else label * shares
    expect_same_shape(input, label, "input and a soft label")
    label = ops.cast(label, log_p.dtype)
    # A class that the label rules out costs nothing, even if its probability is 0.
    loss = -ops.reduce_sum(held_constant(label) * ops.maximum(log_p, -1e20), axis, keepdim=True)
    if weight is not None:
        weights = along(_class_weights(weight, log_p, axis), axis, log_p.ndim)
        shares = ops.reduce_sum(label * weights, axis, keepdim=True)
        loss = loss * shares
    if reduction == "mean" and shares is not None and (weight is not None or ignore_index >= 0):
        return _weighted_mean(loss, shares)
    return reduced(loss, reduction)


@fusible(60, keeps=1)
def _hard_entropy(
    log_p: Tensor, label: Tensor, weight: Tensor | None, axis: int, ignored: int, reduction: str
) -> Tensor:
    loss, shares = _hard_loss(log_p, label, weight, axis, ignored)
    if reduction == "mean" and (weight is not None or ignored >= 0):
        return _weighted_mean(loss, shares)
    if reduction == "none" and label.ndim < log_p.ndim:
        loss = ops.drop_dims(loss, axis)
    return reduced(loss, reduction)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """The older `cross_entropy`: unreduced, with a class axis of size 1, and always stable."""
    if label.ndim < logits.ndim:
        label = ops.expand_dims(label, axis)
    ignored = -100 if soft_label else ignore_index
    loss = cross_entropy(logits, label, None, ignored, "none", soft_label, axis)
    return (loss, activation.softmax(logits, axis)) if return_softmax else loss


@labelled
@fusible(60)
def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the negated log probability of each label, with the classes on axis 1."""
    if input.ndim < 2:
        raise invalid(ValueError, f"expected 2 or more axes, but got {show_shape(input.dims)}")
    loss, shares = _hard_loss(input, label, held_constant(weight), 1, ignore_index)
    if reduction == "mean":
        return _weighted_mean(loss, shares)
    return reduced(ops.drop_dims(loss, 1), reduction)


def dice_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> Tensor:
    """Return the mean of one minus each sample's overlap of probabilities and labels."""
    target = ops.cast(one_hot(ops.drop_dims(label, -1), input.dims[-1]), input.dtype)
    expect_same_shape(input, target, "input and the one-hot label")
    axes = range(1, input.ndim)
    overlap, total = ops.reduce_sum(input * target, axes), ops.reduce_sum(input + target, axes)
    return ops.reduce_mean(1 - overlap * 2 / (total + epsilon))


def _expect_one_process(group: Any) -> None:
    if getattr(group, "nranks", 1) > 1:
        raise invalid(NotImplementedError, "classes cannot be split among several processes")


def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """The ArcFace loss: the label's `cos(t)` becomes `cos(margin1 t + margin2) - margin3`."""
    _expect_one_process(group)
    expect_axes(logits, 2)
    classes, _ = _classes(logits, label, 1, -100)
    angles = acos(ops.take_along_axis(logits, classes, 1))
    shifted = ops.cos(angles * margin1 + margin2) - margin3
    scores = ops.scatter(logits, ops.along_axis(classes, 1), shifted) * scale
    loss = cross_entropy(scores, classes, reduction=reduction or "none")
    return (loss, activation.softmax(scores, 1)) if return_softmax else loss


def class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: Any = None
) -> tuple[Tensor, Tensor]:
    """Choose the labelled classes, and random others up to `num_samples` in all.

    Return the labels as positions among the chosen classes, and those classes.
    """
    _expect_one_process(group)
    expect_axes(label, 1, what="labels")
    if num_samples > num_classes:
        raise invalid(ValueError, f"cannot sample {num_samples} of {num_classes} classes")
    ids, zeros = (
        checked_ids(label, num_classes, "labels"),
        ops.full((num_classes,), 0, dtypes.int64),
    )
    present = ops.scatter(zeros, [ids], ops.scalar(1, dtypes.int64))
    keys = ops.where(present, -1, generator.draw("uniform", (num_classes,), dtypes.float32))
    count = symbolic.maximum(ops.item(ops.reduce_sum(present)), num_samples)
    chosen = ops.slice_axis(ops.argsort(keys, 0), 0, None, count)
    positions = ops.gather(ops.cumsum(present, 0) - 1, [ids])
    return ops.cast(positions, label.dtype), ops.cast(chosen, label.dtype)


def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the cost of the decisions on each label's path through a binary tree.

    The tree is complete, unless `path_table` gives the nodes and `path_code` the decisions. As in
    Paddle, each step by which a path is shorter than the longest adds `log(2)`.
    """
    expect_axes(input, 2)
    if path_table is None or path_code is None:
        if num_classes < 2:
            raise invalid(ValueError, f"num_classes must be at least 2, but got {num_classes}")
        leaves = checked_ids(ops.reshape(label, (-1, 1)), num_classes, "labels") + num_classes
        ancestors = leaves // [2**level for level in range((num_classes - 1).bit_length())]
        path_table, path_code = ancestors // 2 - 1, ancestors % 2
    nodes = ops.maximum(path_table, 0)
    scores = ops.reduce_sum(ops.gather(weight, [nodes]) * ops.expand_dims(input, 1), 2)
    if bias is not None:
        scores = scores + ops.gather(ops.reshape(bias, (-1,)), [nodes])
    scores = ops.where(path_table >= 0, ops.clip(scores, -40, 40), 0)
    costs = activation.softplus(scores) - scores * ops.cast(path_code, scores.dtype)
    return ops.reduce_sum(costs, 1, keepdim=True)


def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Return each label's log probability under an adaptive softmax, and their negated mean.

    The head covers the classes below `cutoffs[0]`, and one cluster for each later cutoff.
    """
    expect_axes(label, 0, 1, what="labels")
    expect_axes(input, label.ndim + 1)
    rows = ops.reshape(input, (math.prod(input.dims[:-1]), input.dims[-1]))
    ids = checked_ids(ops.reshape(label, (rows.dims[0], 1)), cutoffs[-1], "labels")
    in_head, total = ids, ops.scalar(0, input.dtype)
    for cluster, (projection, weight) in enumerate(tail_weights):
        low, high = cutoffs[cluster], cutoffs[cluster + 1]
        inside = (ids >= low) & (ids < high)
        members = ops.nonzero(inside)[:, 0]
        log_p = activation.log_softmax(ops.gather(rows, [members]) @ projection @ weight, 1)
        picked = ops.take_along_axis(log_p, ops.gather(ids, [members]) - low, 1)
        total = total + ops.scatter(ops.full(ids.dims, 0, picked.dtype), [members], picked)
        in_head = ops.where(inside, cutoffs[0] + cluster, in_head)
    head = activation.log_softmax(linear(rows, head_weight, head_bias), 1)
    output = ops.reshape(total + ops.take_along_axis(head, in_head, 1), label.dims)
    return output, -ops.reduce_mean(output)
