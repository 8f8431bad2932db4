"""AlexNet (Krizhevsky, 2014: the version for one device)."""

from sampan import nn
from sampan.nn import functional as F
from sampan.runtime.tensor import Tensor
from sampan.vision.models.parts import fan_in_attrs, scaling_dropout
from sampan.vision.models.pretrained import variant


def _conv(channels_in: int, channels_out: int, size: int, stride: int = 1) -> nn.Conv2D:
    attrs = fan_in_attrs(channels_in * size**2)
    return nn.Conv2D(channels_in, channels_out, size, stride, min(size // 2, 2), **attrs)


def _pooled(conv: nn.Conv2D) -> nn.Sequential:
    return nn.Sequential(("_conv", conv), ("relu", nn.ReLU()), ("_pool", nn.MaxPool2D(3, 2)))


class AlexNet(nn.Layer):
    """Five convolutions and three linear layers. With `num_classes=0` it returns features."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._conv1, self._conv2 = _pooled(_conv(3, 64, 11, 4)), _pooled(_conv(64, 192, 5))
        self._conv3, self._conv4 = _conv(192, 384, 3), _conv(384, 256, 3)
        self._conv5 = _pooled(_conv(256, 256, 3))
        if num_classes > 0:
            features = 256 * 6 * 6
            self._drop1 = scaling_dropout(0.5)
            self._fc6 = nn.Linear(features, 4096, **fan_in_attrs(features))
            self._drop2 = scaling_dropout(0.5)
            self._fc7 = nn.Linear(4096, 4096, **fan_in_attrs(features))
            self._fc8 = nn.Linear(4096, num_classes, **fan_in_attrs(features))

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv3(self._conv2(self._conv1(inputs))))
        x = self._conv5(F.relu(self._conv4(x)))
        if self.num_classes <= 0:
            return x
        x = F.relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(F.relu(self._fc7(self._drop2(x))))


alexnet = variant("alexnet", AlexNet)
