"""Dropout of elements and of whole channels."""

from typing import Any

from sampan.framework.mode import is_saving
from sampan.nn.functional.arguments import expect_axes, expect_probability, is_channels_last
from sampan.runtime import dtypes, generator, mutation, ops, symbolic
from sampan.runtime.composites import are_alike, fused
from sampan.runtime.context import static_program
from sampan.runtime.dispatch import apply
from sampan.runtime.locks import shared_state
from sampan.runtime.op import Shape
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of
from sampan.tensor.spellings import api

# The value at which selu saturates, negated.
_SATURATION = 1.0507009873554805 * 1.6732632423543772


def _mask_shape(shape: Shape, axes: Any) -> Shape:
    if axes is None or len(axes) == len(shape):
        return shape
    return tuple(size if position in axes else 1 for position, size in enumerate(shape))


def _kept(x: Tensor, p: float, axis: Any) -> Tensor:
    """Draw ones and zeros, which vary along `axis` alone."""
    shape = _mask_shape(x.dims, ops.normalize_axes(axis, x.ndim))
    return ops.cast(generator.draw("counted", shape, dtypes.float32) >= p, x.dtype)


def _masked(x: Tensor, state: Tensor, p: float, axes: Any, scale: float) -> list[Tensor]:
    attrs = {"distribution": "counted", "shape": _mask_shape(x.dims, axes), "dtype": dtypes.float32}
    draws, after = apply(generator.RANDOM, state, **attrs)
    return [x * (ops.cast(draws >= p, x.dtype) * scale), after]


def _thinned_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any, **attrs: Any) -> Any:
    # A draw adds 1 to the second of the state's two numbers.
    before = outputs[1] - ops.iota(2)
    return [_masked(grads[0], before, **attrs)[0], None]


@fused("dropout", _thinned_gradient, saves="", effort=50, multiple=True)
def _thinned(x: Tensor, state: Tensor, **attrs: Any) -> list[Tensor]:
    """Return the result and the generator's next state, from which the gradient draws again."""
    return _masked(x, state, **attrs)


@api
def dropout(
    x: Tensor,
    p: Any = 0.5,
    axis: Any = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Set elements to 0 with probability `p`, drawing anew only along `axis` if that is given.

    The mean is kept by scaling up in training, or with "downscale_in_infer" down outside it.
    """
    one_of(mode, ("upscale_in_train", "downscale_in_infer"), "mode")
    if type(p) is not float or not 0 < p < 1:
        p = ops.as_number(p)
        expect_probability(p)
        if symbolic.same(p, 0):
            return x
    training = training and not is_saving()
    if training and (program := static_program()):
        y = program.train_or_test(lambda on: dropout(x, p, axis, on, mode=mode), [generator.STATE])
        if inplace:
            mutation.write(x, y)
        return x if inplace else y
    upscale = mode == "upscale_in_train"
    if not training and upscale and axis is not None:
        return x
    if not training:
        y = ops.copy(x) if upscale else x * (1 - p)
    elif are_alike(x) and x.dtype.is_inexact and type(p) is float and p < 1:
        axes = None if axis is None else ops.normalize_axes(axis, x.ndim)
        with shared_state:
            scale = 1 / (1 - p) if upscale else 1.0
            y, state = _thinned(x, generator.STATE, p=p, axes=axes, scale=scale)
            mutation.write(generator.STATE, state)
    elif upscale:
        y = x * (_kept(x, p, axis) * (1 / symbolic.select(p < 1, 1.0 - p, 1.0)))
    else:
        y = x * _kept(x, p, axis)
    if inplace:
        mutation.write(x, y)
    return x if inplace else y


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels of [batch, channel, length] or [channel, length]."""
    expect_axes(input, 2, 3)
    return dropout(input, p, range(input.ndim - 1), training, inplace)


def _drop_channels(rank: int, x: Tensor, p: float, training: bool, data_format: str) -> Tensor:
    expect_axes(x, rank + 2)
    return dropout(x, p, (0, -1 if is_channels_last(data_format, rank) else 1), training)


def dropout2d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Drop whole channels of images."""
    return _drop_channels(2, x, p, training, data_format)


def dropout3d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Drop whole channels of volumes."""
    return _drop_channels(3, x, p, training, data_format)


def _alpha_dropout(x: Tensor, p: float, training: bool, axis: Any) -> Tensor:
    expect_probability(p)
    if not training or is_saving():
        return x
    if program := static_program():
        return program.train_or_test(lambda on: _alpha_dropout(x, p, on, axis), [generator.STATE])
    if p == 1:
        return x * 0
    scale, kept = ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5, _kept(x, p, axis)
    return (x * kept + (kept - 1 + p) * _SATURATION) * scale  # type: ignore[no-any-return]


def alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """Dropout for selu networks, which keeps a mean of 0 and a variance of 1."""
    return _alpha_dropout(x, p, training, None)


def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _alpha_dropout(x, p, training, (0, 1))
