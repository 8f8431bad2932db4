"""Ops that move elements without computing: reshapes, transposes, slices, joins and padding."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, Trait, define, each, show_shape
from sampan.runtime.ops.creation import copy, zeros_like
from sampan.runtime.ops.shapes import agreed_size, normalize_axis, replaced, slice_range
from sampan.runtime.tensor import Tensor, current, is_dense

# One entry per leading axis: an int drops the axis and a slice keeps it, both by Python's rules.
Key = tuple[Any, ...]
ALL = slice(None)


class Piece(NamedTuple):
    """A gradient that is zero but at `key`, which may end in the index tensors of a `gather`.

    A gradient rule can give one in place of a tensor, and the backward pass joins them.
    """

    grad: Tensor
    key: Key


def _reshape_type(x: TensorType, shape: Shape) -> TensorType:
    negative = any((size < 0) is True for size in shape)
    if negative or symbolic.differ(math.prod(x.shape), math.prod(shape)):
        raise _bad_reshape(x.shape, shape)
    return TensorType(shape, x.dtype)


def _bad_reshape(old: Sequence[int], new: Sequence[int]) -> ValueError:
    shapes = f"{show_shape(old)} cannot be reshaped to {show_shape(new)}"
    return invalid(ValueError, f"a tensor of shape {shapes}")


def _reshape(x: Array, shape: Shape) -> Array:
    result = x.reshape(shape)
    if result.shape != shape:
        raise _bad_reshape(x.shape, shape)
    return result


RESHAPE = define(
    "reshape",
    _reshape_type,
    _reshape,
    each(lambda grad, out, x, shape: reshape(grad, x.dims)),
    restore=lambda source, view, shape: reshape(view, source.dims),
    traits=Trait.MOVES,
)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Give `x` another shape, in which one size may be -1. It is a view where `x` is dense."""
    # Whether memory is shared follows from the recipe and not from strides, so that a graph,
    # which has no strides, can agree with eager code.
    return apply(RESHAPE, x if is_dense(current(x)) else copy(x), shape=resolved(x.dims, shape))


def resolved(old: Shape, new: Sequence[int]) -> Shape:
    """Return the shape `new`, with the size that a -1 in it stands for."""
    new = tuple(new)
    for axis, size in enumerate(new):
        if type(size) is int and size == -1:
            return (*new[:axis], _free_size(old, new, axis), *new[axis + 1 :])
    return new


def _free_size(old: Shape, new: Shape, axis: int) -> Any:
    if context.recorder is None and (divisor := -math.prod(new)) > 0:
        size, rest = divmod(math.prod(old), divisor)
        if not rest:
            return size
    remaining, given = list(old), []
    for size in replaced(new, axis):
        twins = [i for i, other in enumerate(remaining) if symbolic.same(size, other)]
        # Zeros cancel too, so a batch of no boxes keeps the size of one.
        if twins:
            del remaining[twins[0]]
        else:
            given.append(size)
    total, divisor = math.prod(remaining), math.prod(given)
    if (divisor <= 0) is True or symbolic.differ(symbolic.build("remainder", total, divisor), 0):
        raise _bad_reshape(old, new)
    return symbolic.build("floor_divide", total, divisor)


def expand_dims(x: Tensor, *axes: int) -> Tensor:
    """Return a view with an axis of size 1 at each of these positions of the result."""
    shape = list(x.dims)
    ndim = len(shape) + len(axes)
    for axis in sorted([normalize_axis(axis, ndim) for axis in axes]):
        shape.insert(axis, 1)
    return apply(RESHAPE, x, shape=tuple(shape))


def drop_dims(x: Tensor, *axes: int) -> Tensor:
    """Return a view without these axes, which have size 1."""
    shape = list(x.dims)
    if axes:
        dropped = {normalize_axis(axis, len(shape)) for axis in axes}
        shape = [size for axis, size in enumerate(shape) if axis not in dropped]
    return apply(RESHAPE, x, shape=tuple(shape))


def _transpose_type(x: TensorType, perm: tuple[int, ...]) -> TensorType:
    if sorted(perm) != list(range(x.ndim)):
        shape = show_shape(x.shape)
        raise invalid(ValueError, f"{list(perm)} is not an order of the axes of the shape {shape}")
    return TensorType(tuple(x.shape[axis] for axis in perm), x.dtype)


def _untranspose(x: Tensor, perm: tuple[int, ...]) -> Tensor:
    return transpose(x, sorted(range(len(perm)), key=perm.__getitem__))


TRANSPOSE = define(
    "transpose",
    _transpose_type,
    lambda x, perm: x.transpose(perm),
    each(lambda grad, out, x, perm: _untranspose(grad, perm)),
    restore=lambda source, view, perm: _untranspose(view, perm),
    traits=Trait.MOVES,
)


def transpose(x: Tensor, perm: Sequence[int]) -> Tensor:
    """Return a view with the axes in the order `perm`."""
    ndim = x.ndim
    for axis in perm:
        if type(axis) is not int or not 0 <= axis < ndim:
            perm = [normalize_axis(axis, ndim) for axis in perm]
            break
    return apply(TRANSPOSE, x, perm=tuple(perm))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    """Return a view with one axis moved."""
    perm = list(range(ndim := x.ndim))
    perm.insert(normalize_axis(destination, ndim), perm.pop(normalize_axis(source, ndim)))
    return apply(TRANSPOSE, x, perm=tuple(perm))


def _index_type(x: TensorType, key: Key) -> TensorType:
    if len(key) > x.ndim:
        shape = show_shape(x.shape)
        raise invalid(IndexError, f"{len(key)} indices are too many for the shape {shape}")
    sizes = []
    for axis, (part, size) in enumerate(zip(key, x.shape, strict=False)):
        if isinstance(part, slice):
            if symbolic.same(part.step, 0):
                raise invalid(ValueError, "the step of a slice cannot be 0")
            sizes.append(slice_range(part, size)[2])
        elif (part >= size) is True or (part < -size) is True:
            place = f"axis {axis} of the shape {show_shape(x.shape)}"
            raise invalid(IndexError, f"the index {show_shape([part])} is out of range for {place}")
    return TensorType((*sizes, *x.shape[len(key) :]), x.dtype)


INDEX = define(
    "index",
    _index_type,
    # The Ellipsis keeps a single element a view rather than a NumPy scalar.
    lambda x, key: x[(*key, ...)],
    lambda grads, outputs, inputs, needed, key: [Piece(grads[0], key)],
    restore=lambda source, view, key: index_update(source, view, key),
    traits=Trait.MOVES,
)


def index(x: Tensor, key: Key) -> Tensor:
    """Return the view that ints and slices select from the leading axes."""
    result: Tensor = apply(INDEX, x, key=key)
    assert result._view is not None
    dense = True
    for position, part in enumerate(key):
        if type(part) is slice:
            dense = _is_unit(part) and all(map(is_whole, key[position + 1 :]))
            break
    result._view.dense = dense and is_dense(result._view.parent)
    return result


def _is_unit(part: slice) -> bool:
    return part.step is None or symbolic.same(part.step, 1)


def is_whole(part: Any) -> bool:
    """Whether an entry of a key is `:`."""
    return type(part) is slice and part.start is None and part.stop is None and _is_unit(part)


def slice_axis(x: Tensor, axis: int, start: Any, stop: Any, step: int | None = None) -> Tensor:
    """Return a view of a range along one axis."""
    return index(x, (*[ALL] * normalize_axis(axis, x.ndim), slice(start, stop, step)))


def _index_update_type(x: TensorType, value: TensorType, key: Key) -> TensorType:
    _index_type(x, key)
    return x


def _index_update(x: Array, value: Array, key: Key) -> Array:
    result = x.copy()
    result[(*key, ...)] = value
    return result


INDEX_UPDATE = define(
    "index_update",
    _index_update_type,
    _index_update,
    each(
        lambda grad, out, x, value, key: index_update(grad, zeros_like(value), key),
        lambda grad, out, x, value, key: index(grad, key),
    ),
    traits=Trait.MOVES,
)


def index_update(x: Tensor, value: Tensor, key: Key) -> Tensor:
    """Return `x` with the part `key` replaced by `value`, which has that part's exact type."""
    return apply(INDEX_UPDATE, x, value, key=key)


def _concat_type(*parts: TensorType, axis: int) -> TensorType:
    others = [replaced(part.shape, axis) for part in parts]
    sizes = [agreed_size(column) for column in zip(*others, strict=False)]
    ranks = {part.ndim for part in parts}
    if len(ranks) > 1 or 0 in ranks or any(size is None for size in sizes):
        shapes = ", ".join(show_shape(part.shape) for part in parts)
        raise invalid(ValueError, f"the shapes {shapes} cannot be joined along axis {axis}")
    sizes.insert(axis, sum(part.shape[axis] for part in parts))
    return TensorType(tuple(sizes), parts[0].dtype)


def _concat_gradient(
    grads: list[Tensor], outputs: Any, inputs: list[Tensor], needed: list[bool], axis: int
) -> list[Tensor | None]:
    results, start = [], 0
    for part, wanted in zip(inputs, needed, strict=True):
        stop = start + part.dims[axis]
        piece = slice_axis(grads[0], axis, start, stop) if wanted else None
        results.append(None if piece is None else with_shape(piece, part.dims))
        start = stop
    return results


CONCAT = define(
    "concat",
    _concat_type,
    lambda *parts, axis: np.concatenate(parts, axis),
    _concat_gradient,
    traits=Trait.MOVES,
)


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one dtype along an axis that they have."""
    return apply(CONCAT, *parts, axis=normalize_axis(axis, parts[0].ndim))


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one shape and dtype along a new axis."""
    return concat([expand_dims(part, axis) for part in parts], axis)


def with_shape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Restate the open sizes of `x` as `shape`, which is equal but may not provably be."""
    return x if symbolic.same_shape(x.dims, shape) else apply(RESHAPE, x, shape=tuple(shape))


Widths = tuple[tuple[int, int], ...]


def _pad_type(x: TensorType, widths: Widths, value: Any) -> TensorType:
    pairs = zip(x.shape, widths, strict=True)
    return TensorType(tuple(size + before + after for size, (before, after) in pairs), x.dtype)


def _interior(shape: Shape, widths: Widths) -> Key:
    pairs = zip(shape, widths, strict=True)
    return tuple(slice(before, before + size) for size, (before, _) in pairs)


def _pad(x: Array, widths: Widths, value: Any) -> Array:
    shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
    result = np.full(shape, value, x.dtype)
    result[_interior(x.shape, widths)] = x
    return result


PAD = define(
    "pad",
    _pad_type,
    _pad,
    each(
        lambda grad, out, x, widths, value: with_shape(
            index(grad, _interior(x.dims, widths)), x.dims
        )
    ),
)


def pad(x: Tensor, widths: Sequence[Sequence[int]], value: Any = 0) -> Tensor:
    """Surround `x` with a number; `widths` has a non-negative (before, after) for every axis."""
    return apply(PAD, x, widths=tuple((before, after) for before, after in widths), value=value)
