"""The fused functions and layers of `paddle.incubate`, composed from the plain ones."""

from typing import Any

from sampan import tensor
from sampan.geometric import segment_max as segment_max
from sampan.geometric import segment_mean as segment_mean
from sampan.geometric import segment_min as segment_min
from sampan.geometric import segment_sum as segment_sum
from sampan.nn import Layer
from sampan.nn import functional as F
from sampan.nn.functional import swiglu as swiglu
from sampan.runtime import ops
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor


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


def _summed(x: Tensor, bias: Tensor | None, residual: Tensor | None, quant_scale: float) -> Tensor:
    if quant_scale > 0:
        raise invalid(NotImplementedError, f"cannot quantise, as quant_scale={quant_scale} asks")
    total = ops.copy(x) if residual is None else x + residual
    return total if bias is None else total + bias


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, ...]:
    """Return the layer norm of `x + bias + residual`, that sum, its means and 1 / deviations."""
    total = _summed(x, bias, None if residual is None else residual * residual_alpha, quant_scale)
    rows = tensor.flatten(tensor.flatten(total, begin_norm_axis), 0, -2)
    result = F.layer_norm(total, total.dims[begin_norm_axis:], norm_weight, norm_bias, epsilon)
    return result, total, tensor.mean(rows, 1), (tensor.var(rows, 1, False) + epsilon) ** -0.5


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:
    """Return the RMS norm of `x + bias + residual`, and that sum if there is a residual."""
    total, shape = _summed(x, bias, residual, quant_scale), x.dims[begin_norm_axis:]
    result = F.rms_norm(total, shape, norm_weight, epsilon)
    result = result if norm_bias is None else result + ops.reshape(norm_bias, shape)
    return result, tensor.zeros([0], x.dtype) if residual is None else total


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
