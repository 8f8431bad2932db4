"""Norms of vectors, and the distances and similarities made from them."""

import math

from sampan.nn.functional.arguments import expect_axes
from sampan.runtime import ops
from sampan.runtime.composites import fusible
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.products import vector_norm
from sampan.tensor.spellings import api, spelled


@spelled(eps="epsilon")
@fusible(60, keeps=1)
def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Divide by the p-norm along an axis, or by `epsilon` where that is larger."""
    return x / ops.maximum(vector_norm(x, p, axis, keepdim=True), epsilon)


@api
@fusible(50, keeps=2)
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """Return the cosine of the angle between vectors along an axis."""
    product = x1 * x2
    first, second = (ops.reduce_sum(ops.broadcast_to(x * x, product.dims), axis) for x in (x1, x2))
    return ops.reduce_sum(product, axis) / ops.sqrt(ops.maximum(first * second, eps * eps))


@spelled(x1="x", x2="y", eps="epsilon")
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the p-norm of `x - y + epsilon` along the last axis."""
    return vector_norm(x - y + epsilon, p, -1, keepdim)


def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """Return the distance between every two rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    expect_axes(x, 2)
    if not 0 <= p <= math.inf:
        raise invalid(ValueError, f"p cannot be negative, but got {p}")
    rows = ops.iota(x.dims[0])
    ends = ops.gather(x, [ops.nonzero(ops.expand_dims(rows, 1) < rows)])
    return vector_norm(ends[:, 0] - ends[:, 1], p, -1)
