"""Softmax, the norms, and the other ops that reduce."""

import math
from typing import Any

from sampan.compiler.passes.decompositions.table import decomposes
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.op import Shape
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor


@decomposes("mean")
def _mean(x: Tensor, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    count = math.prod(x.dims[axis] for axis in axes)
    mean = (ops.reduce_sum(x, axes, True) if axes else x) / count
    return mean if keepdim else ops.drop_dims(mean, *axes)


def _shifted(x: Tensor, axis: int) -> Tensor:
    return x - ops.reduce_max(x, axis, True)


@decomposes("softmax")
def _softmax(x: Tensor, axis: int) -> Tensor:
    if any(symbolic.same(size, 0) for size in x.dims):
        return x
    powers = ops.exp(_shifted(x, axis))
    return powers * (1 / ops.reduce_sum(powers, axis, True))


@decomposes("log_softmax")
def _log_softmax(x: Tensor, axis: int) -> Tensor:
    if any(symbolic.same(size, 0) for size in x.dims):
        return x
    shifted = _shifted(x, axis)
    return shifted - ops.log(ops.reduce_sum(ops.exp(shifted), axis, True))


def _fitted(x: Tensor, shape: Shape) -> Tensor:
    """Return parameters that must have a shape: a mismatch may not be broadcast away."""
    for size, wanted in zip(x.dims, shape, strict=True):
        symbolic.require(
            size == wanted, ValueError("the parameters of a norm do not fit its input")
        )
    return ops.with_shape(x, shape)


@decomposes("layer_norm")
def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float) -> Tensor:
    axes, shape = tuple(range(axis, x.ndim)), x.dims[axis:]
    centred = x - _mean(x, axes, True)
    inverse = 1 / ops.sqrt(_mean(centred * centred, axes, True) + epsilon)
    return centred * inverse * _fitted(scale, shape) + _fitted(bias, shape)  # type: ignore[no-any-return]


@decomposes("batch_norm")
def _batch_norm(x: Tensor, *vectors: Tensor, epsilon: float) -> Tensor:
    scale, bias, mean, variance = (_fitted(vector, x.dims[1:2]) for vector in vectors)
    slope, shape = scale / ops.sqrt(variance + epsilon), (x.dims[1], *[1] * (x.ndim - 2))
    return x * ops.with_shape(slope, shape) + ops.with_shape(bias - mean * slope, shape)


@decomposes("moments")
def _moments(x: Tensor, axes: tuple[int, ...]) -> list[Tensor]:
    mean = ops.reduce_mean(x, axes, True)
    centred = x - mean
    return [ops.drop_dims(mean, *axes), ops.reduce_mean(centred * centred, axes)]


@decomposes("sum_to")
def _sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Each axis becomes two, of which one has the size 1, and the sum goes over the first."""
    sizes: list[Any] = []
    axes = []
    for size, wanted in zip(x.dims, shape, strict=True):
        if not symbolic.same(size, wanted):
            axes.append(len(sizes))
            sizes.append(symbolic.select(size == wanted, 1, size))
        sizes.append(wanted)
    return ops.with_shape(ops.reduce_sum(ops.with_shape(x, sizes), axes) if axes else x, shape)


def _position(extreme: Any, x: Tensor, axis: int, keepdim: bool) -> Tensor:
    size, kept = x.dims[axis], replaced([1] * x.ndim, axis, x.dims[axis])
    hits = ops.equal(x, extreme(x, axis, True))
    if x.dtype.is_inexact:
        # The first NaN wins.
        hits = hits | ops.not_equal(x, x)
    narrow = dtypes.int32 if type(size) is int and size < 2**31 else dtypes.int64
    numbers = ops.reshape(ops.cast(ops.iota(size), narrow), kept)
    first = ops.cast(ops.reduce_min(ops.where(hits, numbers, size), axis, True), dtypes.int64)
    return first if keepdim else ops.drop_dims(first, axis)


@decomposes("argmax")
def _argmax(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return _position(ops.reduce_max, x, axis, keepdim)


@decomposes("argmin")
def _argmin(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return _position(ops.reduce_min, x, axis, keepdim)
