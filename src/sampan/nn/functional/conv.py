"""Convolution and transposed convolution over one, two or three axes."""

from typing import Any

from sampan.nn.functional.arguments import (
    channels_back,
    channels_first,
    expect_axes,
    is_channels_last,
    is_same_padding,
    per_axis,
    per_channel,
    read_padding,
)
from sampan.runtime import ops, symbolic
from sampan.runtime.composites import are_alike, fused
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.ops import convolution
from sampan.runtime.ops.conversion import promoted_pair
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api


def _convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    output: tuple[Any, Any] | None = None,
) -> Tensor:
    """With `output`, which is (output_padding, output_size), the convolution is transposed."""
    last = is_channels_last(data_format, rank)
    x, weight = promoted_pair(x, weight)
    expect_axes(x, rank + 2)
    expect_axes(weight, rank + 2, what="a weight")
    if not x.dtype.is_inexact:
        raise invalid(TypeError, f"expected a floating-point input, but got {x.dtype.label}")
    if groups < 1:
        raise invalid(ValueError, f"groups must be at least 1, but got {groups}")
    x, kernel, strides = channels_first(x, last), weight.dims[2:], per_axis(stride, rank, "stride")
    attrs: dict[str, Any] = {
        "strides": strides,
        "pads": read_padding(padding, x.dims[2:], kernel, strides, last),
        # Paddle drops the dilation under "SAME", and models were trained that way.
        "dilations": per_axis(1 if is_same_padding(padding) else dilation, rank, "dilation"),
        "groups": int(groups),
    }
    if output is None and bias is not None and are_alike(x, bias) and bias.dims == weight.dims[:1]:
        return channels_back(_with_bias(x, weight, bias, **attrs), last)
    if output is None:
        y = convolution.conv(x, weight, **attrs)
    else:
        size = _transposed_size(x.dims[2:], kernel, attrs, *output)
        y = _spread(x, weight, size, attrs)
    return channels_back(y if bias is None else y + per_channel(bias, y), last)


def _gradient(grads: Any, outputs: Any, inputs: Any, needed: Any, **attrs: Any) -> list[Any]:
    (grad,) = grads
    for_bias = ops.reduce_sum(grad, (0, *range(2, grad.ndim))) if needed[2] else None
    rule: Any = convolution.CONV.gradient
    return [*rule(grads, outputs, inputs[:2], needed[:2], **attrs), for_bias]


@fused("conv", _gradient, effort=125)
def _with_bias(x: Tensor, weight: Tensor, bias: Tensor, **attrs: Any) -> Tensor:
    y = convolution.conv(x, weight, **attrs)
    return y + per_channel(bias, y)


def _reach(size: Shape, kernel: Shape, attrs: dict[str, Any]) -> list[int]:
    """Return the smallest size that the forward convolution turns into `size`."""
    axes = zip(size, kernel, attrs["strides"], attrs["dilations"], attrs["pads"], strict=True)
    return [(n - 1) * stride + d * (k - 1) + 1 - sum(pad) for n, k, stride, d, pad in axes]


def _transposed_size(
    size: Shape, kernel: Shape, attrs: dict[str, Any], output_padding: Any, output_size: Any
) -> Shape:
    least, rank = _reach(size, kernel, attrs), len(size)
    extra = per_axis(output_padding, rank, "output_padding", 0)
    limits = list(map(max, attrs["strides"], attrs["dilations"]))
    if output_size is None or (isinstance(output_size, (list, tuple)) and not output_size):
        wanted = tuple(n + more for n, more in zip(least, extra, strict=True))
    elif any(extra):
        raise invalid(ValueError, "output_padding and output_size cannot both be given")
    else:
        wanted, limits = per_axis(output_size, rank, "output_size"), attrs["strides"]
    for n, low, limit, pads in zip(wanted, least, limits, attrs["pads"], strict=True):
        if (n < 1) is True:
            raise invalid(ValueError, f"the output would have the size {show_shape(wanted)}")
        if not symbolic.same(sum(pads), 0):
            symbolic.require(n >= 1, ValueError("the padding takes away the whole output"))
        if ((n < low) | (n >= low + limit)) is True:
            allowed = f"at least {show_shape(least)}, and less than the stride more"
            raise invalid(ValueError, f"the output size {show_shape(wanted)} must be {allowed}")
    return wanted


def _spread(x: Tensor, weight: Tensor, size: Shape, attrs: dict[str, Any]) -> Tensor:
    # With dilation, an output padding can hold whole further windows, which are fed zeros.
    axes = zip(size, _reach(x.dims[2:], weight.dims[2:], attrs), attrs["strides"], strict=True)
    further = [(0, (n - low) // stride) for n, low, stride in axes]
    if any(not isinstance(count, symbolic.Sym) and count for _, count in further):
        x = ops.pad(x, [(0, 0), (0, 0), *further])
    return convolution.conv_transpose(x, weight, size, **attrs)


@api
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of [out, in / groups, length]."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of [out, in / groups, height, width]."""
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Convolve with a weight of [out, in / groups, depth, height, width]."""
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Transpose `conv1d`, with a weight of [in, out / groups, length]."""
    output = (output_padding, output_size)
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format, output)


@api
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    output_size: Any = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Transpose `conv2d`, with a weight of [in, out / groups, height, width]."""
    output = (output_padding, output_size)
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format, output)


@api
def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Transpose `conv3d`, with a weight of [in, out / groups, depth, height, width]."""
    output = (output_padding, output_size)
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format, output)
