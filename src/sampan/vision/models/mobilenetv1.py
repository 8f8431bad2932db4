"""MobileNet (Howard et al., 2017)."""

from typing import Any

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.vision.models.parts import ConvNormActivation
from sampan.vision.models.pretrained import with_weights

# The name, output channels and stride of each block.
_BLOCKS = (
    ("conv2_1", 64, 1),
    ("conv2_2", 128, 2),
    ("conv3_1", 128, 1),
    ("conv3_2", 256, 2),
    ("conv4_1", 256, 1),
    ("conv4_2", 512, 2),
    *((f"conv5_{index}", 512, 1) for index in range(1, 6)),
    ("conv5_6", 1024, 2),
    ("conv6", 1024, 1),
)


class DepthwiseSeparable(nn.Layer):
    """A 3x3 convolution of each channel, then a 1x1 one across channels."""

    def __init__(self, channels_in: int, channels_out: int, stride: int) -> None:
        super().__init__()
        self._depthwise_conv = ConvNormActivation(
            channels_in, channels_in, 3, stride, groups=channels_in
        )
        self._pointwise_conv = ConvNormActivation(channels_in, channels_out, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self._pointwise_conv(self._depthwise_conv(x))


class MobileNetV1(nn.Layer):
    """A stack of depthwise separable convolutions. With `num_classes=0` it returns features."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels = int(32 * scale)
        self.conv1 = ConvNormActivation(3, channels, 3, 2)
        for name, width, stride in _BLOCKS:
            self.add_sublayer(name, DepthwiseSeparable(channels, int(width * scale), stride))
            channels = int(width * scale)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv1(x)
        for name, _, _ in _BLOCKS:
            x = getattr(self, name)(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """Build a MobileNetV1 whose widths are multiplied by `scale`."""
    return with_weights(MobileNetV1(scale, **kwargs), f"mobilenet_v1_x{float(scale)}", pretrained)
