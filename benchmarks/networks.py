"""The workloads that are more than a few of Paddle's layers in a row."""

import paddle
from paddle import nn
from paddle.nn import functional


def _unit(given, made, size=1, stride=1, groups=1, activation=nn.Silu):
    conv = nn.Conv2D(given, made, size, stride, size // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(made), activation())


def transformer(width, heads, hidden, layers, normalize_before=False):
    options = {"dropout": 0.0, "activation": "gelu", "normalize_before": normalize_before}
    layer = nn.TransformerEncoderLayer(width, heads, hidden, **options)
    return nn.TransformerEncoder(layer, layers, nn.LayerNorm(width) if normalize_before else None)


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(256, 96, num_layers=2, direction="bidirect")
        self.head = nn.Linear(192, 10)

    def forward(self, x):
        return self.head(self.lstm(x)[0].mean(1))


class VisionTransformer(nn.Layer):
    """ViT-Small with patches of 16 pixels, for one image."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2D(3, 384, 16, 16)
        self.token = self.create_parameter([1, 1, 384])
        self.positions = self.create_parameter([1, 197, 384])
        self.encoder = transformer(384, 6, 1536, 12, True)
        self.head = nn.Linear(384, 1000)

    def forward(self, x):
        x = paddle.concat([self.token, self.patches(x).flatten(2).transpose([0, 2, 1])], 1)
        return self.head(self.encoder(x + self.positions)[:, 0])


class _Partial(nn.Layer):
    """Half of the channels go through residual blocks, and every stage of them is kept."""

    def __init__(self, given, made, count=1):
        super().__init__()
        half = made // 2
        self.first, self.last = _unit(given, made), _unit((2 + count) * half, made)
        pairs = ([_unit(half, half, 3), _unit(half, half, 3)] for _ in range(count))
        self.blocks = nn.LayerList([nn.Sequential(*pair) for pair in pairs])

    def forward(self, x):
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.last(paddle.concat(parts, 1))


class Detector(nn.Layer):
    """Like the smallest YOLOs: a box and 80 scores for each cell of three grids."""

    def __init__(self):
        super().__init__()
        self.stem = _unit(3, 16, 3, 2)
        self.stages = nn.LayerList()
        for width, count in ((32, 1), (64, 2), (128, 2), (256, 1)):
            halving = _unit(width // 2, width, 3, 2)
            self.stages.append(nn.Sequential(halving, _Partial(width, width, count)))
        self.narrow, self.widen = _unit(256, 128), _unit(512, 256)
        self.up = nn.LayerList([_Partial(384, 128), _Partial(192, 64)])
        self.halve = nn.LayerList([_unit(64, 64, 3, 2), _unit(128, 128, 3, 2)])
        self.down = nn.LayerList([_Partial(192, 128), _Partial(384, 256)])
        self.heads = nn.LayerList()
        for width in (64, 128, 256):
            units = _unit(width, 80, 3), _unit(80, 80, 3)
            self.heads.append(nn.Sequential(*units, nn.Conv2D(80, 84, 1)))

    def forward(self, x):
        fine = self.stages[1](self.stages[0](self.stem(x)))
        middle = self.stages[2](fine)
        pools = [self.narrow(self.stages[3](middle))]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.widen(paddle.concat(pools, 1))
        middle = self.up[0](paddle.concat([functional.upsample(coarse, scale_factor=2), middle], 1))
        fine = self.up[1](paddle.concat([functional.upsample(middle, scale_factor=2), fine], 1))
        middle = self.down[0](paddle.concat([self.halve[0](fine), middle], 1))
        coarse = self.down[1](paddle.concat([self.halve[1](middle), coarse], 1))
        grids = [head(y).flatten(2) for head, y in zip(self.heads, (fine, middle, coarse))]
        return paddle.concat(grids, 2)


class Recogniser(nn.Layer):
    """Like PP-OCR's: separable convolutions, two layers of attention, and 6,625 characters."""

    # The channels that each block makes, and its window and stride.
    BLOCKS = ((32, 3, 1), (64, 3, 2), (128, 3, (2, 1)), (128, 3, (1, 2)), (240, 5, (2, 1)))

    def __init__(self):
        super().__init__()
        units, given = [_unit(3, 16, 3, 2, activation=nn.Hardswish)], 16
        for made, size, stride in self.BLOCKS:
            units.append(_unit(given, given, size, stride, given, nn.Hardswish))
            units.append(_unit(given, made, activation=nn.Hardswish))
            given = made
        self.units = nn.Sequential(*units)
        self.narrow = nn.Linear(given, 120)
        self.encoder = transformer(120, 8, 240, 2, True)
        self.head = nn.Linear(120, 6625)

    def forward(self, x):
        return self.head(self.encoder(self.narrow(self.units(x).mean(2).transpose([0, 2, 1]))))
