"""Losses that compare a prediction with a target element by element."""

import math

from sampan.nn.functional.arguments import expect_axes, expect_same_shape
from sampan.runtime import mutation, ops, symbolic
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.mutation import held_constant
from sampan.runtime.ops import activation
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import spelled

# Lets `target=` stand for the label.
labelled = spelled(target="label")


def reduced(loss: Tensor, reduction: str) -> Tensor:
    """Apply the reduction "mean", "sum" or "none"."""
    one_of(reduction, ("mean", "sum", "none"), "reduction")
    if reduction == "none":
        return loss
    return ops.reduce_mean(ops.as_float(loss)) if reduction == "mean" else ops.reduce_sum(loss)


def _weighted(loss: Tensor, weight: Tensor | None) -> Tensor:
    return loss if weight is None else loss * weight


def _refuse_any(wrong: Tensor, message: str) -> None:
    symbolic.require(symbolic.negate(ops.item(ops.reduce_any(wrong))), invalid(ValueError, message))


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """Return `(input - label) ** 2`."""
    difference = ops.subtract(input, label)
    return difference * difference


@labelled
@fusible(8)
def mse_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Return the squared error."""
    return reduced(square_error_cost(input, label), reduction)


@labelled
@fusible(8)
def l1_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Return the absolute error."""
    return reduced(ops.absolute(input - label), reduction)


@labelled
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Return Huber's loss, quadratic up to `delta`; without `is_huber`, divided by `delta`."""
    return _huber(input - label, reduction, delta, is_huber)


@fusible(20, keeps=1)
def _huber(difference: Tensor, reduction: str, delta: float, is_huber: bool) -> Tensor:
    error = ops.absolute(difference)
    if delta == 0 and not is_huber:
        return reduced(error, reduction)
    near = ops.minimum(error, delta)
    loss = near * (error - near * 0.5)
    return reduced(loss if is_huber else loss / delta, reduction)


@labelled
def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the cross entropy of probabilities, with each logarithm kept above -100."""
    expect_same_shape(input, label, "input and label")
    return _binary_entropy(input, held_constant(label), weight, reduction)


@fusible(180, keeps=0)
def _binary_entropy(input: Tensor, label: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    p = mutation.detach(input)
    _refuse_any((p < 0) | (p > 1), "the input must be probabilities, from 0 to 1")
    yes, no = (ops.maximum(ops.log(q), -100) for q in (p, 1 - p))
    loss = (label - 1) * no - label * yes + _bounded_slope(input, p, label)
    return reduced(_weighted(loss, weight), reduction)


def _bounded_slope(x: Tensor, p: Tensor, label: Tensor) -> Tensor:
    """Return zeros with the derivatives of the cross entropy, kept finite at 0 and 1.

    `p` is `x` without its history. At those ends the slope is that of a variance of 1e-12.
    """
    variance = p * (1 - p)
    inside = variance > 1e-12
    q = ops.where(inside, x, 0.5)
    exact = (label - 1) * ops.log(1 - q) - label * ops.log(q)
    return exact - mutation.detach(exact) + (x - p) * ops.where(inside, 0, (p - label) * 1e12)


def _logit_entropy(logit: Tensor, label: Tensor) -> Tensor:
    return activation.softplus(-logit) + logit * (1 - label)


@spelled(input="logit", target="label")
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Return the cross entropy of `sigmoid(logit)`; `pos_weight` weighs the positive labels.

    A label of -100 costs nothing.
    """
    expect_same_shape(logit, label, "logit and label")
    return _logit_loss(logit, held_constant(label), weight, reduction, held_constant(pos_weight))


@fusible(50, keeps=0)
def _logit_loss(
    logit: Tensor, label: Tensor, weight: Tensor | None, reduction: str, pos_weight: Tensor | None
) -> Tensor:
    loss = _logit_entropy(logit, label)
    if pos_weight is not None:
        loss = loss + activation.softplus(-logit) * label * (pos_weight - 1)
    loss = ops.where(ops.equal(label, -100), 0, loss)
    return reduced(_weighted(loss, weight), reduction)


def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """Return the focal loss: cross entropy that fades as `(1 - p) ** gamma` for easy examples."""
    if normalizer is not None:
        expect_axes(normalizer, 0, 1, what="a normalizer")
    p = ops.sigmoid(logit)
    missed = p * (1 - label) + (1 - p) * label
    balance = label * alpha + (1 - label) * (1 - alpha)
    loss = _logit_entropy(logit, label) * balance * ops.power(missed, gamma)
    return reduced(loss if normalizer is None else loss / normalizer, reduction)


def log_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None
) -> Tensor:
    """Return the cross entropy of probabilities, with `epsilon` added inside each logarithm."""
    label = held_constant(label)
    return (label - 1) * ops.log(1 - input + epsilon) - label * ops.log(input + epsilon)


@labelled
@fusible(30)
def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    log_target: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return `label * (log(label) - input)`. The reduction may also be "batchmean"."""
    label = held_constant(label)
    if log_target:
        loss = ops.exp(label) * (label - input)
    else:
        present = label > 0
        loss = ops.where(present, label * (ops.log(ops.where(present, label, 1)) - input), 0)
    if reduction == "batchmean":
        return ops.reduce_sum(loss) / math.prod(input.dims[:1])
    return reduced(loss, reduction)


def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """Return `log(1 + exp(-label * input))` for labels of 1 and -1."""
    expect_same_shape(input, label, "input and label")
    return reduced(activation.softplus(-input * ops.cast(label, input.dtype)), reduction)


def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the cross entropy of logits, averaged over the classes of each sample."""
    expect_same_shape(input, label, "input and label")
    return reduced(ops.reduce_mean(_weighted(_logit_entropy(input, label), weight), -1), reduction)


def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the negative log likelihood of counts; `full` adds Stirling's `log(label!)`."""
    if epsilon <= 0:
        raise invalid(ValueError, f"epsilon must be positive, but got {epsilon}")
    expect_same_shape(input, label, "input and label")
    rate, log_rate = (ops.exp(input), input) if log_input else (input, ops.log(input + epsilon))
    loss = rate - label * log_rate
    if full:
        n = ops.maximum(label, 1)
        loss = loss + ops.where(label > 1, n * ops.log(n) - n + ops.log(n * math.tau) * 0.5, 0)
    return reduced(loss, reduction)


def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Return the negative log likelihood under a normal distribution; `full` adds its constant."""
    if variance.ndim == input.ndim - 1:
        variance = ops.expand_dims(variance, -1)
    _refuse_any(variance < 0, "a variance cannot be negative")
    # The floor on the variance does not stop its gradient.
    fixed = mutation.detach(variance)
    variance = ops.maximum(fixed, epsilon) + (variance - fixed)
    loss = (ops.log(variance) + square_error_cost(input, label) / variance) * 0.5
    return reduced(loss + math.log(math.tau) / 2 if full else loss, reduction)
