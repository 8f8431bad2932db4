"""GoogLeNet (Szegedy et al., 2014), with ReLUs only where Paddle's weights expect them."""

from sampan import nn
from sampan.nn import functional as F
from sampan.runtime.tensor import Tensor
from sampan.tensor import concat
from sampan.vision.models.parts import fan_in_attrs, scaling_dropout
from sampan.vision.models.pretrained import variant

# The paper's table 1: the widths of 1x1, 3x3 reduce, 3x3, 5x5 reduce, 5x5 and pool projection.
_MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def _conv(channels_in: int, channels_out: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2D(channels_in, channels_out, size, stride, size // 2, bias_attr=False)
    return nn.Sequential(("_conv", conv))


def _linear(features_in: int, features_out: int) -> nn.Linear:
    return nn.Linear(features_in, features_out, fan_in_attrs(features_in / 3)["weight_attr"])


class Inception(nn.Layer):
    """Convolutions of three sizes and a pool, side by side."""

    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        one, before_three, three, before_five, five, projected = widths
        self.channels_out = one + three + five + projected
        self._conv1 = _conv(channels, one, 1)
        self._conv3r, self._conv3 = _conv(channels, before_three, 1), _conv(before_three, three, 3)
        self._conv5r, self._conv5 = _conv(channels, before_five, 1), _conv(before_five, five, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _conv(channels, projected, 1)

    def forward(self, x: Tensor) -> Tensor:
        convolved = self._conv1(x), self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))
        return F.relu(concat([*convolved, self._convprj(self._pool(x))], 1))


class GoogLeNet(nn.Layer):
    """Returns its scores and those of two auxiliary heads, or with `num_classes=0` features."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self._conv, self._pool = _conv(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _conv(64, 64, 1), _conv(64, channels := 192, 3)
        for name, widths in _MODULES.items():
            self.add_sublayer(f"_ince{name}", module := Inception(channels, widths))
            channels = module.channels_out
        if with_pool:
            self._pool_5 = nn.AdaptiveAvgPool2D(1)
            self._pool_o1, self._pool_o2 = nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            self._drop, self._fc_out = scaling_dropout(0.4), _linear(channels, num_classes)
            self._conv_o1, self._fc_o1 = _conv(512, 128, 1), _linear(1152, 1024)
            self._drop_o1, self._out1 = scaling_dropout(0.7), _linear(1024, num_classes)
            self._conv_o2, self._fc_o2 = _conv(528, 128, 1), _linear(1152, 1024)
            self._drop_o2, self._out2 = scaling_dropout(0.7), _linear(1024, num_classes)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._pool(self._conv_2(self._conv_1(self._pool(self._conv(inputs)))))
        early = self._ince4a(self._pool(self._ince3b(self._ince3a(x))))
        late = self._ince4d(self._ince4c(self._ince4b(early)))
        x = self._ince5b(self._ince5a(self._pool(self._ince4e(late))))
        if self.with_pool:
            x, early, late = self._pool_5(x), self._pool_o1(early), self._pool_o2(late)
        if self.num_classes > 0:
            x = self._fc_out(self._drop(x).flatten(1))
            early = self._out1(self._drop_o1(F.relu(self._fc_o1(self._conv_o1(early).flatten(1)))))
            late = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(late).flatten(1))))
        return x, early, late


googlenet = variant("googlenet", GoogLeNet)
