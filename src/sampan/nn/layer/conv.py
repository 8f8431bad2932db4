"""Convolutions and transposed convolutions."""

import math
from typing import Any

from sampan.nn import functional as F
from sampan.nn.functional.arguments import FORMATS, per_axis
from sampan.nn.initializer import Normal
from sampan.nn.layer.arguments import Padding, Sizes, check_positive
from sampan.nn.layer.layers import Layer, dtype_label
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import one_of


class _ConvNd(Layer):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        transposed: bool,
        dims: int,
        stride: Sizes = 1,
        padding: Padding = 0,
        padding_mode: str = "zeros",
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype=dtype_label(dtype))
        one_of(data_format, FORMATS[dims], "data_format")
        one_of(padding_mode, ("zeros", "reflect", "replicate", "circular"), "padding_mode")
        check_positive(groups=groups)
        if weight_attr is False:
            raise invalid(ValueError, "a convolution needs a weight, but weight_attr is False")
        if in_channels % groups or out_channels % groups:
            channels = f"in_channels={in_channels} and out_channels={out_channels}"
            raise invalid(ValueError, f"groups={groups} must divide {channels}")
        self._in_channels, self._out_channels, self._groups = in_channels, out_channels, groups
        self._kernel_size = list(per_axis(kernel_size, dims, "kernel_size"))
        self._stride = list(per_axis(stride, dims, "stride"))
        self._dilation = list(per_axis(dilation, dims, "dilation"))
        self._padding, self._padding_mode, self.output_padding = (
            padding,
            padding_mode,
            output_padding,
        )
        self._data_format = data_format
        self._channel_dim = data_format.index("C")
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self._updated_padding = [padding] * dims if isinstance(padding, int) else padding
        if padding_mode != "zeros":
            if isinstance(padding, str):
                raise invalid(TypeError, f"padding_mode={padding_mode!r} needs padding in numbers")
            sizes = per_axis(padding, dims, "padding", 0)
            self._reversed_padding_repeated_twice = [size for size in sizes[::-1] for _ in range(2)]
            self._updated_padding = [0] * dims
        if transposed:
            shape, initializer = [in_channels, out_channels // groups], None
        else:
            shape = [out_channels, in_channels // groups]
            fan_in = in_channels * math.prod(self._kernel_size)
            initializer = Normal(0.0, math.sqrt(2 / (fan_in or 1)))
        self.weight = self.create_parameter(
            shape + self._kernel_size, weight_attr, dtype, False, initializer, device
        )
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, is_bias=True)

    def _pad_edges(self, x: Tensor) -> Tensor:
        sizes = self._reversed_padding_repeated_twice
        return F.pad(x, sizes, self._padding_mode, data_format=self._data_format)

    def extra_repr(self) -> str:
        ones = [1] * len(self._kernel_size)
        settings = [
            ("kernel_size", self._kernel_size, None),
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("padding_mode", self._padding_mode, "zeros"),
            ("output_padding", self.output_padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
            ("data_format", self._data_format, None),
        ]
        shown = "".join(f", {name}={value}" for name, value, usual in settings if value != usual)
        return f"{self._in_channels}, {self._out_channels}{shown}"


class Conv1D(_ConvNd):
    """A convolution over one axis, with a weight of [out, in / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        settings = kernel_size, False, 1, stride, padding, padding_mode, 0, dilation, groups
        bias_attr = bias_attr if bias else False
        super().__init__(
            in_channels, out_channels, *settings, weight_attr, bias_attr, data_format, device, dtype
        )

    def forward(self, x: Tensor) -> Tensor:
        if self._padding_mode != "zeros":
            x = self._pad_edges(x)
        window = self._stride, self._updated_padding, self._dilation
        return F.conv1d(x, self.weight, self.bias, *window, self._groups, self._data_format)


class Conv2D(_ConvNd):
    """A convolution over two axes, with a weight of [out, in / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        settings = kernel_size, False, 2, stride, padding, padding_mode, 0, dilation, groups
        bias_attr = bias_attr if bias else False
        super().__init__(
            in_channels, out_channels, *settings, weight_attr, bias_attr, data_format, device, dtype
        )

    def forward(self, x: Tensor) -> Tensor:
        if self._padding_mode != "zeros":
            x = self._pad_edges(x)
        window = self._stride, self._updated_padding, self._dilation
        return F.conv2d(x, self.weight, self.bias, *window, self._groups, self._data_format)


class Conv3D(_ConvNd):
    """A convolution over three axes, with a weight of [out, in / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        settings = kernel_size, False, 3, stride, padding, padding_mode, 0, dilation, groups
        bias_attr = bias_attr if bias else False
        super().__init__(
            in_channels, out_channels, *settings, weight_attr, bias_attr, data_format, device, dtype
        )

    def forward(self, x: Tensor) -> Tensor:
        if self._padding_mode != "zeros":
            x = self._pad_edges(x)
        window = self._stride, self._updated_padding, self._dilation
        return F.conv3d(x, self.weight, self.bias, *window, self._groups, self._data_format)


class Conv1DTranspose(_ConvNd):
    """The transpose of `Conv1D`, with a weight of [in, out / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        settings = kernel_size, True, 1, stride, padding, "zeros", output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *settings, weight_attr, bias_attr, data_format)

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        return F.conv1d_transpose(
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            self.output_padding if output_size is None else 0,
            dilation=self._dilation,
            groups=self._groups,
            output_size=output_size,
            data_format=self._data_format,
        )


class Conv2DTranspose(_ConvNd):
    """The transpose of `Conv2D`, with a weight of [in, out / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        settings = kernel_size, True, 2, stride, padding, "zeros", output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *settings, weight_attr, bias_attr, data_format)

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        return F.conv2d_transpose(
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            self.output_padding if output_size is None else 0,
            dilation=self._dilation,
            groups=self._groups,
            output_size=output_size,
            data_format=self._data_format,
        )


class Conv3DTranspose(_ConvNd):
    """The transpose of `Conv3D`, with a weight of [in, out / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCDHW",
    ) -> None:
        settings = kernel_size, True, 3, stride, padding, "zeros", output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *settings, weight_attr, bias_attr, data_format)

    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        return F.conv3d_transpose(
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            self.output_padding if output_size is None else 0,
            dilation=self._dilation,
            groups=self._groups,
            output_size=output_size,
            data_format=self._data_format,
        )
