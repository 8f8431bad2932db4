"""The layers over the sparse functions."""

import math
from typing import Any

from sampan import nn
from sampan.nn.functional.arguments import per_axis
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.sparse.nn import functional as F
from sampan.sparse.tensor import sparse
from sampan.tensor.checks import one_of


class ReLU(nn.Layer):
    """`relu` of the entries."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(nn.Layer):
    """`relu6` of the entries."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class LeakyReLU(nn.Layer):
    """`leaky_relu` of the entries."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__()
        self._negative_slope, self._name = negative_slope, name

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class Softmax(nn.Layer):
    """`softmax` of the entries."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__()
        self._axis, self._name = axis, name

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class MaxPool3D(nn.Layer):
    """The largest entry of each window that has one."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if return_mask:
            raise invalid(NotImplementedError, "sparse pooling gives no mask")
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.data_format, self.name = ceil_mode, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        options = self.stride, self.padding, self.ceil_mode, self.data_format
        return F.max_pool3d(x, self.ksize, *options)


class BatchNorm(nn.BatchNorm1D):
    """Normalizes each channel over the entries."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        one_of(data_format, ("NDHWC", "NHWC"), "data_format")
        attrs = weight_attr, bias_attr
        super().__init__(num_features, momentum, epsilon, *attrs, "NC", use_global_stats, name)

    def forward(self, input: Tensor) -> Tensor:
        return sparse(input)._with(super().forward(input.values()))


class SyncBatchNorm(nn.SyncBatchNorm):
    """Normalizes each channel over the entries of all ranks."""

    def forward(self, x: Tensor) -> Tensor:
        return sparse(x)._with(super().forward(x.values()))

    @classmethod
    def convert_sync_batchnorm(cls, layer: Any) -> Any:
        """Replace each sparse `BatchNorm` in a layer by this class, with the same parameters."""
        if isinstance(layer, BatchNorm):
            synced = cls(layer._num_features, layer._momentum, layer._epsilon)
            for name in ("weight", "bias", "_mean", "_variance"):
                setattr(synced, name, getattr(layer, name))
            synced.training = layer.training
            return synced
        for name, child in list(layer.named_children()):
            layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
        return layer


class _Conv(nn.Layer):
    def __init__(
        self, shape: list[int], options: Any, padding_mode: str, weight_attr: Any, bias_attr: Any
    ) -> None:
        super().__init__()
        one_of(padding_mode, ("zeros",), "padding_mode")
        self._options = options
        drawn = nn.initializer.Normal(0.0, (2 / math.prod(shape[:-1])) ** 0.5)
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=drawn)
        self.bias = self.create_parameter(shape[-1:], bias_attr, is_bias=True)


class Conv2D(_Conv):
    """`conv2d` with a weight of [*kernel_size, in_channels, out_channels]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NHWC",
    ) -> None:
        shape = [*per_axis(kernel_size, 2, "kernel_size"), in_channels, out_channels]
        options = stride, padding, dilation, groups, data_format
        super().__init__(shape, options, padding_mode, weight_attr, bias_attr)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight, self.bias, *self._options)


class Conv3D(_Conv):
    """`conv3d` with a weight of [*kernel_size, in_channels, out_channels]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
    ) -> None:
        shape = [*per_axis(kernel_size, 3, "kernel_size"), in_channels, out_channels]
        options = stride, padding, dilation, groups, data_format
        super().__init__(shape, options, padding_mode, weight_attr, bias_attr)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv3d(x, self.weight, self.bias, *self._options)


class SubmConv2D(_Conv):
    """`subm_conv2d` with a weight of [*kernel_size, in_channels, out_channels]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NHWC",
        backend: str | None = None,
    ) -> None:
        one_of(backend, (None, "igemm"), "backend")
        shape = [*per_axis(kernel_size, 2, "kernel_size"), in_channels, out_channels]
        options = stride, padding, dilation, groups, data_format
        super().__init__(shape, options, padding_mode, weight_attr, bias_attr)

    def forward(self, x: Tensor) -> Tensor:
        return F.subm_conv2d(x, self.weight, self.bias, *self._options)


class SubmConv3D(_Conv):
    """`subm_conv3d` with a weight of [*kernel_size, in_channels, out_channels]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NDHWC",
        backend: str | None = None,
    ) -> None:
        one_of(backend, (None, "igemm"), "backend")
        shape = [*per_axis(kernel_size, 3, "kernel_size"), in_channels, out_channels]
        options = stride, padding, dilation, groups, data_format
        super().__init__(shape, options, padding_mode, weight_attr, bias_attr)

    def forward(self, x: Tensor) -> Tensor:
        return F.subm_conv3d(x, self.weight, self.bias, *self._options)
