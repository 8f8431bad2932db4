"""SqueezeNet (Iandola et al., 2016)."""

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.tensor import concat
from sampan.vision.models.parts import scaling_dropout
from sampan.vision.models.pretrained import variant

# The width, kernel size and padding of the stem, and the modules that a pool follows.
_VERSIONS = {"1.0": (96, 7, 0, (3, 7)), "1.1": (64, 3, 1, (2, 4))}
_SQUEEZED = (16, 16, 32, 32, 48, 48, 64, 64)


def _conv(channels_in: int, channels_out: int, size: int) -> nn.Sequential:
    conv = nn.Conv2D(channels_in, channels_out, size, padding=size // 2)
    return nn.Sequential(("_conv", conv), ("relu", nn.ReLU()))


class Fire(nn.Layer):
    """Squeezes the channels, and expands them eightfold by a 1x1 and a 3x3 convolution."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self._conv = _conv(channels, squeezed, 1)
        self._conv_path1 = _conv(squeezed, 4 * squeezed, 1)
        self._conv_path2 = _conv(squeezed, 4 * squeezed, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self._conv(x)
        return concat([self._conv_path1(x), self._conv_path2(x)], 1)


class SqueezeNet(nn.Layer):
    """Eight fire modules, in version "1.0" or "1.1". With `num_classes=0` it returns features."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        if version not in _VERSIONS:
            raise ValueError(f"SqueezeNet: version must be in {list(_VERSIONS)}, not {version!r}")
        self.version, self.num_classes, self.with_pool = version, num_classes, with_pool
        channels, size, padding, self._pooled = _VERSIONS[version]
        self._conv, self._pool = nn.Conv2D(3, channels, size, 2, padding), nn.MaxPool2D(3, 2)
        for number, squeezed in enumerate(_SQUEEZED, 1):
            self.add_sublayer(f"_conv{number}", Fire(channels, squeezed))
            channels = 8 * squeezed
        if num_classes > 0:
            self._drop, self._conv9 = scaling_dropout(0.5), nn.Conv2D(channels, num_classes, 1)
        if with_pool:
            self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._pool(nn.functional.relu(self._conv(inputs)))
        for number in range(1, len(_SQUEEZED) + 1):
            x = getattr(self, f"_conv{number}")(x)
            x = self._pool(x) if number in self._pooled else x
        x = self._conv9(self._drop(x)) if self.num_classes > 0 else x
        return self._avg_pool(nn.functional.relu(x)).flatten(1) if self.with_pool else x


squeezenet1_0 = variant("squeezenet1_0", SqueezeNet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", SqueezeNet, "1.1")
