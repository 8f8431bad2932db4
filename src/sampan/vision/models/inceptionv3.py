"""Inception-v3 (Szegedy et al., 2015)."""

from typing import Any

from sampan import nn
from sampan.runtime.tensor import Tensor
from sampan.tensor import concat
from sampan.vision.models.parts import ConvNormActivation, fan_in_attrs, scaling_dropout
from sampan.vision.models.pretrained import variant

# The width, the kernel size and, if it is not 1, the stride of a convolution. A list of them is a
# fork, whose results are joined.
Step = Any
_ROW, _COLUMN = (1, 7), (7, 1)


def _conv(channels_in: int, channels_out: int, size: Any, stride: int = 1) -> nn.Layer:
    sizes = (size, size) if isinstance(size, int) else size
    padding: Any = [extent // 2 if stride == 1 else 0 for extent in sizes]
    return ConvNormActivation(channels_in, channels_out, size, stride, padding)


class Mixed(nn.Layer):
    """Chains of convolutions beside a pool. With no `pooled` width it halves the grid."""

    def __init__(self, channels: int, pooled: int | None, branches: dict[str, list[Step]]) -> None:
        super().__init__()
        # The names of the layers in each step of each branch.
        self._branches: list[list[list[str]]] = []
        self.channels_out = pooled or channels
        for branch, steps in branches.items():
            width, chain = channels, []
            for number, step in enumerate(steps, 1):
                name = f"branch{branch}" + (f"_{number}" if len(steps) > 1 else "")
                fork = dict(zip("ab", step)) if isinstance(step, list) else {"": step}
                for letter, conv in fork.items():
                    self.add_sublayer(name + letter, _conv(width, *conv))
                chain.append([name + letter for letter in fork])
                width = sum(conv[0] for conv in fork.values())
            self._branches.append(chain)
            self.channels_out += width
        self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False) if pooled else nn.MaxPool2D(3, 2)
        self.branch_pool_conv = _conv(channels, pooled, 1) if pooled else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for chain in self._branches:
            outputs = [x]
            for names in chain:
                outputs = [getattr(self, name)(outputs[0]) for name in names]
            results += outputs
        return concat([*results, self.branch_pool_conv(self.branch_pool(x))], 1)


def _blocks() -> list[tuple[int | None, dict[str, list[Step]]]]:
    """The paper's figures 5, 6 and 7, with a reduction of the grid (figure 10) between them."""
    fine = {
        "1x1": [(64, 1)],
        "5x5": [(48, 1), (64, 5)],
        "3x3dbl": [(64, 1), (96, 3), (96, 3)],
    }
    to_medium = {"3x3": [(384, 3, 2)], "3x3dbl": [(64, 1), (96, 3), (96, 3, 2)]}
    medium = [
        {
            "1x1": [(192, 1)],
            "7x7": [(inner, 1), (inner, _ROW), (192, _COLUMN)],
            "7x7dbl": [(inner, 1), (inner, _COLUMN), (inner, _ROW), (inner, _COLUMN), (192, _ROW)],
        }
        for inner in (128, 160, 160, 192)
    ]
    to_coarse = {
        "3x3": [(192, 1), (320, 3, 2)],
        "7x7x3": [(192, 1), (192, _ROW), (192, _COLUMN), (192, 3, 2)],
    }
    fork = [(384, (1, 3)), (384, (3, 1))]
    coarse = {"1x1": [(320, 1)], "3x3": [(384, 1), fork], "3x3dbl": [(448, 1), (384, 3), fork]}
    blocks: list[Any] = [(32, fine), (64, fine), (64, fine), (None, to_medium)]
    return blocks + [(192, each) for each in medium] + [(None, to_coarse)] + [(192, coarse)] * 2


class InceptionV3(nn.Layer):
    """A stem and eleven mixed blocks. With `num_classes=0` it returns features."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self.inception_stem = nn.Sequential(
            ("conv_1a_3x3", _conv(3, 32, 3, 2)),
            ("conv_2a_3x3", ConvNormActivation(32, 32, padding=0)),
            ("conv_2b_3x3", _conv(32, 64, 3)),
            ("max_pool", nn.MaxPool2D(3, 2)),
            ("conv_3b_1x1", _conv(64, 80, 1)),
            ("conv_4a_3x3", ConvNormActivation(80, channels := 192, padding=0)),
            ("max_pool_2", nn.MaxPool2D(3, 2)),
        )
        self.inception_block_list = nn.LayerList()
        for pooled, branches in _blocks():
            self.inception_block_list.append(block := Mixed(channels, pooled, branches))
            channels = block.channels_out
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout = scaling_dropout(0.2)
            self.fc = nn.Linear(channels, num_classes, fan_in_attrs(channels)["weight_attr"])

    def forward(self, x: Tensor) -> Tensor:
        x = self.inception_stem(x)
        for block in self.inception_block_list:
            x = block(x)
        x = self.avg_pool(x) if self.with_pool else x
        return self.fc(self.dropout(x.flatten(1))) if self.num_classes > 0 else x


inception_v3 = variant("inception_v3", InceptionV3)
