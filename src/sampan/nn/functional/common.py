"""Linear and bilinear maps, and label smoothing."""

from typing import Any

from sampan.nn.functional.arguments import expect_axes, expect_probability
from sampan.runtime import ops
from sampan.runtime.composites import are_alike, fused
from sampan.runtime.dispatch import apply
from sampan.runtime.ops.products import MATMUL
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api


@api
def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Return `x @ weight + bias`, with a weight of [in, out]."""
    if (
        bias is not None
        and are_alike(x, weight, bias)
        and x.ndim >= weight.ndim == 2
        and bias.dims == weight.dims[1:]
    ):
        return _linear(x, weight, bias)
    y = ops.matmul(x, weight)
    return y if bias is None else ops.add(y, bias)


def _linear_gradient(grads: Any, outputs: Any, inputs: Any, needed: Any) -> list[Any]:
    rule: Any = MATMUL.gradient
    return [*rule(grads, outputs, inputs[:2], needed[:2]), grads[0]]


@fused("matmul", _linear_gradient, effort=8)
def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return ops.add(apply(MATMUL, x, weight), bias)


def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Return `x1[n] @ weight[k] @ x2[n] + bias[k]` for each row n and output k."""
    expect_axes(x1, 2)
    expect_axes(x2, 2)
    expect_axes(weight, 3, what="a weight")
    y = ops.copy(ops.matrix_transpose(ops.reduce_sum(ops.matmul(x1, weight) * x2, 2)))
    return y if bias is None else y + bias


def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """Mix one-hot labels with a share `epsilon` of a prior, which is uniform by default."""
    epsilon = ops.as_number(epsilon)
    expect_probability(epsilon, "epsilon")
    prior = 1 / label.dims[-1] if prior_dist is None else ops.reshape(prior_dist, (-1,))
    return label * (1 - epsilon) + prior * epsilon
