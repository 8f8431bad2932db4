"""DenseNet (Huang et al., 2016)."""

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.tensor import concat
from sampan.vision.models.parts import fan_in_attrs, scaling_dropout
from sampan.vision.models.pretrained import variant

# The channels that each layer adds, and the layers of each block.
_DEPTHS = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


def _preactivated(channels_in: int, channels_out: int, size: int) -> nn.Sequential:
    return nn.Sequential(
        ("_batch_norm", nn.BatchNorm(channels_in, act="relu")),
        ("_conv", nn.Conv2D(channels_in, channels_out, size, padding=size // 2, bias_attr=False)),
    )


class DenseLayer(nn.Layer):
    """Appends `growth` new channels to its input."""

    def __init__(self, channels: int, growth: int, bn_size: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1 = _preactivated(channels, bn_size * growth, 1)
        self.bn_ac_func2 = _preactivated(bn_size * growth, growth, 3)
        self.dropout_func = scaling_dropout(dropout) if dropout else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return concat([x, self.dropout_func(self.bn_ac_func2(self.bn_ac_func1(x)))], 1)


class DenseNet(nn.Layer):
    """Four dense blocks. With `num_classes=0` it returns features."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__()
        if layers not in _DEPTHS:
            raise ValueError(f"DenseNet: layers must be one of {list(_DEPTHS)}, not {layers!r}")
        self.num_classes, self.with_pool = num_classes, with_pool
        growth, self.block_config = _DEPTHS[layers]
        channels = 2 * growth
        self.conv1_func = nn.Sequential(
            ("_conv", nn.Conv2D(3, channels, 7, 2, 3, bias_attr=False)),
            ("_batch_norm", nn.BatchNorm(channels, act="relu")),
        )
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(self.block_config, 2):
            block = self.add_sublayer(f"db_conv_{stage}", nn.Sequential())
            for number in range(1, count + 1):
                layer = DenseLayer(channels, growth, bn_size, dropout)
                block.add_sublayer(f"conv{stage}_{number}", layer)
                channels += growth
            if stage < 5:
                transition = nn.Sequential(
                    ("conv_ac_func", _preactivated(channels, channels // 2, 1)),
                    ("pool2d_avg", nn.AvgPool2D(2, 2)),
                )
                self.add_sublayer(f"tr_conv{stage}_blk", transition)
                channels //= 2
        self.batch_norm = nn.BatchNorm(channels, act="relu")
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(channels, num_classes, fan_in_attrs(channels)["weight_attr"])

    def forward(self, input: Tensor) -> Tensor:
        x = self.pool2d_max(self.conv1_func(input))
        for stage in 2, 3, 4:
            x = getattr(self, f"tr_conv{stage}_blk")(getattr(self, f"db_conv_{stage}")(x))
        x = self.batch_norm(self.db_conv_5(x))
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.out(x.flatten(1)) if self.num_classes > 0 else x


densenet121 = variant("densenet121", DenseNet, 121)
densenet161 = variant("densenet161", DenseNet, 161)
densenet169 = variant("densenet169", DenseNet, 169)
densenet201 = variant("densenet201", DenseNet, 201)
densenet264 = variant("densenet264", DenseNet, 264)
