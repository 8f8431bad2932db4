"""Losses that ask for a margin between scores, or between distances."""

import functools
from collections.abc import Callable

from sampan.nn.functional.arguments import expect_axes, expect_same_shape
from sampan.nn.functional.class_loss import cross_entropy
from sampan.nn.functional.distance import pairwise_distance
from sampan.nn.functional.input import checked_ids
from sampan.nn.functional.loss import reduced
from sampan.runtime import dtypes, ops
from sampan.runtime.context import call_user
from sampan.runtime.errors import invalid
from sampan.runtime.ops.activation import relu
from sampan.runtime.tensor import Tensor


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return `max(0, margin - label * (input - other))`."""
    return reduced(relu((other - input) * label + margin), reduction)


def _by_label(label: Tensor, alike: Tensor, unlike: Tensor) -> Tensor:
    return ops.where(ops.equal(label, 1), alike, ops.where(ops.equal(label, -1), unlike, 0))


def hinge_embedding_loss(
    input: Tensor,
    label: Tensor,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return `input` for a label of 1, and `max(0, margin - input)` for -1."""
    return reduced(_by_label(label, input, relu(margin - input)), reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return `1 - cosine` for a label of 1, and `max(0, cosine - margin)` for -1."""
    expect_axes(label, 1, what="labels")
    expect_axes(input1, 1, 2)
    expect_same_shape(input1, input2, "input1 and input2")
    first, second = (ops.reduce_sum(x * x, -1) + 1e-11 for x in (input1, input2))
    cosine = ops.reduce_sum(input1 * input2, -1) / ops.sqrt(first * second)
    return reduced(_by_label(label, 1 - cosine, relu(cosine - margin)), reduction)


def _triplet(
    distance: Callable[[Tensor, Tensor], Tensor],
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    swap: bool,
) -> Tensor:
    if margin < 0:
        raise invalid(ValueError, f"margin cannot be negative, but got {margin}")
    expect_same_shape(anchor, positive, "input and positive")
    expect_same_shape(anchor, negative, "input and negative")
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = ops.minimum(far, distance(positive, negative))
    return relu(near - far + margin)


def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Ask that `negative` be further from `input` than `positive` is, by `margin` in the p-norm."""
    distance = functools.partial(pairwise_distance, p=p, epsilon=epsilon)
    return reduced(_triplet(distance, input, positive, negative, margin, swap), reduction)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_loss` with any distance, which is Euclidean by default."""
    distance = functools.partial(call_user, distance_function or pairwise_distance)
    return reduced(_triplet(distance, input, positive, negative, margin, swap), reduction)


def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Ask that the label's score beat every other class by `margin`."""
    expect_axes(input, 2)
    batch, count = input.dims
    ids = checked_ids(ops.reshape(label, (batch, 1)), count, "labels")
    shortfall = ops.power(relu(input - ops.take_along_axis(input, ids, 1) + margin), p)
    shortfall = ops.where(ops.equal(ids, ops.iota(count)), 0, shortfall)
    if weight is not None:
        shortfall = shortfall * ops.gather(ops.reshape(weight, (count,)), [ids])
    return reduced(ops.reduce_mean(shortfall, 1), reduction)


def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Ask that each class listed before a row's first -1 beat every unlisted class by 1."""
    expect_axes(input, 2)
    expect_same_shape(input, label, "input and label")
    count = input.dims[1]
    listed = ops.equal(ops.cumsum(ops.cast(label < 0, dtypes.int64), 1), 0)
    ids = checked_ids(ops.where(listed, label, 0), count, "labels")
    # Both are [sample, place in the list, class].
    names = ops.equal(ops.expand_dims(ids, 2), ops.iota(count)) & ops.expand_dims(listed, 2)
    gaps = ops.expand_dims(ops.take_along_axis(input, ids, 1), 2) - ops.expand_dims(input, 1)
    counted = ops.expand_dims(listed, 2) & ~ops.reduce_any(names, 1, keepdim=True)
    return reduced(ops.reduce_sum(ops.where(counted, relu(1 - gaps), 0), (1, 2)) / count, reduction)


def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """Return Sohn's N-pair loss, with a penalty on the squared length of the embeddings."""
    column = ops.reshape(labels, (anchor.dims[0], 1))
    alike = ops.cast(ops.equal(column, ops.matrix_transpose(column)), anchor.dtype)
    target = alike / ops.reduce_sum(alike, 1, keepdim=True)
    entropy = cross_entropy(anchor @ ops.matrix_transpose(positive), target, soft_label=True)
    lengths = ops.reduce_mean(ops.reduce_sum(anchor * anchor + positive * positive, 1))
    return entropy + lengths * (l2_reg / 4)
