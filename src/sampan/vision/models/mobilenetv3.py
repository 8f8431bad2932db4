"""MobileNetV3 (Howard et al., 2019)."""

import functools
from collections.abc import Sequence
from typing import Any

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.vision.models.parts import ConvNormActivation, round_channels
from sampan.vision.models.pretrained import with_weights

# For each block: kernel size, inner and output channels, squeeze-excitation, activation, stride.
Row = tuple[int, int, int, bool, Any, int]
_SMALL = (
    (3, 16, 16, True, nn.ReLU, 2),
    (3, 72, 24, False, nn.ReLU, 2),
    (3, 88, 24, False, nn.ReLU, 1),
    (5, 96, 40, True, nn.Hardswish, 2),
    (5, 240, 40, True, nn.Hardswish, 1),
    (5, 240, 40, True, nn.Hardswish, 1),
    (5, 120, 48, True, nn.Hardswish, 1),
    (5, 144, 48, True, nn.Hardswish, 1),
    (5, 288, 96, True, nn.Hardswish, 2),
    (5, 576, 96, True, nn.Hardswish, 1),
    (5, 576, 96, True, nn.Hardswish, 1),
)
_LARGE = (
    (3, 16, 16, False, nn.ReLU, 1),
    (3, 64, 24, False, nn.ReLU, 2),
    (3, 72, 24, False, nn.ReLU, 1),
    (5, 72, 40, True, nn.ReLU, 2),
    (5, 120, 40, True, nn.ReLU, 1),
    (5, 120, 40, True, nn.ReLU, 1),
    (3, 240, 80, False, nn.Hardswish, 2),
    (3, 200, 80, False, nn.Hardswish, 1),
    (3, 184, 80, False, nn.Hardswish, 1),
    (3, 184, 80, False, nn.Hardswish, 1),
    (3, 480, 112, True, nn.Hardswish, 1),
    (3, 672, 112, True, nn.Hardswish, 1),
    (5, 672, 160, True, nn.Hardswish, 2),
    (5, 960, 160, True, nn.Hardswish, 1),
    (5, 960, 160, True, nn.Hardswish, 1),
)
_conv = functools.partial(
    ConvNormActivation,
    norm_layer=functools.partial(nn.BatchNorm2D, momentum=0.99, epsilon=0.001),
    activation_layer=nn.Hardswish,
)


class SqueezeExcitation(nn.Layer):
    """Scales each channel by a gate computed from the means of all channels."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1, self.fc2 = nn.Conv2D(channels, squeezed, 1), nn.Conv2D(squeezed, channels, 1)
        self.activation, self.scale_activation = nn.ReLU(), nn.Hardsigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(x)))))


class InvertedResidual(nn.Layer):
    """MobileNetV2's block, with a choice of kernel, activation and gating."""

    def __init__(
        self,
        channels_in: int,
        size: int,
        wide: int,
        channels_out: int,
        gated: bool,
        activation: Any,
        stride: int,
    ) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and channels_in == channels_out
        self.expand, self.use_se = wide != channels_in, gated
        if self.expand:
            self.expand_conv = _conv(channels_in, wide, 1, activation_layer=activation)
        self.bottleneck_conv = _conv(
            wide, wide, size, stride, groups=wide, activation_layer=activation
        )
        if gated:
            self.mid_se = SqueezeExcitation(wide, round_channels(wide // 4))
        self.linear_conv = _conv(wide, channels_out, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Tensor:
        change = self.bottleneck_conv(self.expand_conv(x) if self.expand else x)
        change = self.linear_conv(self.mid_se(change) if self.use_se else change)
        return x + change if self.use_res_connect else change


class MobileNetV3(nn.Layer):
    """The blocks that `rows` describe, and a head. With `num_classes=0` it returns features."""

    def __init__(
        self, rows: Sequence[Row], hidden: int, scale: float, num_classes: int, with_pool: bool
    ) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels, blocks = round_channels(16 * scale), []
        self.conv = _conv(3, channels, 3, 2)
        for size, wide, width, gated, activation, stride in rows:
            wide, width = round_channels(wide * scale), round_channels(width * scale)
            blocks.append(InvertedResidual(channels, size, wide, width, gated, activation, stride))
            channels = width
        self.blocks, self.lastconv = nn.Sequential(*blocks), _conv(channels, channels * 6, 1)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            hidden = round_channels(hidden * scale)
            self.classifier = nn.Sequential(
                nn.Linear(channels * 6, hidden),
                nn.Hardswish(),
                nn.Dropout(0.2),
                nn.Linear(hidden, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.lastconv(self.blocks(self.conv(x)))
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


class MobileNetV3Small(MobileNetV3):
    """The variant of 11 blocks."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_SMALL, 1024, scale, num_classes, with_pool)


class MobileNetV3Large(MobileNetV3):
    """The variant of 15 blocks."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(_LARGE, 1280, scale, num_classes, with_pool)


def mobilenet_v3_small(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Small:
    """Build a MobileNetV3Small whose widths are multiplied by `scale`."""
    return with_weights(
        MobileNetV3Small(scale, **kwargs), f"mobilenet_v3_small_x{float(scale)}", pretrained
    )


def mobilenet_v3_large(
    pretrained: bool = False, scale: float = 1.0, **kwargs: Any
) -> MobileNetV3Large:
    """Build a MobileNetV3Large whose widths are multiplied by `scale`."""
    return with_weights(
        MobileNetV3Large(scale, **kwargs), f"mobilenet_v3_large_x{float(scale)}", pretrained
    )
