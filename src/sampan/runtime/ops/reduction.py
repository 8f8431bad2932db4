"""Ops that combine or order the elements along axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, Trait, define, each, show_shape, widened
from sampan.runtime.ops.creation import broadcast_to, cast, same_type
from sampan.runtime.ops.elementwise import conjugate, equal, where
from sampan.runtime.ops.layout import drop_dims, expand_dims, slice_axis, with_shape
from sampan.runtime.ops.shapes import normalize_axes, normalize_axis
from sampan.runtime.tensor import Tensor

Axes = tuple[int, ...]


def _reduced_type(x: TensorType, axes: Axes, keepdim: bool) -> TensorType:
    kept = [1 if i in axes else s for i, s in enumerate(x.shape) if keepdim or i not in axes]
    return TensorType(tuple(kept), x.dtype)


def _extreme_type(x: TensorType, axes: Axes, keepdim: bool) -> TensorType:
    if any(symbolic.same(x.shape[axis], 0) for axis in axes):
        message = f"the shape {show_shape(x.shape)} has no elements along the axes {list(axes)}"
        raise invalid(ValueError, message)
    return _reduced_type(x, axes, keepdim)


def _reducer(function: np.ufunc) -> Callable[..., Array]:
    reduce: Any = function.reduce
    return widened(lambda x, axes, keepdim: reduce(x, axes, x.dtype, None, keepdim))


def _kept(x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    return x if keepdim else expand_dims(x, *axes)


def _sum_gradient(grad: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    # A single number broadcasts as it is.
    return broadcast_to(_kept(grad, axes, keepdim) if grad.ndim else grad, x.dims)


def _mean_gradient(grad: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    return _sum_gradient(grad / math.prod(x.dims[axis] for axis in axes), out, x, axes, keepdim)


def _extreme_gradient(grad: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    hits = cast(equal(x, _kept(out, axes, keepdim)), x.dtype)
    return hits * (_kept(grad, axes, keepdim) / reduce_sum(hits, axes, True))


def _product_gradient(grad: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    # The product of the other elements, without dividing by a zero among them.
    zero = equal(x, 0)
    safe, zeros = where(zero, 1, x), cast(zero, dtypes.int64)
    alone = equal(reduce_sum(zeros, axes, True), zeros)
    others = where(alone, reduce_product(safe, axes, True) / safe, 0)
    return _kept(grad, axes, keepdim) * conjugate(others)


def _mean(x: Array, axes: Axes, keepdim: bool) -> Array:
    total = np.add.reduce(x, axes, keepdims=keepdim)  # type: ignore[call-overload]
    return total / (x.size // (total.size or 1))  # type: ignore[no-any-return]


def _reduction(*definition: Any) -> Callable[..., Tensor]:
    op = define(*definition, traits=Trait.REDUCES)

    def reduce(x: Tensor, axes: Any = None, keepdim: bool = False) -> Tensor:
        return apply(op, x, axes=normalize_axes(axes, x.ndim), keepdim=bool(keepdim))

    return reduce


# Each keeps the dtype of its input; `reduce_mean` takes floats only.
reduce_sum = _reduction("sum", _reduced_type, _reducer(np.add), each(_sum_gradient))
reduce_mean = _reduction("mean", _reduced_type, widened(_mean), each(_mean_gradient))
reduce_max = _reduction("max", _extreme_type, _reducer(np.maximum), each(_extreme_gradient), "both")
reduce_min = _reduction("min", _extreme_type, _reducer(np.minimum), each(_extreme_gradient), "both")
reduce_product = _reduction(
    "prod", _reduced_type, _reducer(np.multiply), each(_product_gradient), "inputs"
)


def reduce_any(x: Tensor, axes: Any = None, keepdim: bool = False) -> Tensor:
    """Whether any element along the axes is not zero."""
    return reduce_sum(cast(cast(x, dtypes.bool_), dtypes.int64), axes, keepdim) > 0


def reduce_all(x: Tensor, axes: Any = None, keepdim: bool = False) -> Tensor:
    """Whether no element along the axes is zero."""
    return ~reduce_any(~cast(x, dtypes.bool_), axes, keepdim)


def _sum_to(x: Array, shape: Shape) -> Array:
    axes = tuple(axis for axis, size in enumerate(shape) if size != x.shape[axis])
    return np.add.reduce(x, axes, x.dtype, keepdims=True)  # type: ignore[no-any-return]


# For open sizes, where only the run can tell whether an axis was broadcast.
SUM_TO = define(
    "sum_to",
    lambda x, shape: TensorType(shape, x.dtype),
    _sum_to,
    each(lambda grad, out, x, shape: broadcast_to(grad, x.dims)),
)


def sum_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Sum over the axes along which a tensor of `shape` broadcasts to `x`."""
    dims = x.dims
    if symbolic.same_shape(dims, shape):
        return x
    extra = len(dims) - len(shape)
    ones = [i for i, size in enumerate(shape, extra) if symbolic.same(size, 1)]
    if axes := [*range(extra), *(i for i in ones if not symbolic.same(dims[i], 1))]:
        x = reduce_sum(x, axes, keepdim=bool(ones))
        x = drop_dims(x, *range(extra)) if ones and extra else x
    pairs = zip(x.dims, shape, strict=True)
    if any(isinstance(new, symbolic.Sym) and not symbolic.same(old, new) for old, new in pairs):
        return apply(SUM_TO, x, shape=tuple(shape))
    return with_shape(x, shape)


def _position_type(x: TensorType, axis: int, keepdim: bool) -> TensorType:
    return TensorType(_extreme_type(x, (axis,), keepdim).shape, dtypes.int64)


def _position(name: str, find: Callable[..., Any]) -> Callable[..., Tensor]:
    op = define(name, _position_type, lambda x, axis, keepdim: find(x, axis, keepdims=keepdim))

    def position(x: Tensor, axis: int, keepdim: bool = False) -> Tensor:
        return apply(op, x, axis=normalize_axis(axis, x.ndim), keepdim=bool(keepdim))

    return position


# The first of equal elements wins. These, `cumsum` and `argsort` need at least one axis.
argmax = _position("argmax", np.ndarray.argmax)
argmin = _position("argmin", np.ndarray.argmin)


def _reversed(x: Tensor, axis: int) -> Tensor:
    return slice_axis(x, axis, None, None, -1)


CUMSUM = define(
    "cumsum",
    same_type,
    widened(lambda x, axis: x.cumsum(axis, x.dtype)),
    each(lambda grad, out, x, axis: _reversed(cumsum(_reversed(grad, axis), axis), axis)),
)


def cumsum(x: Tensor, axis: int) -> Tensor:
    """Return the running sum along an axis, in the dtype of `x`."""
    return apply(CUMSUM, x, axis=normalize_axis(axis, x.ndim))


def _argsort(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return x.argsort(axis, "stable")
    backwards = (slice(None),) * (axis % x.ndim) + (slice(None, None, -1),)
    return np.subtract(x.shape[axis] - 1, x[backwards].argsort(axis, "stable")[backwards])  # type: ignore[no-any-return]


ARGSORT = define(
    "argsort", lambda x, axis, descending: TensorType(x.shape, dtypes.int64), widened(_argsort)
)


def argsort(x: Tensor, axis: int, descending: bool = False) -> Tensor:
    """Return the order that sorts an axis. Equal elements keep their order; NaN is largest."""
    return apply(ARGSORT, x, axis=normalize_axis(axis, x.ndim), descending=bool(descending))
