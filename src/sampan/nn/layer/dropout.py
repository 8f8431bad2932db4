"""Layers that drop values at random while training."""

from sampan.nn import functional as F
from sampan.nn.layer.arguments import Sizes
from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor


class Dropout(Layer):
    """Zeroes each element, or each slice along `axis`, with probability `p`."""

    _repr_template = "p={p}, axis={axis}, mode={mode}, inplace={inplace}"

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Sizes | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis = p, inplace, axis
        self.mode, self.name = mode, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)


class Dropout2D(Layer):
    """Zeroes each channel of an image with probability `p`."""

    _repr_template = "p={p}, data_format={data_format}"

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.p, self.data_format, self.name = p, data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)


class Dropout3D(Layer):
    """Zeroes each channel of a volume with probability `p`."""

    _repr_template = "p={p}, data_format={data_format}"

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__()
        self.p, self.data_format, self.name = p, data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


class AlphaDropout(Layer):
    """Dropout that keeps the mean and variance of SELU activations."""

    _repr_template = "p={p}"

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p, self.name = p, name

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(Layer):
    """`AlphaDropout` of whole channels."""

    _repr_template = "p={p}"

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p, self.name = p, name

    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training)
