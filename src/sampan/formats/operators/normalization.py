"""Norms, and the other ops that scale a layer's output: channel affines and dropout."""

from typing import Any

from sampan.formats.operators.table import add_rows, format_name, plain
from sampan.nn import functional
from sampan.runtime import ops
from sampan.runtime.tensor import Tensor


def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    given_momentum: Tensor | None = None,
    is_test: bool = True,
    use_global_stats: bool = False,
    data_format: str = "NCHW",
    trainable_statistics: bool = False,
    **numbers: Any,
) -> Tensor:
    last = data_format.endswith("C")
    x = ops.move_axis(x, -1, 1) if last else x
    training = not use_global_stats and (trainable_statistics or not is_test)
    if training and is_test:
        # Inference leaves a model as it is, and this layer never reads its running statistics.
        mean, variance = ops.copy(mean), ops.copy(variance)
    if given_momentum is not None:
        numbers["momentum"] = plain(given_momentum)
    layout = format_name("NCHW", max(x.ndim - 2, 1))
    y = functional.batch_norm(
        x, mean, variance, scale, bias, training, data_format=layout, **numbers
    )
    return ops.move_axis(y, 1, -1) if last else y


def _layer_norm(
    x: Tensor, scale: Any, bias: Any, epsilon: float = 1e-5, begin_norm_axis: int = 1
) -> Tensor:
    shape = list(x.dims[begin_norm_axis:])
    scale, bias = (
        t if t is None or t.ndim == len(shape) else t.reshape(shape) for t in (scale, bias)
    )
    return functional.layer_norm(x, shape, scale, bias, epsilon)


def _group_norm(
    x: Tensor, scale: Any, bias: Any, groups: int, epsilon: float = 1e-5, data_format: str = "NCHW"
) -> Tensor:
    return functional.group_norm(
        x, groups, epsilon, scale, bias, format_name(data_format, x.ndim - 2)
    )


def _instance_norm(x: Tensor, scale: Any, bias: Any, epsilon: float = 1e-5) -> Tensor:
    return functional.instance_norm(x, weight=scale, bias=bias, eps=epsilon)


def _dropout(
    x: Tensor, seed: Any, rate: Any, is_test: bool = True, mode: str = "downgrade_in_infer"
) -> Tensor:
    mode = "upscale_in_train" if mode == "upscale_in_train" else "downscale_in_infer"
    return functional.dropout(x, plain(rate), training=not is_test, mode=mode)


def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, data_layout: str = "NCHW") -> Tensor:
    axes = range(1, x.ndim - 1) if data_layout == "NCHW" else ()
    return x * ops.expand_dims(scale, *axes) + ops.expand_dims(bias, *axes)


def _local_response(
    x: Tensor, n: int, k: float, alpha: float, beta: float, data_format: str
) -> Tensor:
    """Unlike `local_response_norm`, this op sums the squares and does not average them."""
    axis = x.ndim - 1 if data_format == "NHWC" else 1
    widths = [((n - 1) // 2, n // 2) if i == axis else (0, 0) for i in range(x.ndim)]
    squares, count = ops.pad(x * x, widths), x.dims[axis]
    total = sum(ops.slice_axis(squares, axis, i, i + count) for i in range(n))
    return x * (k + alpha * total) ** -beta


def _spectral(weight: Tensor, u: Tensor, v: Tensor, dim: int, power_iters: int, eps: float) -> Any:
    matrix = ops.reshape(ops.move_axis(weight, dim, 0), (weight.dims[dim], -1))
    u, v = ops.reshape(u, (1, -1)), ops.reshape(v, (1, -1))
    for _ in range(power_iters):
        v = u @ matrix
        v = v / (ops.sqrt(ops.reduce_sum(v * v)) + eps)
        u = v @ ops.matrix_transpose(matrix)
        u = u / (ops.sqrt(ops.reduce_sum(u * u)) + eps)
    return weight / ops.reduce_sum(u @ matrix * v)


_STATISTICS = (
    "(X Mean Variance Scale Bias MomentumTensor; is_test momentum epsilon data_format=data_layout"
    " use_global_stats trainable_statistics)"
    " -> Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace"
)
add_rows(
    {
        f"batch_norm{_STATISTICS}": _batch_norm,
        f"sync_batch_norm{_STATISTICS}": _batch_norm,
        "layer_norm(X Scale Bias; epsilon begin_norm_axis) -> Y Mean Variance": _layer_norm,
        "group_norm(X Scale Bias; epsilon groups data_format=data_layout) -> Y": _group_norm,
        "instance_norm(X Scale Bias; epsilon) -> Y": _instance_norm,
        "lrn(X; n k alpha beta data_format) -> Out": _local_response,
        "spectral_norm(Weight U V; dim power_iters eps) -> Out": _spectral,
        "affine_channel(X Scale Bias; data_layout) -> Out": _affine_channel,
        "dropout(X Seed dropout_prob<; is_test mode=dropout_implementation) -> Out": _dropout,
    }
)
