"""ResNet (He et al., 2015), with its ResNeXt and wide variants."""

from collections.abc import Callable
from typing import Any

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.vision.models.pretrained import variant

_BLOCK_COUNTS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def _conv(
    channels_in: int,
    channels_out: int,
    size: int,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> nn.Conv2D:
    padding = size // 2 * dilation
    return nn.Conv2D(
        channels_in, channels_out, size, stride, padding, dilation, groups, bias_attr=False
    )


class BasicBlock(nn.Layer):
    """Two 3x3 convolutions and a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], Any] | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise ValueError("BasicBlock has no groups, width or dilation; use BottleneckBlock")
        norm = norm_layer or nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = (
            _conv(inplanes, planes, 3, stride),
            norm(planes),
            nn.ReLU(),
        )
        self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """A 3x3 convolution between two 1x1 ones that narrow and widen, and a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], Any] | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2D
        inner, outer = planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, inner, 1), norm(inner)
        self.conv2, self.bn2 = _conv(inner, inner, 3, stride, dilation, groups), norm(inner)
        self.conv3, self.bn3 = _conv(inner, outer, 1), norm(outer)
        self.relu, self.downsample, self.stride = nn.ReLU(), downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        change = self.relu(self.bn1(self.conv1(x)))
        change = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(change)))))
        return self.relu(change + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Layer):
    """Four stages of residual blocks. With `num_classes=0` it returns features."""

    def __init__(
        self,
        block: type[BasicBlock | BottleneckBlock],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _BLOCK_COUNTS:
            raise ValueError(f"ResNet: depth must be one of {list(_BLOCK_COUNTS)}, not {depth!r}")
        self.groups, self.base_width, self.inplanes = groups, width, 64
        self.num_classes, self.with_pool = num_classes, with_pool
        self.conv1, self.bn1, self.relu = _conv(3, 64, 7, 2), nn.BatchNorm2D(64), nn.ReLU()
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << stage, count, 2 if stage else 1)
            for stage, count in enumerate(_BLOCK_COUNTS[depth])
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self, block: type[BasicBlock | BottleneckBlock], planes: int, blocks: int, stride: int = 1
    ) -> nn.Sequential:
        narrow, wide, shortcut = self.inplanes, planes * block.expansion, None
        if stride != 1 or narrow != wide:
            shortcut = nn.Sequential(_conv(narrow, wide, 1, stride), nn.BatchNorm2D(wide))
        self.inplanes = wide
        return nn.Sequential(
            block(narrow, planes, stride, shortcut, self.groups, self.base_width),
            *(block(wide, planes, 1, None, self.groups, self.base_width) for _ in range(1, blocks)),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def _variant(name: str, depth: int, **fixed: int) -> Callable[..., ResNet]:
    return variant(name, ResNet, BasicBlock if depth < 50 else BottleneckBlock, depth, **fixed)


resnet18 = _variant("resnet18", 18)
resnet34 = _variant("resnet34", 34)
resnet50 = _variant("resnet50", 50)
resnet101 = _variant("resnet101", 101)
resnet152 = _variant("resnet152", 152)
resnext50_32x4d = _variant("resnext50_32x4d", 50, groups=32, width=4)
resnext50_64x4d = _variant("resnext50_64x4d", 50, groups=64, width=4)
resnext101_32x4d = _variant("resnext101_32x4d", 101, groups=32, width=4)
resnext101_64x4d = _variant("resnext101_64x4d", 101, groups=64, width=4)
resnext152_32x4d = _variant("resnext152_32x4d", 152, groups=32, width=4)
resnext152_64x4d = _variant("resnext152_64x4d", 152, groups=64, width=4)
wide_resnet50_2 = _variant("wide_resnet50_2", 50, width=128)
wide_resnet101_2 = _variant("wide_resnet101_2", 101, width=128)
