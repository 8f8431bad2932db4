"""Layers that resize images or rearrange their pixels."""

from typing import Any

from sampan.nn import functional as F
from sampan.nn.layer.arguments import Sizes
from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import spelled


class _Resize(Layer):
    def extra_repr(self) -> str:
        if self.scale_factor is None:
            return f"size={self.size}, {super().extra_repr()}"
        return f"scale_factor={self.scale_factor}, {super().extra_repr()}"


class Upsample(_Resize):
    """Resizes the spatial axes, as `functional.interpolate` does."""

    _repr_template = (
        "mode={mode}, align_corners={align_corners}, align_mode={align_mode}, "
        "data_format={data_format}"
    )

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners = align_corners
        self.align_mode = align_mode
        self.data_format = data_format
        self.recompute_scale_factor, self.name = recompute_scale_factor, name

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(
            x,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.align_mode,
            self.data_format,
            self.recompute_scale_factor,
        )


class UpsamplingNearest2D(_Resize):
    """Resizes images by repeating pixels."""

    _repr_template = "data_format={data_format}"

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.data_format = size, scale_factor, data_format
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, self.size, self.scale_factor, data_format=self.data_format)


class UpsamplingBilinear2D(_Resize):
    """Resizes images bilinearly, with their corners aligned."""

    _repr_template = "data_format={data_format}"

    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.data_format = size, scale_factor, data_format
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(
            x, self.size, self.scale_factor, "bilinear", True, data_format=self.data_format
        )


class PixelShuffle(Layer):
    """Moves channels into blocks of pixels."""

    _repr_template = "upscale_factor={_upscale_factor}"

    def __init__(
        self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__()
        self._upscale_factor, self._data_format, self._name = upscale_factor, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self._upscale_factor, self._data_format)


class PixelUnshuffle(Layer):
    """Moves blocks of pixels into channels."""

    _repr_template = "downscale_factor={_downscale_factor}"

    def __init__(
        self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__()
        self._downscale_factor, self._data_format, self._name = downscale_factor, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_unshuffle(x, self._downscale_factor, self._data_format)


class ChannelShuffle(Layer):
    """Interleaves `groups` groups of channels."""

    _repr_template = "groups={_groups}"

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self._groups, self._data_format, self._name = groups, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(x, self._groups, self._data_format)


class Unfold(Layer):
    """Copies each window of an image into a column."""

    _repr_template = (
        "kernel_size={kernel_sizes}, dilation={dilations}, padding={paddings}, stride={strides}"
    )

    def __init__(
        self,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations, self.paddings = kernel_sizes, dilations, paddings
        self.strides, self.name = strides, name

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(Layer):
    """Adds columns into the windows of an image."""

    _repr_template = (
        "kernel_size={kernel_sizes}, dilation={dilations}, padding={paddings}, stride={strides}"
    )

    @spelled(
        output_size="output_sizes",
        kernel_size="kernel_sizes",
        dilation="dilations",
        padding="paddings",
        stride="strides",
    )
    def __init__(
        self,
        output_sizes: Sizes,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.output_sizes = output_sizes
        self.kernel_sizes = kernel_sizes
        self.dilations = dilations
        self.paddings, self.strides, self.name = paddings, strides, name

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(
            input, self.output_sizes, self.kernel_sizes, self.strides, self.paddings, self.dilations
        )
