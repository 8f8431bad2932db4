"""Deformable convolution (Dai et al., 2017; with a mask, Zhu et al., 2019)."""

import math
from typing import Any

from sampan import nn
from sampan.nn.functional.arguments import expect_axes, per_axis
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor


def _taps(position: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """Return the pixels on either side of a position, with weights that are 0 outside the image."""
    before = ops.floor(position.detach())
    pixel, past = ops.cast(before, dtypes.int64), position - before
    inside = (position > -1) & (position < size)
    return [
        (ops.clip(at, 0, size - 1), ops.where(inside & (at >= 0) & (at < size), weight, 0))
        for at, weight in ((pixel, 1 - past), (pixel + 1, past))
    ]


def _expect_shape(x: Tensor, shape: tuple[int, ...], what: str) -> None:
    if x.ndim != len(shape) or any(map(symbolic.differ, x.dims, shape)):
        raise invalid(
            ValueError,
            f"{what} must have the shape {show_shape(shape)}, but has {show_shape(x.dims)}",
        )


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Convolve, moving each tap by its (y, x) in `offset` and scaling it by `mask`."""
    expect_axes(x, 4)
    expect_axes(weight, 4, what="a weight")
    (batch, channels, height, width), (filters, _, *kernel) = x.dims, weight.dims
    if channels % deformable_groups or filters % groups:
        raise invalid(
            ValueError, f"{channels} channels and {filters} filters do not divide into the groups"
        )
    _expect_shape(x, (batch, weight.dims[1] * groups, height, width), "the input")
    strides, dilations = per_axis(stride, 2, "stride"), per_axis(dilation, 2, "dilation")
    grids = []
    for size, taps, step, pad, gap in zip(
        x.dims[2:], kernel, strides, per_axis(padding, 2, "padding", 0), dilations
    ):
        count = (size + 2 * pad - gap * (taps - 1) - 1) // step + 1
        grids.append(ops.iota(taps)[:, None] * gap + ops.iota(count) * step - pad)
    sizes, taps = [grid.dims[1] for grid in grids], math.prod(kernel)
    _expect_shape(offset, (batch, deformable_groups * taps * 2, *sizes), "offset")
    lead = (batch, deformable_groups, *kernel)
    offset = ops.reshape(offset, (*lead, 2, *sizes))
    rows = _taps(offset[..., 0, :, :] + grids[0][:, None, :, None], height)
    columns = _taps(offset[..., 1, :, :] + grids[1][:, None, :], width)
    if mask is not None:
        _expect_shape(mask, (batch, deformable_groups * taps, *sizes), "mask")
        rows = [(at, share * ops.reshape(mask, share.dims)) for at, share in rows]
    # One row of channels for each pixel of each group, so that a tap is a single lookup.
    planes, depth = batch * deformable_groups, channels // deformable_groups
    pixels = ops.matrix_transpose(ops.reshape(x, (planes, depth, height * width)))
    pixels = ops.reshape(pixels, (planes * height * width, depth))
    first = ops.reshape(ops.iota(planes) * height, (batch, deformable_groups, 1, 1, 1, 1))
    corners = [
        ops.gather(pixels, [(first + row) * width + column]) * (down * across)[..., None]
        for row, down in rows
        for column, across in columns
    ]
    patches = ops.move_axis(sum(corners[1:], corners[0]), -1, 2)
    patches = ops.reshape(patches, (batch, groups, weight.dims[1] * taps, math.prod(sizes)))
    result = ops.reshape(
        ops.reshape(weight, (groups, filters // groups, -1)) @ patches, (batch, filters, *sizes)
    )
    return result if bias is None else result + bias[:, None, None]


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with a weight and a bias of its own."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if in_channels % groups:
            raise invalid(ValueError, f"{in_channels} channels do not divide into {groups} groups")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._kernel_size = list(per_axis(kernel_size, 2, "kernel_size"))
        self._stride, self._padding, self._dilation = stride, padding, dilation
        self._deformable_groups, self._groups = deformable_groups, groups
        initializer = nn.initializer.Normal(
            0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size)))
        )
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        return deform_conv2d(
            x,
            offset,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            self._dilation,
            self._deformable_groups,
            self._groups,
            mask,
        )
