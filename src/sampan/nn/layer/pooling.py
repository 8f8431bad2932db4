"""Pooling over windows of a fixed size."""

from typing import Any

from sampan.nn import functional as F
from sampan.nn.layer.arguments import Padding, Sizes
from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor


class AvgPool1D(Layer):
    """The mean of each window over one axis."""

    _repr_template = "kernel_size={kernel_size}, stride={stride}, padding={padding}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.exclusive, self.ceil_mode, self.name = exclusive, ceil_mode, name

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool1d(
            x, self.kernel_size, self.stride, self.padding, self.exclusive, self.ceil_mode
        )


class MaxPool1D(Layer):
    """The maximum of each window over one axis; with `return_mask`, also where it was."""

    _repr_template = "kernel_size={kernel_size}, stride={stride}, padding={padding}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.return_mask, self.ceil_mode, self.name = return_mask, ceil_mode, name

    def forward(self, input: Tensor) -> Any:
        return F.max_pool1d(
            input, self.kernel_size, self.stride, self.padding, self.return_mask, self.ceil_mode
        )


class LPPool1D(Layer):
    """The p-norm of each window over one axis."""

    _repr_template = (
        "norm_type={norm_type}, kernel_size={kernel_size}, stride={stride}, padding={padding}"
    )

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__()
        norm_type = float(norm_type)
        self.norm_type, self.kernel_size, self.stride = norm_type, kernel_size, stride
        self.padding, self.ceil_mode, self.data_format = padding, ceil_mode, data_format
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.lp_pool1d(
            x,
            self.norm_type,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.data_format,
        )


class MaxUnPool1D(Layer):
    """Puts the maxima of `MaxPool1D` back where they were, among zeros."""

    _repr_template = "output_size={output_size}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCL",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.output_size, self.name = data_format, output_size, name

    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return F.max_unpool1d(
            x, indices, self.ksize, self.stride, self.padding, self.data_format, size
        )


class AvgPool2D(Layer):
    """The mean of each window over two axes."""

    _repr_template = "kernel_size={ksize}, stride={stride}, padding={padding}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.exclusive, self.divisor = ceil_mode, exclusive, divisor_override
        self.data_format, self.name = data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.exclusive,
            self.divisor,
            self.data_format,
        )


class MaxPool2D(Layer):
    """The maximum of each window over two axes; with `return_mask`, also where it was."""

    _repr_template = "kernel_size={ksize}, stride={stride}, padding={padding}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.return_mask, self.ceil_mode, self.data_format = return_mask, ceil_mode, data_format
        self.name = name

    def forward(self, x: Tensor) -> Any:
        return F.max_pool2d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.return_mask,
            self.ceil_mode,
            self.data_format,
        )


class LPPool2D(Layer):
    """The p-norm of each window over two axes."""

    _repr_template = (
        "norm_type={norm_type}, kernel_size={ksize}, stride={stride}, padding={padding}"
    )

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        norm_type = float(norm_type)
        stride = kernel_size if stride is None else stride
        self.norm_type, self.ksize, self.stride = norm_type, kernel_size, stride
        self.padding, self.ceil_mode, self.data_format = padding, ceil_mode, data_format
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.lp_pool2d(
            x,
            self.norm_type,
            self.ksize,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.data_format,
        )


class MaxUnPool2D(Layer):
    """Puts the maxima of `MaxPool2D` back where they were, among zeros."""

    _repr_template = "output_size={output_size}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCHW",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.output_size, self.name = data_format, output_size, name

    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return F.max_unpool2d(
            x, indices, self.ksize, self.stride, self.padding, self.data_format, size
        )


class AvgPool3D(Layer):
    """The mean of each window over three axes."""

    _repr_template = "kernel_size={ksize}, stride={stride}, padding={padding}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.exclusive, self.divisor = ceil_mode, exclusive, divisor_override
        self.data_format, self.name = data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool3d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.exclusive,
            self.divisor,
            self.data_format,
        )


class MaxPool3D(Layer):
    """The maximum of each window over three axes; with `return_mask`, also where it was."""

    _repr_template = "kernel_size={ksize}, stride={stride}, padding={padding}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.return_mask, self.ceil_mode, self.data_format = return_mask, ceil_mode, data_format
        self.name = name

    def forward(self, x: Tensor) -> Any:
        return F.max_pool3d(
            x,
            self.ksize,
            self.stride,
            self.padding,
            self.return_mask,
            self.ceil_mode,
            self.data_format,
        )


class MaxUnPool3D(Layer):
    """Puts the maxima of `MaxPool3D` back where they were, among zeros."""

    _repr_template = "output_size={output_size}"

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCDHW",
        output_size: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.data_format, self.output_size, self.name = data_format, output_size, name

    def forward(self, x: Tensor, indices: Tensor, output_size: Any = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return F.max_unpool3d(
            x, indices, self.ksize, self.stride, self.padding, self.data_format, size
        )
