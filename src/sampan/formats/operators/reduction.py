"""Ops that combine, order or search the elements along axes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan import tensor
from sampan.formats.operators.table import add_rows, integer, integers
from sampan.runtime import dtypes, ops
from sampan.runtime.dtypes import DType
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor.products import vector_norm


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def compute(
        x: Tensor,
        axes: Any = None,
        axis: Any = None,
        keepdim: bool = False,
        reduce_all: bool = False,
        dtype: DType | None = None,
    ) -> Tensor:
        chosen = None if reduce_all else integers(axis if axes is None else axes) or None
        y = function(ops.cast(x, dtype or x.dtype), axis=chosen, keepdim=keepdim)
        return ops.cast(y, dtype or y.dtype)

    return compute


def _position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def compute(
        x: Tensor, axis: Any, keepdims: bool = False, flatten: bool = False, dtype: Any = None
    ) -> Tensor:
        return function(x, None if flatten else integer(axis), keepdims, dtype or dtypes.int64)

    return compute


def _norm(
    x: Tensor, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False
) -> Tensor:
    return vector_norm(x, porder, None if asvector else axis, keepdim)


def _frobenius(x: Tensor, axes: Any, keep_dim: bool, reduce_all: bool = False) -> Tensor:
    return ops.sqrt(_reduction(tensor.sum)(x * x, axes, keepdim=keep_dim, reduce_all=reduce_all))


def _normalize(x: Tensor, axis: int = 1, epsilon: float = 1e-10) -> tuple[Tensor, Tensor]:
    norm = ops.sqrt(ops.reduce_sum(x * x, axis, True) + epsilon)
    return x / norm, norm


def _scan(
    function: Callable[[Tensor, int], Tensor],
    first: float,
    x: Tensor,
    axis: Any,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """`first` is the result for no elements, with which an exclusive scan starts."""
    if not (x.ndim or flatten):
        return ops.full((), first, x.dtype) if exclusive else x
    x, axis = (tensor.flatten(x), 0) if flatten else (x, int(integer(axis, -1)))
    y = function(tensor.flip(x, axis) if reverse else x, axis)
    if exclusive:
        start = ops.full(replaced(y.dims, axis % y.ndim, 1), first, y.dtype)
        y = ops.slice_axis(ops.concat([start, y], axis), axis, None, -1)
    return tensor.flip(y, axis) if reverse else y


def _cumprod(x: Tensor, dim: int, **attrs: bool) -> Tensor:
    return _scan(tensor.cumprod, 1, x, dim, **attrs)


def _logcumsumexp(x: Tensor, **attrs: Any) -> Tensor:
    # Paddle starts from the lowest finite number.
    return _scan(tensor.logcumsumexp, float(np.finfo(x.dtype.numpy).min), x, **attrs)


def _with_indices(function: Callable[..., Any]) -> Callable[..., tuple[Any, ...]]:
    return lambda x, **attrs: tuple(function(x, **attrs))


def _median(x: Tensor, axis: Any, keepdim: bool = False, mode: str = "avg") -> Any:
    result = tensor.median(x, axis[0] if axis else None, keepdim, mode)
    return result if isinstance(result, Tensor) else tuple(result)


def _nanmedian(x: Tensor, axis: Any = (), keepdim: bool = True, mode: str = "avg") -> Any:
    result = tensor.nanmedian(x, axis[0] if len(axis) == 1 else axis or None, keepdim, mode)
    return result if isinstance(result, Tensor) else tuple(result)


def _clip_by_norm(x: Tensor, max_norm: float) -> Tensor:
    return x * (max_norm / ops.maximum(ops.sqrt(ops.reduce_sum(x * x)), max_norm))


def _sort(x: Tensor, axis: int = -1, descending: bool = False, **_: Any) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return x, ops.scalar(0, dtypes.int64)
    order = ops.argsort(x, axis, descending)
    return ops.take_along_axis(x, order, axis), order


def _top(x: Tensor, k: Any, axis: int = -1, largest: bool = True, **_: Any) -> tuple[Any, ...]:
    return tuple(tensor.topk(x, integer(k), axis, largest))


def _unique(
    x: Tensor, dtype: DType, axis: Any = (), is_sorted: bool = True, **_: bool
) -> tuple[Any, ...]:
    found = tensor.unique(x, True, True, True, axis[0] if axis else None, dtype)
    if is_sorted:
        return tuple(found)
    values, first, inverse, counts = found
    order = ops.argsort(first, 0)
    places = ops.cast(ops.argsort(order, 0), dtype)
    return ops.gather(values, [order]), first[order], places[inverse], counts[order]


def _runs(x: Tensor, dtype: DType, axis: Any = ()) -> tuple[Any, ...]:
    # The op's default is float32, which serves only where no positions are asked for.
    dtype = dtype if dtype.is_integer else dtypes.int64
    return tuple(tensor.unique_consecutive(x, True, True, axis[0] if axis else None, dtype))


_KEEP = "keepdim=keep_dim"
_ALL = f"{_KEEP} -=reduce_all"
_SEARCH = "(X axis:long<; keepdims flatten dtype) -> Out"
add_rows(
    {
        f"sum=reduce_sum(X dim<; dtype=out_dtype {_ALL}) -> Out": _reduction(tensor.sum),
        f"mean=reduce_mean(X dim<; {_ALL}) -> Out": _reduction(tensor.mean),
        f"max=reduce_max(X dim<; {_ALL}) -> Out": _reduction(tensor.max),
        f"min=reduce_min(X dim<; {_ALL}) -> Out": _reduction(tensor.min),
        f"prod=reduce_prod(X dim<; {_KEEP} reduce_all) -> Out": _reduction(tensor.prod),
        f"amax=reduce_amax(X; axis=dim {_ALL}) -> Out": _reduction(tensor.amax),
        f"amin=reduce_amin(X; axis=dim {_ALL}) -> Out": _reduction(tensor.amin),
        f"all=reduce_all(X; axis=dim {_ALL}) -> Out": _reduction(tensor.all),
        f"any=reduce_any(X; axis=dim {_ALL}) -> Out": _reduction(tensor.any),
        "frobenius_norm(X dim<; keep_dim reduce_all) -> Out": _frobenius,
        "logsumexp(X; axis keepdim reduce_all) -> Out": _reduction(tensor.logsumexp),
        "mean_all=mean(X) -> Out": ops.reduce_mean,
        "p_norm(X; porder axis keepdim asvector) -> Out": _norm,
        "norm(X; axis epsilon) -> Out Norm": _normalize,
        f"argmax=arg_max{_SEARCH}": _position(tensor.argmax),
        f"argmin=arg_min{_SEARCH}": _position(tensor.argmin),
        "cumsum(X axis<; flatten exclusive reverse) -> Out": functools.partial(
            _scan, ops.cumsum, 0
        ),
        "cumprod(X; dim exclusive reverse) -> Out": _cumprod,
        "logcumsumexp(X; axis flatten exclusive reverse) -> Out": _logcumsumexp,
        "cummax(x; axis dtype) -> out indices": _with_indices(tensor.cummax),
        "cummin(x; axis dtype) -> out indices": _with_indices(tensor.cummin),
        "kthvalue(X; k axis keepdim) -> Out Indices": _with_indices(tensor.kthvalue),
        "mode(X; axis keepdim) -> Out Indices": _with_indices(tensor.mode),
        "median=-(X; axis keepdim mode) -> Out Indices": _median,
        "nanmedian(X; axis keepdim mode) -> Out MedianIndex": _nanmedian,
        "reduce_as=-(X Target) -> Out": tensor.reduce_as,
        "renorm(X; p axis max_norm) -> Out": tensor.renorm,
        "clip_by_norm(X; max_norm) -> Out": _clip_by_norm,
        "squared_l2_norm(X) -> Out": lambda x: ops.reshape(ops.reduce_sum(x * x), (1,)),
        "histogram(X Weight; bins min max density) -> Out": lambda x, weight, **attrs: (
            tensor.histogram(x, weight=weight, **attrs)
        ),
        "trace(Input; offset axis1 axis2) -> Out": tensor.trace,
        "unique_consecutive(X; axis dtype) -> Out Index Counts": _runs,
        "argsort(X; axis descending stable=-) -> Out Indices": _sort,
        "topk=top_k_v2|top_k(X k<K; axis largest sorted) -> Out Indices": _top,
        "unique(X; axis dtype is_sorted return_index return_inverse return_counts)"
        " -> Out Indices Index Counts": _unique,
        "searchsorted(SortedSequence Values; out_int32 right) -> Out": tensor.searchsorted,
        "bincount(X Weights minlength<) -> Out": lambda x, weights, least: tensor.bincount(
            x, weights, integer(least)
        ),
    }
)
