"""Pooling to a given output size."""

from typing import Any

from sampan.nn import functional as F
from sampan.nn.layer.arguments import Sizes
from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled


class AdaptiveAvgPool1D(Layer):
    """The means of `output_size` windows over one axis."""

    _repr_template = "output_size={output_size}"

    def __init__(self, output_size: Any, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self.name = output_size, name

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveMaxPool1D(Layer):
    """The maxima of `output_size` windows over one axis."""

    _repr_template = "output_size={output_size}, return_mask={return_mask}"

    @spelled(return_indices="return_mask")
    def __init__(
        self, output_size: Any, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__()
        self.output_size, self.return_mask, self.name = output_size, return_mask, name

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_mask)


class AdaptiveAvgPool2D(Layer):
    """The means of `output_size` windows over two axes."""

    _repr_template = "output_size={_output_size}"

    def __init__(
        self, output_size: Any, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__()
        self._output_size, self._data_format, self._name = output_size, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, self._output_size, self._data_format)

    @property
    def output_size(self) -> Any:
        """The size of the result."""
        return self._output_size


class AdaptiveMaxPool2D(Layer):
    """The maxima of `output_size` windows over two axes."""

    _repr_template = "output_size={_output_size}, return_mask={_return_mask}"

    @spelled(return_indices="return_mask")
    def __init__(
        self, output_size: Any, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__()
        self._output_size, self._return_mask, self._name = output_size, return_mask, name

    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool2d(x, self._output_size, self._return_mask)


class FractionalMaxPool2D(Layer):
    """The maxima of windows at pseudo-random places over two axes."""

    _repr_template = "output_size={_output_size}, return_mask={_return_mask}"

    def __init__(
        self,
        output_size: Any,
        kernel_size: Sizes | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size, self._kernel_size, self._random_u = output_size, kernel_size, random_u
        self._return_mask, self._name = return_mask, name

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool2d(
            x, self._output_size, self._kernel_size, self._random_u, self._return_mask
        )


class AdaptiveAvgPool3D(Layer):
    """The means of `output_size` windows over three axes."""

    _repr_template = "output_size={_output_size}"

    def __init__(
        self, output_size: Any, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__()
        self._output_size, self._data_format, self._name = output_size, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(x, self._output_size, self._data_format)

    @property
    def output_size(self) -> Any:
        """The size of the result."""
        return self._output_size


class AdaptiveMaxPool3D(Layer):
    """The maxima of `output_size` windows over three axes."""

    _repr_template = "output_size={_output_size}, return_mask={_return_mask}"

    @spelled(return_indices="return_mask")
    def __init__(
        self, output_size: Any, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__()
        self._output_size, self._return_mask, self._name = output_size, return_mask, name

    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool3d(x, self._output_size, self._return_mask)


class FractionalMaxPool3D(Layer):
    """The maxima of windows at pseudo-random places over three axes."""

    _repr_template = "output_size={_output_size}, return_mask={_return_mask}"

    def __init__(
        self,
        output_size: Any,
        kernel_size: Sizes | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size, self._kernel_size, self._random_u = output_size, kernel_size, random_u
        self._return_mask, self._name = return_mask, name

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool3d(
            x, self._output_size, self._kernel_size, self._random_u, self._return_mask
        )
