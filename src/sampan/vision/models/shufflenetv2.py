"""ShuffleNet V2 (Ma et al., 2018)."""

from typing import Any

from sampan import nn
from sampan.nn import functional as F
from sampan.runtime.tensor import Tensor
from sampan.tensor import concat
from sampan.vision.models.parts import ConvNormActivation
from sampan.vision.models.pretrained import variant

# The channels of the three stages and of the last convolution, by scale.
_WIDTHS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_UNITS = (4, 8, 4)
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _pointwise(channels_in: int, channels_out: int, activation: Any) -> nn.Layer:
    return ConvNormActivation(channels_in, channels_out, 1, activation_layer=activation)


def _depthwise(channels: int, stride: int) -> nn.Layer:
    return ConvNormActivation(channels, channels, 3, stride, groups=channels, activation_layer=None)


class Unit(nn.Layer):
    """Transforms half of the channels, and interleaves them with the other half."""

    def __init__(self, half: int, activation: Any) -> None:
        super().__init__()
        self._conv_pw, self._conv_dw = _pointwise(half, half, activation), _depthwise(half, 1)
        self._conv_linear = _pointwise(half, half, activation)

    def forward(self, x: Tensor) -> Tensor:
        kept, changed = x.chunk(2, 1)
        changed = self._conv_linear(self._conv_dw(self._conv_pw(changed)))
        return F.channel_shuffle(concat([kept, changed], 1), 2)


class DownsamplingUnit(nn.Layer):
    """Halves the grid in two branches, and interleaves their channels."""

    def __init__(self, channels: int, half: int, activation: Any) -> None:
        super().__init__()
        self._conv_dw_1 = _depthwise(channels, 2)
        self._conv_linear_1 = _pointwise(channels, half, activation)
        self._conv_pw_2 = _pointwise(channels, half, activation)
        self._conv_dw_2 = _depthwise(half, 2)
        self._conv_linear_2 = _pointwise(half, half, activation)

    def forward(self, x: Tensor) -> Tensor:
        short = self._conv_linear_1(self._conv_dw_1(x))
        long = self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x)))
        return F.channel_shuffle(concat([short, long], 1), 2)


class ShuffleNetV2(nn.Layer):
    """Three stages of shuffling units. With `num_classes=0` it returns features."""

    def __init__(
        self,
        scale: float = 1.0,
        act: str | None = "relu",
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__()
        if scale not in _WIDTHS:
            raise NotImplementedError(f"ShuffleNetV2: scale must be in {[*_WIDTHS]}, not {scale!r}")
        if act not in _ACTIVATIONS:
            raise RuntimeError(f"ShuffleNetV2: act must be in {[*_ACTIVATIONS]}, not {act!r}")
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        (*widths, last), activation, channels = _WIDTHS[scale], _ACTIVATIONS[act], 24
        self._conv1 = ConvNormActivation(3, channels, 3, 2, activation_layer=activation)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        for stage, (width, count) in enumerate(zip(widths, _UNITS), 2):
            self.add_sublayer(f"{stage}_1", DownsamplingUnit(channels, width // 2, activation))
            for number in range(2, count + 1):
                self.add_sublayer(f"{stage}_{number}", Unit(width // 2, activation))
            channels = width
        self._last_conv = _pointwise(channels, last, activation)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(last, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._max_pool(self._conv1(inputs))
        for stage, count in enumerate(_UNITS, 2):
            for number in range(1, count + 1):
                x = getattr(self, f"{stage}_{number}")(x)
        x = self._last_conv(x)
        x = self._pool2d_avg(x) if self.with_pool else x
        return self._fc(x.flatten(1)) if self.num_classes > 0 else x


shufflenet_v2_x0_25 = variant("shufflenet_v2_x0_25", ShuffleNetV2, 0.25)
shufflenet_v2_x0_33 = variant("shufflenet_v2_x0_33", ShuffleNetV2, 0.33)
shufflenet_v2_x0_5 = variant("shufflenet_v2_x0_5", ShuffleNetV2, 0.5)
shufflenet_v2_x1_0 = variant("shufflenet_v2_x1_0", ShuffleNetV2, 1.0)
shufflenet_v2_x1_5 = variant("shufflenet_v2_x1_5", ShuffleNetV2, 1.5)
shufflenet_v2_x2_0 = variant("shufflenet_v2_x2_0", ShuffleNetV2, 2.0)
shufflenet_v2_swish = variant("shufflenet_v2_swish", ShuffleNetV2, 1.0, "swish")
