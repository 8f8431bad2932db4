"""Normalisation by batch, layer, group, instance and neighbouring channels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sampan.framework.mode import is_saving
from sampan.nn.functional.arguments import (
    channels_back,
    channels_first,
    expect_axes,
    is_channels_last,
    per_channel,
)
from sampan.runtime import dtypes, mutation, ops, symbolic
from sampan.runtime.composites import are_alike, fused, fusible
from sampan.runtime.context import context, static_program
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.locks import turn_at_state
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.ops import normalization, pooling
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled


def _precise(x: Tensor) -> Tensor:
    """Statistics need at least float32."""
    return x if x.dtype is dtypes.float64 else ops.cast(x, dtypes.float32)


def _parameter(given: Tensor | None, default: int, shape: Shape, x: Tensor) -> Tensor:
    if given is None:
        return ops.full(shape, default, x.dtype)
    # Paddle keeps the parameters of a layer norm flat, whatever axes they cover.
    flat = given.ndim != len(shape) and not symbolic.differ(math.prod(given.dims), math.prod(shape))
    return ops.cast(ops.reshape(given, shape) if flat else given, x.dtype)


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Standardise each channel by the running statistics, or by the batch's and update them."""
    state = running_mean, running_var, weight, bias
    training = training and not is_saving()
    by_batch = training if use_global_stats is None else not use_global_stats
    moments = normalization.moments if by_batch else None
    return batch_norm_by(moments, x, *state, momentum, epsilon, data_format)


def batch_norm_by(
    moments: Callable[[Tensor], Any] | None,
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    epsilon: float,
    data_format: str,
) -> Tensor:
    """Standardise by the mean and variance that `moments` finds, or else by the running ones."""
    expect_axes(x, 2, 3, 4, 5)
    last = is_channels_last(data_format)
    source = _precise(channels_first(x, last))
    channels, running = source.dims[1:2], (running_mean, running_var)
    if moments and (program := static_program()):
        given = x, *running, weight, bias
        return program.train_or_test(
            lambda on: batch_norm_by(
                moments if on else None, *given, momentum, epsilon, data_format
            ),
            running,
        )
    is_whole = moments is normalization.moments and context.recorder is None
    if moments and not is_whole:
        mean, variance = moments(source)
    elif not moments:
        held = [r if r.stop_gradient else mutation.detach(r) for r in running]
        if context.grad_enabled:
            # A call in training mode may update them before the gradient reads them.
            held = list(map(ops.copy, held))
        mean, variance = (ops.cast(r, source.dtype) for r in held)
    scale, shift = _parameter(weight, 1, channels, source), _parameter(bias, 0, channels, source)
    if is_whole:
        y, mean, variance = _standardized(source, scale, shift, epsilon=float(epsilon))
    else:
        y = normalization.batch_norm(source, scale, shift, mean, variance, float(epsilon))
    if moments and not is_saving():
        with turn_at_state():
            _follow(running, mean, variance, momentum)
    return channels_back(ops.cast(y, x.dtype), last)


def _standardized_gradient(
    grads: Any, outputs: Any, inputs: Any, needed: Any, epsilon: float
) -> list[Any]:
    x, statistics = inputs[0], outputs[1:]
    found: Any = [None] * 5
    if grads[0] is not None:
        wanted = [*needed, needed[0], needed[0]]
        rule: Any = normalization.BATCH_NORM.gradient
        found = rule(grads[:1], outputs[:1], [*inputs, *statistics], wanted, epsilon=epsilon)
    if not needed[0]:
        return found[:3]
    # Only a second derivative sends gradients to the statistics themselves.
    pairs = zip(found[3:], grads[1:], strict=True)
    totals = [a if b is None else b if a is None else a + b for a, b in pairs]
    axes = (0, *range(2, x.ndim))
    rule = normalization.MOMENTS.gradient
    (through,) = rule(totals, statistics, [x], [True], axes=axes)
    return [through if found[0] is None else found[0] + through, *found[1:3]]


@fused("batch_norm", _standardized_gradient, effort=60, multiple=True)
def _standardized(x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> list[Tensor]:
    """Return the batch norm by the batch's own mean and variance, and those."""
    mean, variance = normalization.moments(x)
    return [normalization.batch_norm(x, scale, shift, mean, variance, epsilon), mean, variance]


@no_grad()
def _follow(running: Sequence[Tensor], mean: Tensor, variance: Tensor, momentum: Any) -> None:
    """Move the running statistics towards those of a batch."""
    is_plain = are_alike(*running, mean) and type(momentum) is float
    if is_plain and running[0].dims == running[1].dims == mean.dims:
        for old, new in zip(running, _blended(running[0], running[1], mean, variance, momentum)):
            mutation.write(old, new, donate=True)
    else:
        for old, new in zip(running, (mean, variance), strict=True):
            mutation.assign(old, old * momentum + new * (1 - momentum))


@fusible(20)
def _blended(a: Tensor, b: Tensor, new_a: Tensor, new_b: Tensor, momentum: float) -> list[Tensor]:
    return [old * momentum + new * (1 - momentum) for old, new in ((a, new_a), (b, new_b))]


def _first_axis(x: Tensor, shape: Shape) -> int:
    axis = x.ndim - len(shape)
    if not shape or axis < 0 or any(map(symbolic.differ, shape, x.dims[axis:])):
        shapes = f"{show_shape(shape)} must be the end of the input's shape {show_shape(x.dims)}"
        raise invalid(ValueError, f"normalized_shape {shapes}")
    return axis


@spelled(eps="epsilon")
@fusible(30)
def layer_norm(
    x: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Standardise over the last axes, which have `normalized_shape`, then scale and shift."""
    shape = ops.as_ints(normalized_shape)
    axis, source = _first_axis(x, shape), _precise(x)
    scale, shift = _parameter(weight, 1, shape, source), _parameter(bias, 0, shape, source)
    return ops.cast(normalization.layer_norm(source, scale, shift, axis, float(epsilon)), x.dtype)


@fusible(30, keeps=1)
def rms_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Divide by the root mean square over the last axes, then scale."""
    axis, x = _first_axis(input, ops.as_ints(normalized_shape)), _precise(input)
    y = x / ops.sqrt(ops.reduce_mean(x * x, range(axis, x.ndim), keepdim=True) + eps)
    return ops.cast(
        y if weight is None else y * _parameter(weight, 1, x.dims[axis:], x), input.dtype
    )


@fusible(125, keeps=1)
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each group of channels of each sample, then scale and shift each channel."""
    expect_axes(x, 2, 3, 4, 5)
    last = is_channels_last(data_format)
    source = _precise(channels_first(x, last))
    batch, channels, *size = source.dims
    if (num_groups < 1) is True or symbolic.differ(channels % num_groups, 0):
        raise invalid(ValueError, f"{channels} channels cannot form {num_groups} equal groups")
    # To batch norm, the groups of all samples are the channels of a single one.
    count = batch * num_groups
    groups = ops.reshape(source, (1, count, channels // num_groups * math.prod(size)))
    ones, zeros = (ops.full((count,), value, source.dtype) for value in (1, 0))
    mean, variance = normalization.moments(groups)
    y = normalization.batch_norm(groups, ones, zeros, mean, variance, float(epsilon))
    y = ops.reshape(y, source.dims)
    y = y if weight is None else y * per_channel(weight, y)
    y = y if bias is None else y + per_channel(bias, y)
    return channels_back(ops.cast(y, x.dtype), last)


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Standardise each channel of each sample.

    As in Paddle, the statistics are always the input's: the running ones, `use_input_stats` and
    `momentum` are obsolete.
    """
    expect_axes(x, 2, 3, 4, 5)
    channels = x.dims[-1 if is_channels_last(data_format) else 1]
    return group_norm(x, channels, eps, weight, bias, data_format)


def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Divide by `(k + alpha * m) ** beta`, where m is the mean square of `size` nearby channels."""
    expect_axes(x, 3, 4, 5)
    last = is_channels_last(data_format)
    x = channels_first(x, last)
    squares = ops.reshape(x * x, (x.dims[0], 1, x.dims[1], math.prod(x.dims[2:])))
    window = {"kernel": (size, 1), "strides": (1, 1), "ceil_mode": False, "exclusive": False}
    means = pooling.avg_pool(squares, pads=((size // 2, (size - 1) // 2), (0, 0)), **window)
    return channels_back(x / ops.power(ops.reshape(means, x.dims) * alpha + k, beta), last)
