"""MobileNetV2 (Sandler et al., 2018)."""

import functools
from typing import Any

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.vision.models.parts import ConvNormActivation, round_channels
from sampan.vision.models.pretrained import with_weights

# The expansion, output channels, number of blocks and first stride of each stage.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
_conv = functools.partial(ConvNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Layer):
    """Widens, filters each channel and narrows, with a shortcut where the shape allows."""

    def __init__(self, channels_in: int, channels_out: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = channels_in * expansion
        self.use_res_connect = stride == 1 and channels_in == channels_out
        self.conv = nn.Sequential(
            *([_conv(channels_in, wide, 1)] if expansion != 1 else []),
            _conv(wide, wide, 3, stride, groups=wide),
            nn.Conv2D(wide, channels_out, 1, bias_attr=False),
            nn.BatchNorm2D(channels_out),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Layer):
    """A stack of inverted residual blocks. With `num_classes=0` it returns features."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        channels, self.last_channel = (
            round_channels(32 * scale),
            round_channels(1280 * max(scale, 1)),
        )
        layers: list[nn.Layer] = [_conv(3, channels, 3, 2)]
        for expansion, width, count, stride in _STAGES:
            width = round_channels(width * scale)
            for index in range(count):
                layers.append(InvertedResidual(channels, width, 1 if index else stride, expansion))
                channels = width
        self.features = nn.Sequential(*layers, _conv(channels, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes)
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """Build a MobileNetV2 whose widths are multiplied by `scale`."""
    return with_weights(MobileNetV2(scale, **kwargs), f"mobilenet_v2_x{float(scale)}", pretrained)
