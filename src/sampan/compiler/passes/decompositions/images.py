"""Resizing as gathers, and its gradient."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any

from sampan.compiler.passes.decompositions.table import decomposes
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Shape
from sampan.runtime.ops.resize import Scales, cubic_weights, exact_factor
from sampan.runtime.tensor import Tensor

# An axis's old size, its new one, and the scale that was asked for.
_Change = tuple[Any, Any, float | None]


def _positions(old: Any, new: Any, scale: float | None, coordinates: str, real: DType) -> Tensor:
    """Compute where each pixel comes from, with the same roundings as the kernel."""
    steps = ops.cast(ops.iota(new), real)
    if coordinates == "align_corners":
        return steps * ops.scalar(
            symbolic.build("divide", old - 1, symbolic.maximum(new - 1, 1)), real
        )
    ratio = ops.scalar(symbolic.build("divide", old, new) if scale is None else 1 / scale, real)
    if coordinates == "asymmetric":
        return steps * ratio
    centres = (steps + 0.5) * ratio - 0.5
    return (
        _chosen(new == 1, steps - 0.5, centres) if coordinates == "pytorch_half_pixel" else centres
    )


def _chosen(test: Any, then: Tensor, otherwise: Tensor) -> Tensor:
    if isinstance(test, symbolic.Sym):
        return ops.where(ops.scalar(test, dtypes.bool_), then, otherwise)
    return then if test else otherwise


def _pixels(whole: Tensor, old: Any) -> Tensor:
    return ops.minimum(ops.maximum(ops.cast(whole, dtypes.int64), 0), old - 1)


def _whole_factor(old: Any, new: Any, scale: float | None, coordinates: str) -> int | None:
    """Return how often the nearest pixel is repeated, if that is known to be the same for all."""
    factor = exact_factor(old, new, scale)
    return (
        factor
        if factor and coordinates == "asymmetric" and symbolic.same(old * factor, new)
        else None
    )


def _nearest(old: Any, new: Any, scale: float | None, coordinates: str, stays: Any) -> Tensor:
    if factor := _whole_factor(old, new, scale, coordinates):
        return ops.right_shift(ops.iota(new), factor.bit_length() - 1)
    positions = _positions(old, new, scale, coordinates, dtypes.float32)
    whole = ops.floor(positions + 0.5 if coordinates == "align_corners" else positions)
    return _chosen(stays, ops.iota(new), _pixels(whole, old))


def _taps(old: Any, positions: Tensor, mode: str, stays: Any) -> list[tuple[Tensor, Tensor]]:
    """Return the source pixels of each tap along an axis, and their weights."""
    whole = ops.floor(positions)
    t, own = positions - whole, ops.iota(positions.dims[0])
    first, weights = (-1, cubic_weights(t)) if mode == "cubic" else (0, [1 - t, t])
    pixels = (_pixels(whole + step, old) for step in range(first, first + len(weights)))
    return [(_chosen(stays, own, index), weight) for index, weight in zip(pixels, weights)]


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return ops.with_shape(vector, (vector.dims[0], *[1] * (rank - axis - 1)))


def _changes(old: Shape, new: Shape, scales: Scales) -> Iterator[tuple[int, _Change, Any]]:
    """Yield each axis from the last, with its sizes and scale, and whether it stays as it is."""
    for length in (*old, *new):
        symbolic.require(length > 0, ValueError("an empty image cannot be resized"))
    whole_stays = functools.reduce(operator.and_, map(operator.eq, old, new), True)
    for axis in reversed(range(len(new))):
        change = old[axis], new[axis], scales[axis] if scales else None
        yield axis + 2, change, (old[axis] == new[axis]) if change[2] in (None, 1) else whole_stays


@decomposes("resize")
def _resize(x: Tensor, size: Shape, scales: Scales, mode: str, coordinates: str) -> Tensor:
    indices = list[Tensor]()
    for axis, change, stays in _changes(x.dims[2:], size, scales):
        if mode == "nearest":
            indices.insert(0, _along(_nearest(*change, coordinates, stays), axis, x.ndim))
        elif stays is not True:
            taps = _taps(change[0], _positions(*change, coordinates, x.dtype), mode, stays)
            read = [ops.gather(x, [index], axis) for index, _ in taps]
            terms = (part * _along(weight, axis, x.ndim) for part, (_, weight) in zip(read, taps))
            x = _chosen(stays, read[0], functools.reduce(operator.add, terms))
    return ops.gather(x, indices, 2) if indices else x


@decomposes("resize_grad")
def _resize_grad(grad: Tensor, size: Shape, scales: Scales, mode: str, coordinates: str) -> Tensor:
    """A whole factor makes it a sum over blocks. Otherwise each axis is a product with a matrix."""
    changes = list(_changes(size, grad.dims[2:], scales))[::-1]
    factors = [_whole_factor(*change, coordinates) for _, change, _ in changes]
    if mode == "nearest" and all(factors):
        blocks = ops.reshape(grad, (*grad.dims[:2], *itertools.chain(*zip(size, factors))))  # type: ignore[arg-type]
        return ops.reduce_sum(blocks, range(3, blocks.ndim, 2))
    for axis, change, stays in changes:
        if stays is True:
            continue
        one = ops.scalar(1, grad.dtype)
        if mode == "nearest":
            taps = [(_nearest(*change, coordinates, stays), one)]
        else:
            taps = _taps(change[0], _positions(*change, coordinates, grad.dtype), mode, stays)
        sources = ops.expand_dims(ops.iota(change[0]), 1)
        shares = (ops.where(ops.equal(sources, index), weight, 0) for index, weight in taps)
        matrix = functools.reduce(operator.add, shares)
        # With the channels last, each image's lines are the columns of one product.
        image = ops.move_axis(grad, 1, -1)
        before, after = image.dims[: axis - 1], image.dims[axis:]
        product = matrix @ ops.reshape(image, (*before, change[1], math.prod(after)))
        grad = ops.move_axis(ops.reshape(product, (*before, change[0], *after)), -1, 1)
    return grad
