"""Functions of whole sequences: alignment losses, masks and beam search's paths."""

from typing import Any

from sampan.nn.functional.arguments import expect_axes, expect_same_shape
from sampan.nn.functional.input import checked_ids, with_gradient_scaled
from sampan.nn.functional.loss import reduced
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.ops import activation, sequences
from sampan.runtime.tensor import Tensor


def sequence_mask(
    x: Tensor, maxlen: Any = None, dtype: Any = "int64", name: str | None = None
) -> Tensor:
    """Add a last axis of `maxlen` (by default the largest of `x`) that is 1 below each length."""
    length = -1 if maxlen is None else ops.as_int(maxlen)
    if (length < 0) is True:
        length = ops.item(ops.cast(ops.reduce_max(x), dtypes.int64))
    return ops.cast(ops.iota(length) < ops.expand_dims(x, -1), dtypes.as_dtype(dtype))


def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """Turn the steps of a beam search, as [time, batch, beam], into its whole sequences."""
    expect_axes(ids, 3)
    expect_same_shape(ids, parents, "ids and parents")
    return sequences.backtrack(ids, parents)


def _lengths(lengths: Any) -> Tensor:
    return ops.reshape(ops.as_tensor(lengths, dtypes.int64), (-1,))


def _labels(labels: Tensor, lengths: Tensor, blank: int, batch: int, classes: int) -> Tensor:
    """Return the labels, with blanks in place of whatever pads them."""
    expect_axes(labels, 2, what="labels")
    if symbolic.differ(labels.dims[0], batch) or symbolic.differ(lengths.dims[0], batch):
        given = f"labels of shape {show_shape(labels.dims)} with {show_shape(lengths.dims)} lengths"
        raise invalid(ValueError, f"a batch of {show_shape([batch])} does not fit {given}")
    if (blank < 0) is True or (blank >= classes) is True:
        raise invalid(ValueError, f"blank must be from 0 to {classes - 1}, but got {blank}")
    used = sequence_mask(lengths, labels.dims[1], "bool")
    return checked_ids(ops.where(used, labels, blank), classes, "labels")


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Return the CTC loss of [time, batch, class] logits, to which a softmax is applied.

    The mean divides each loss by the length of its label, and `norm_by_times` divides each
    gradient by the length of its input. As in Paddle, a label that cannot be aligned costs 0,
    whatever `zero_infinity` is.
    """
    expect_axes(log_probs, 3)
    steps, batch, classes = log_probs.dims
    input_lengths, label_lengths = _lengths(input_lengths), _lengths(label_lengths)
    labels = _labels(labels, label_lengths, blank, batch, classes)
    spaced = ops.pad(ops.expand_dims(labels, 2), [(0, 0), (0, 0), (1, 0)], blank)
    states = ops.pad(ops.reshape(spaced, (batch, 2 * labels.dims[1])), [(0, 0), (0, 1)], blank)
    places = ops.broadcast_to(states, (steps, *states.dims))
    emissions = ops.take_along_axis(activation.log_softmax(log_probs, 2), places, 2)
    loss = sequences.ctc(ops.move_axis(emissions, 0, 1), states, input_lengths, label_lengths)
    if norm_by_times:
        loss = with_gradient_scaled(loss, 1 / ops.cast(input_lengths, loss.dtype))
    if reduction == "mean":
        loss = loss / ops.cast(label_lengths, loss.dtype)
    return reduced(loss, reduction)


def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the transducer loss of log probabilities of [batch, time, labels + 1, class].

    FastEmit multiplies the gradient of emitting a label by `1 + fastemit_lambda`.
    """
    expect_axes(input, 4)
    batch, steps, width, classes = input.dims
    input_lengths, label_lengths = _lengths(input_lengths), _lengths(label_lengths)
    following = ops.pad(_labels(label, label_lengths, blank, batch, classes), [(0, 0), (0, 1)])
    places = ops.broadcast_to(ops.expand_dims(following, 1, 3), (batch, steps, width, 1))
    emitted = ops.drop_dims(ops.take_along_axis(input, places, 3), 3)
    emitted = with_gradient_scaled(ops.maximum(emitted, -1e30), 1 + fastemit_lambda)
    loss = sequences.transducer(input[..., blank], emitted, input_lengths, label_lengths)
    return reduced(loss, reduction)
