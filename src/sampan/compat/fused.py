"""The fused functions and layers of `paddle.incubate`, composed from the plain ones."""

from typing import Any

from sampan import tensor
from sampan.compat.placeholders import placeholder
from sampan.nn import Layer
from sampan.nn import functional as F
from sampan.nn.functional import swiglu as swiglu
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor

FusedTransformerEncoderLayer = placeholder("paddle.incubate.nn.FusedTransformerEncoderLayer")
FusedMultiHeadAttention = placeholder("paddle.incubate.nn.FusedMultiHeadAttention")
FusedFeedForward = placeholder("paddle.incubate.nn.FusedFeedForward")
fused_rotary_position_embedding = placeholder(
    "paddle.incubate.nn.functional.fused_rotary_position_embedding"
)


def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Tensor:
    """x @ y + bias."""
    product = tensor.matmul(x, y, transpose_x, transpose_y)
    return product if bias is None else product + bias


def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
) -> Tensor:
    """x @ weight + bias."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_dropout_add(
    x: Tensor,
    y: Tensor,
    p: float = 0.5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """dropout(x) + y."""
    return F.dropout(x, p, training=training, mode=mode) + y


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """softmax(x + mask)."""
    return F.softmax(x + mask)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """A softmax in which no position attends to a later one."""
    later = ops.iota(x.dims[-1]) > ops.iota(x.dims[-2])[:, None]
    return F.softmax(ops.where(later, ops.scalar(float("-inf"), x.dtype), x))


class FusedLinear(Layer):
    """`Linear`, whose weight is [out_features, in_features] with `transpose_weight`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.transpose_weight, self.name = transpose_weight, name

    def forward(self, input: Tensor) -> Tensor:
        return fused_linear(input, self.weight, self.bias, self.transpose_weight)


class FusedDropoutAdd(Layer):
    """dropout(x) + y."""

    def __init__(
        self, p: float = 0.5, mode: str = "upscale_in_train", name: str | None = None
    ) -> None:
        super().__init__()
        self.p, self.mode, self.name = p, mode, name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused_dropout_add(x, y, self.p, self.training, self.mode)
