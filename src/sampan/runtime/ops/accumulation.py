"""Running products and extremes along an axis, and products gathered at positions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Array, define, each, widened
from sampan.runtime.ops.creation import same_type
from sampan.runtime.ops.gathering import GATHER
from sampan.runtime.tensor import Tensor


def _running(name: str, function: np.ufunc, rule: Any = None) -> Callable[[Tensor, int], Tensor]:
    kernel = widened(lambda x, axis: function.accumulate(x, axis, x.dtype))
    op = define(name, same_type, kernel, rule and each(rule), "both" if rule else "")
    return lambda x, axis: apply(op, x, axis=ops.normalize_axis(axis, x.ndim))


def _from_the_end(scan: Callable[[Tensor, int], Tensor], x: Tensor, axis: int) -> Tensor:
    scanned = scan(ops.slice_axis(x, axis, None, None, -1), axis)
    return ops.with_shape(ops.slice_axis(scanned, axis, None, None, -1), x.dims)


def _cumprod_gradient(grad: Tensor, out: Tensor, x: Tensor, axis: int) -> Tensor:
    # Dividing by x works up to the first zero; that one needs the products without it.
    zero = x == 0
    first = zero & (ops.cumsum(ops.cast(zero, dtypes.int64), axis) == 1)
    without = ops.conjugate(cumprod(ops.where(first, 1, x), axis))
    usual = _from_the_end(ops.cumsum, grad * ops.conjugate(out), axis)
    usual = usual / ops.conjugate(ops.where(zero, 1, x))
    return ops.where(first, _from_the_end(ops.cumsum, grad * without, axis), usual)


def _logcumsumexp_gradient(grad: Tensor, out: Tensor, x: Tensor, axis: int) -> Tensor:
    def share(part: Tensor) -> Tensor:
        logarithm = ops.where(part > 0, ops.log(ops.where(part > 0, part, 1)) - out, -np.inf)
        return ops.exp(_from_the_end(logcumsumexp, logarithm, axis) + x)

    return share(grad) - share(-grad)


# Each needs at least one axis. `cummax` has no gradient: it serves to find positions.
cumprod = _running("cumprod", np.multiply, _cumprod_gradient)
cummax = _running("cummax", np.maximum)
logcumsumexp = _running("logcumsumexp", np.logaddexp, _logcumsumexp_gradient)


def _scatter_product(x: Array, values: Array, *indices: Array) -> Array:
    GATHER.kernel(x, *indices, axis=0)  # words the error for a position out of range
    result = x.copy()
    np.multiply.at(result, indices, values)
    return result


def _source_gradient(grad: Tensor, out: Tensor, x: Tensor, values: Tensor, *at: Tensor) -> Tensor:
    return scatter_product(grad, at, values)


def _values_gradient(grad: Tensor, out: Tensor, x: Tensor, values: Tensor, *at: Tensor) -> Tensor:
    safe, zeros = ops.where(values == 0, 1, values), ops.cast(values == 0, x.dtype)
    alone = ops.gather(ops.scatter(ops.zeros_like(x), at, zeros, 0, "add"), at) == zeros
    return ops.where(alone, ops.gather(scatter_product(grad * x, at, safe), at) / safe, 0)


SCATTER_PRODUCT = define(
    "scatter_product",
    same_type,
    _scatter_product,
    each(_source_gradient, _values_gradient),
    "inputs",
)


def scatter_product(x: Tensor, indices: Sequence[Tensor], values: Tensor) -> Tensor:
    """`scatter` that multiplies. `values` has the exact type of `gather(x, indices)`."""
    return apply(SCATTER_PRODUCT, x, values, *indices)
