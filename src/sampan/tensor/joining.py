"""Joining tensors, and cutting them into pieces."""

import builtins
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import ops, symbolic
from sampan.runtime.composites import fused
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, show_shape
from sampan.runtime.ops.layout import ALL, INDEX
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.shaping import atleast_1d, atleast_2d, atleast_3d
from sampan.tensor.spellings import api, spelled


def _parts(tensors: Iterable[Tensor]) -> list[Tensor]:
    parts = list(tensors)
    if not parts:
        raise invalid(ValueError, "expected at least one tensor")
    for part in parts:
        if not isinstance(part, Tensor) or part.dtype is not parts[0].dtype:
            return ops.promoted(*parts)
    return parts


@api
def concat(
    x: Sequence[Tensor], axis: Any = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Join tensors along an axis that they have. Empty vectors fit anywhere."""
    parts = _parts(x)
    return ops.concat([p for p in parts if not _is_filler(p.dims)] or parts[:1], ops.as_int(axis))


def _is_filler(dims: tuple[int, ...]) -> bool:
    return len(dims) == 1 and symbolic.same(dims[0], 0)


cat = concatenate = concat


@api
def stack(
    x: Sequence[Tensor], axis: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return _stack(*_parts(x), axis=axis)


def _stacked_arrays(*parts: Array, axis: int) -> list[Array] | None:
    for part in parts:
        if axis != 0 or part.shape != parts[0].shape:
            return None
    return [np.array(parts, order="C")]


def _stack_gradient(grads: Any, outputs: Any, parts: Any, needed: Any, axis: int) -> list[Tensor]:
    leading = (ALL,) * ops.normalize_axis(axis, grads[0].ndim)
    return [ops.index(grads[0], (*leading, position)) for position in range(len(parts))]


@fused("stack", _stack_gradient, saves="", moving=_stacked_arrays)
def _stack(*parts: Tensor, axis: int) -> Tensor:
    dims = parts[0].dims
    axis = ops.normalize_axis(axis, len(dims) + 1)
    if axis == len(dims) or not all(symbolic.same_shape(part.dims, dims) for part in parts[1:]):
        return ops.stack(parts, axis)
    # One reshape in all, instead of one per part.
    return ops.reshape(ops.concat(parts, axis), (*dims[:axis], len(parts), *dims[axis:]))


@api
def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the second axis, or vectors along their only one."""
    parts = _parts(map(atleast_1d, x))
    return ops.concat(parts, 0 if parts[0].ndim == 1 else 1)


@api
def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the first axis; vectors count as rows."""
    return ops.concat(_parts(map(atleast_2d, x)), 0)


row_stack = vstack


@api
def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the third axis."""
    return ops.concat(_parts(map(atleast_3d, x)), 2)


@api
def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Join along the second axis; vectors count as columns."""
    return ops.concat(_parts(p if p.ndim > 1 else atleast_2d(p).T for p in x), 1)


def _cut_array(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    pieces, start, leading = [], 0, (ALL,) * axis
    for size in sizes:
        pieces.append(x[(*leading, builtins.slice(start, start + size))].copy())
        start += size
    return pieces


def _cut_gradient(grads: Any, pieces: Any, inputs: Any, needed: Any, sizes: Any, axis: int) -> Any:
    parts = [ops.zeros_like(piece) if grad is None else grad for grad, piece in zip(grads, pieces)]
    return [ops.concat(parts, axis)]


@fused("split", _cut_gradient, saves="", multiple=True, moving=_cut_array)
def _cut(x: Tensor, *, sizes: Sequence[int], axis: int) -> list[Tensor]:
    pieces, start, leading = [], 0, (ALL,) * axis
    for size in sizes:
        piece = ops.copy(apply(INDEX, x, key=(*leading, builtins.slice(start, start + size))))
        start = start + size
        known = symbolic.same(piece.dims[axis], size)
        pieces.append(piece if known else ops.with_shape(piece, replaced(x.dims, axis, size)))
    return pieces


def _axis_of(x: Tensor, axis: Any) -> tuple[int, int]:
    if not x.ndim:
        raise invalid(ValueError, "a 0-D tensor has no axis to cut")
    axis = ops.normalize_axis(ops.as_int(axis), x.ndim)
    return axis, x.dims[axis]


def split(x: Tensor, num_or_sections: Any, axis: Any = 0, name: str | None = None) -> list[Tensor]:
    """Cut into a number of equal pieces, or into pieces of given sizes, of which one may be -1."""
    axis, total = _axis_of(x, axis)
    if isinstance(num_or_sections, (list, tuple)) or getattr(num_or_sections, "ndim", 0) > 0:
        sizes = list(ops.as_ints(num_or_sections))
        for position, size in enumerate(sizes):
            if symbolic.same(size, -1):
                sizes[position] = total - (sum(sizes) + 1)
                break
    else:
        count = int(ops.as_int(num_or_sections))
        sizes = [total // max(count, 1)] * count
    fits: Any = sum(sizes) == total
    for size in sizes:
        fits = fits & (size >= 0)
    if fits is not True:
        place = f"axis {axis} of the shape {show_shape(x.dims)}"
        check(
            fits, f"{place} cannot be cut into {len(sizes)} pieces of the sizes {show_shape(sizes)}"
        )
    return _cut(x, sizes=tuple(sizes), axis=axis)


@api
def chunk(x: Tensor, chunks: int, axis: Any = 0, name: str | None = None) -> list[Tensor]:
    """Cut into `chunks` equal pieces."""
    return split(x, chunks, axis)


def split_with_sizes(self: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """PyTorch's name for `split` with a list of sizes."""
    return split(self, split_sizes, dim)


@spelled(indices_or_sections="num_or_indices", indices="num_or_indices", sections="num_or_indices")
def tensor_split(
    x: Tensor, num_or_indices: Any, axis: int = 0, name: str | None = None
) -> list[Tensor]:
    """Cut into a number of nearly equal pieces, or at given positions."""
    axis, total = _axis_of(x, axis)
    if not isinstance(num_or_indices, int):
        ends = itertools.pairwise([None, *ops.as_ints(num_or_indices), None])
        return [ops.slice_axis(x, axis, start, stop) for start, stop in ends]
    if num_or_indices <= 0:
        raise invalid(ValueError, f"expected a positive number of pieces, but got {num_or_indices}")
    count = num_or_indices
    return _cut(x, sizes=tuple((total + count - 1 - i) // count for i in range(count)), axis=axis)


def hsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the second axis, or a vector along its only one."""
    return tensor_split(x, num_or_indices, 1 if x.ndim > 1 else 0)


def vsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the first of at least two axes."""
    if x.ndim < 2:
        raise invalid(ValueError, f"expected at least 2 axes, but got {show_shape(x.dims)}")
    return tensor_split(x, num_or_indices, 0)


def dsplit(x: Tensor, num_or_indices: Any, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along the third axis."""
    return tensor_split(x, num_or_indices, 2)


@api
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """Return a view of each position along an axis, without that axis."""
    axis, total = _axis_of(input, axis)
    return [ops.index(input, (*[ALL] * axis, position)) for position in range(total)]


def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """Return a copy of each position along an axis, whose size `num` may state."""
    axis, total = _axis_of(x, axis)
    return [
        ops.drop_dims(piece, axis)
        for piece in split(x, [1] * (total if num is None else num), axis)
    ]


def slice_key(x: Tensor, axes: Any, starts: Any, ends: Any, strides: Any = None) -> tuple[Any, ...]:
    """Return the index that takes a range along each of some axes."""
    axes, starts, ends = map(ops.as_ints, (axes, starts, ends))
    steps = [None] * len(axes) if strides is None else list(map(int, ops.as_ints(strides)))
    if not len(axes) == len(starts) == len(ends) == len(steps):
        counts = f"{len(starts)} starts, {len(ends)} ends and {len(steps)} strides"
        raise invalid(ValueError, f"got {counts} for {len(axes)} axes")
    key = [ALL] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        key[ops.normalize_axis(axis, x.ndim)] = builtins.slice(*bounds)
    return tuple(key)


def slice(input: Tensor, axes: Any, starts: Any, ends: Any) -> Tensor:
    """Return a view of a range along each of some axes."""
    return input[slice_key(input, axes, starts, ends)]


def strided_slice(
    x: Tensor, axes: Any, starts: Any, ends: Any, strides: Any, name: str | None = None
) -> Tensor:
    """Return a view of a range with a step along each of some axes."""
    return x[slice_key(x, axes, starts, ends, strides)]


def narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    """Return a view of `length` positions from `start` along one axis."""
    (axis, total), start, length = _axis_of(input, dim), ops.as_int(start), ops.as_int(length)
    start = symbolic.select(start < 0, start + total, start)
    check(
        (start >= 0) & (length >= 0) & (start + length <= total),
        f"the range leaves axis {axis} of {show_shape(input.dims)}",
    )
    return ops.slice_axis(input, axis, start, start + length)


def crop(x: Tensor, shape: Any = None, offsets: Any = None, name: str | None = None) -> Tensor:
    """Copy the block of `shape` that starts at `offsets`. A size of -1 reaches to the end."""
    sizes = [-1] * x.ndim if shape is None else ops.as_ints(shape)
    starts = [0] * x.ndim if offsets is None else ops.as_ints(offsets)
    if not len(sizes) == len(starts) == x.ndim:
        raise invalid(ValueError, f"expected a size and an offset for each of {x.ndim} axes")
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        x = narrow(x, axis, start, symbolic.select(size == -1, x.dims[axis] - start, size))
    return ops.copy(x)
