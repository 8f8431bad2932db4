"""The same elements in another shape or order, and repetitions of them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.framework.mode import is_saving
from sampan.runtime import dtypes, ops, strides, symbolic
from sampan.runtime.composites import fused, fusible
from sampan.runtime.context import context
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, each, show_shape
from sampan.runtime.ops import ordering
from sampan.runtime.ops.layout import ALL
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor
from sampan.tensor.checks import check
from sampan.tensor.spellings import api, either, spelled


def flat(x: Tensor) -> Tensor:
    """Return `x` as a vector."""
    return x if x.ndim == 1 else ops.reshape(x, (math.prod(x.dims),))


def along(x: Tensor, axis: Any) -> tuple[Tensor, int]:
    """Return a tensor with at least one axis, and that axis. None means all elements in a row."""
    if axis is None:
        return flat(x), 0
    axis = int(axis) if isinstance(axis, Tensor) else axis
    return x if x.ndim else flat(x), ops.normalize_axis(axis, x.ndim)


@spelled(spread="shape")
def reshape(x: Tensor, shape: Any, name: str | None = None) -> Tensor:
    """Give `x` another shape. One size may be -1, and a 0 copies the size of that axis."""
    sizes = ops.as_ints(shape)
    for size in sizes:
        if type(size) is int:
            if not size:
                return strides.reshape(x, _copy_sizes(x.dims, sizes))
        elif _may_be_special(size, isinstance(shape, Tensor)):
            return strides.reshape(x, _resolved_when_run(x.dims, sizes))
    return strides.reshape(x, sizes)


def _may_be_special(size: Any, from_tensor: bool) -> bool:
    """Whether an open size may be -1. One that is computed from other sizes is taken not to be."""
    return size.low < 0 and (from_tensor or size.op in ("symbol", "select"))


def _resolved_when_run(old: Sequence[int], new: Sequence[int]) -> list[int]:
    """The sizes for a shape in which a graph cannot yet see which are 0 or -1."""
    total = math.prod(old)
    copies = [(n == 0) & (total != 0) if isinstance(n, symbolic.Sym) else n == 0 for n in new]
    sizes = [*map(symbolic.select, copies, old, new), *new[len(old) :]]
    given = abs(math.prod(sizes))
    # A size of 0 on each side cancels.
    whole, part = (math.prod(symbolic.maximum(abs(n), 1) for n in side) for side in (old, sizes))
    free = symbolic.select(given == 0, whole // part, total // symbolic.maximum(given, 1))
    return [symbolic.select(size == -1, free, size) for size in sizes]


def _copy_sizes(old: Sequence[int], new: Sequence[int]) -> Sequence[int]:
    if context.recorder is None and 0 not in old and 0 not in new[len(old) :]:
        return [size or old[axis] for axis, size in enumerate(new)]
    if symbolic.same(math.prod(old), 0):
        return new
    if any(symbolic.same(size, 0) for size in new[len(old) :]):
        shapes = f"{show_shape(new)} has no counterpart in {show_shape(old)}"
        raise invalid(ValueError, f"a 0 in the shape {shapes}")
    return [old[axis] if symbolic.same(size, 0) else size for axis, size in enumerate(new)]


@spelled(start_dim="start_axis", end_dim="stop_axis")
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """Merge the axes from `start_axis` to `stop_axis`, both included."""
    dims = x.dims
    start, stop = (
        ops.normalize_axis(start_axis, len(dims)),
        ops.normalize_axis(stop_axis, len(dims)),
    )
    if start > stop:
        raise invalid(ValueError, f"start_axis {start_axis} comes after stop_axis {stop_axis}")
    return strides.reshape(x, (*dims[:start], math.prod(dims[start : stop + 1]), *dims[stop + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """Return all elements as a vector."""
    return flatten(input)


@spelled(sizes="shape")
def unflatten(x: Tensor, axis: int, shape: Any, name: str | None = None) -> Tensor:
    """Split one axis into several."""
    return strides.reshape(
        x, replaced(x.dims, ops.normalize_axis(axis, x.ndim), *ops.as_ints(shape))
    )


@api
def squeeze(x: Tensor, axis: Any = None, name: str | None = None) -> Tensor:
    """Drop those of the given axes, or of all axes, that have size 1."""
    dims = x.dims
    axes = set() if axis is None else {ops.normalize_axis(a, len(dims)) for a in ops.as_ints(axis)}
    if is_saving():
        recorder: Any = context.recorder
        return recorder.squeeze(x, axes)  # type: ignore[no-any-return]
    return ops.drop_dims(x, *[i for i in axes or range(len(dims)) if dims and dims[i] == 1])


@api
def unsqueeze(x: Tensor, axis: Any, name: str | None = None) -> Tensor:
    """Insert axes of size 1, one after the other."""
    if type(axis) is int:
        return ops.expand_dims(x, axis)
    added = [False] * x.ndim
    for position in ops.as_ints(axis):
        added.insert(ops.normalize_axis(position, len(added) + 1), True)
    return ops.expand_dims(x, *(position for position, new in enumerate(added) if new))


def _at_least(inputs: Sequence[Any], *additions: tuple[int, ...]) -> Any:
    tensors = [ops.as_tensor(x) for x in inputs]
    padded = [
        ops.expand_dims(x, *additions[x.ndim]) if x.ndim < len(additions) else x for x in tensors
    ]
    return padded[0] if len(padded) == 1 else padded


def atleast_1d(*inputs: Any, name: str | None = None) -> Any:
    """Give each input at least one axis. Several inputs give a list."""
    return _at_least(inputs, (0,))


def atleast_2d(*inputs: Any, name: str | None = None) -> Any:
    """Give each input at least two axes; a vector becomes a row."""
    return _at_least(inputs, (0, 1), (0,))


def atleast_3d(*inputs: Any, name: str | None = None) -> Any:
    """Give each input at least three axes; [n] becomes [1, n, 1], and [m, n] becomes [m, n, 1]."""
    return _at_least(inputs, (0, 1, 2), (0, 2), (2,))


@api
def _reorder(x: Tensor, perm: Any, name: str | None = None) -> Tensor:
    """Reorder the axes by `perm`, or swap two as in `transpose(x, 0, 1)`. The result is a view."""
    if type(perm) is list and len(perm) == x.ndim:
        return ops.transpose(x, perm)
    order = ops.as_ints(perm)
    return ops.transpose(x, (*order, *range(len(order), x.ndim)))


@spelled(axis0="dim0", axis1="dim1")
def _swap(x: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = (ops.normalize_axis(axis, x.ndim) for axis in (dim0, dim1))
    return ops.transpose(x, [{first: second, second: first}.get(a, a) for a in range(x.ndim)])


transpose = either("transpose", _reorder, _swap, ("dim1", "axis1"))
swapaxes = swapdims = transpose


@spelled(spread="dims")
def permute(input: Tensor, dims: Any) -> Tensor:
    """Return a view with the axes in the order `dims`."""
    return ops.transpose(input, ops.as_ints(dims))


def t(input: Tensor, name: str | None = None) -> Tensor:
    """Transpose a matrix. Scalars and vectors stay as they are."""
    if input.ndim > 2:
        raise invalid(ValueError, f"expected at most 2 axes, but got {show_shape(input.dims)}")
    return input.T


def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """Swap the last two axes."""
    return ops.matrix_transpose(x)


@api
def moveaxis(x: Tensor, source: Any, destination: Any, name: str | None = None) -> Tensor:
    """Move some axes to new positions, keeping the order of the others."""
    old, new = (
        [ops.normalize_axis(a, x.ndim) for a in ops.as_ints(axes)] for axes in (source, destination)
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise invalid(ValueError, f"the axes {source} and {destination} do not pair up one to one")
    moved, others = dict(zip(new, old, strict=True)), (a for a in range(x.ndim) if a not in old)
    return ops.transpose(x, [moved[a] if a in moved else next(others) for a in range(x.ndim)])


@spelled(dims="axis")
@fusible(5)
def flip(x: Tensor, axis: Any, name: str | None = None) -> Tensor:
    """Reverse the order along some axes."""
    axes = {ops.normalize_axis(a, x.ndim) for a in ops.as_ints(axis)}
    return ops.copy(
        ops.index(x, tuple(slice(None, None, -1) if a in axes else ALL for a in range(x.ndim)))
    )


reverse = flip


@spelled(dims="axes")
def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = [0, 1], name: str | None = None) -> Tensor:
    """Turn `k` quarter turns, from the first of two axes toward the second."""
    if len(axes) != 2 or len(ops.normalize_axes(axes, x.ndim)) != 2:
        raise invalid(ValueError, f"expected two different axes, but got {list(axes)}")
    if int(k) % 4 == 0:
        return x
    flipped = flip(x, [[axes[1]], axes, [axes[0]]][int(k) % 4 - 1])
    return ops.copy(_swap(flipped, *axes)) if k % 2 else flipped


@spelled(dims="axis")
@fusible(15)
def roll(x: Tensor, shifts: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """Shift along some axes, or along all elements in a row; what falls off comes back in front."""
    if axis is None or (isinstance(axis, (list, tuple)) and not axis):
        return ops.reshape(roll(flat(x), shifts, 0), x.dims)
    steps, axes = ops.as_ints(shifts), ops.as_ints(axis)
    if len(steps) != len(axes):
        raise invalid(ValueError, f"got {len(steps)} shifts for {len(axes)} axes")
    for step, which in zip(steps, axes, strict=True):
        cut = -step % symbolic.maximum(x.dims[ops.normalize_axis(which, x.ndim)], 1)
        parts = [ops.slice_axis(x, which, cut, None), ops.slice_axis(x, which, None, cut)]
        x = ops.with_shape(ops.concat(parts, which), x.dims)
    return x


@spelled(spread="shape")
def expand(x: Tensor, shape: Any, name: str | None = None) -> Tensor:
    """Repeat axes of size 1 to fill `shape`, in which -1 keeps a size. The result is a copy."""
    sizes, dims = list(ops.as_ints(shape)), x.dims
    for axis in range(-min(len(dims), len(sizes)), 0):
        sizes[axis] = symbolic.select(sizes[axis] == -1, dims[axis], sizes[axis])
    return ops.broadcast_to(x, sizes)


@api
def broadcast_to(x: Tensor, shape: Any, name: str | None = None) -> Tensor:
    """Another name for `expand`."""
    return expand(x, shape)


@api
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Expand `x` to the shape of `y`."""
    return ops.broadcast_to(x, y.dims)


def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Expand each tensor to the shape to which all broadcast."""
    shape = ops.broadcast_shapes(*(x.dims for x in input))
    return [ops.broadcast_to(x, shape) for x in input]


@spelled(dims="repeat_times")
def tile(x: Tensor, repeat_times: Any, name: str | None = None) -> Tensor:
    """Repeat the whole tensor a number of times along each axis, counted from the last."""
    return _tile(x, counts=ops.as_ints(repeat_times))


def _tile_array(x: Array, counts: tuple[int, ...]) -> list[Array] | None:
    # Joining copies beats a broadcast only while they are few.
    if not 0 < len(counts) <= x.ndim or max(counts) > 8 or min(counts) < 1:
        return None
    for axis, count in enumerate(counts, -len(counts)):
        # The last step runs in any case, so that the result is a copy.
        if count != 1 or axis == -1:
            x = np.concatenate([x] * count, axis)
    return [np.asarray(x, None, "C")]


def _tile_gradient(grad: Tensor, out: Tensor, x: Tensor, counts: tuple[int, ...]) -> Tensor:
    if not counts:
        return grad
    dims = (1,) * (len(counts) - x.ndim) + x.dims
    kept = len(dims) - len(counts)
    paired = [size for pair in zip(counts, dims[kept:]) for size in pair]
    return ops.reduce_sum(
        ops.reshape(grad, (*dims[:kept], *paired)), range(kept, kept + len(paired), 2)
    )


@fused("tile", each(_tile_gradient), saves="", moving=_tile_array)
def _tile(x: Tensor, *, counts: tuple[int, ...]) -> Tensor:
    dims = x.dims
    counts, dims = (
        (1,) * (len(dims) - len(counts)) + counts,
        (1,) * (len(counts) - len(dims)) + dims,
    )
    source: list[int] = []
    target: list[int] = []
    for count, size in zip(counts, dims, strict=True):
        if not symbolic.same(count, 1):
            source.append(1)
            target.append(count)
        source.append(size)
        target.append(size)
    repeated = ops.broadcast_to(ops.reshape(x, source), target)
    return ops.reshape(repeated, [count * size for count, size in zip(counts, dims, strict=True)])


@spelled(spread="repeats")
def repeat(input: Tensor, repeats: Any) -> Tensor:
    """PyTorch's name for `tile`."""
    return tile(input, repeats)


@api
@fusible(10)
def repeat_interleave(
    x: Tensor,
    repeats: Any,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each element along an axis, by one count or by a tensor of counts."""
    x, axis = along(x, axis)
    size = x.dims[axis]
    if isinstance(repeats, Tensor) and not symbolic.same(math.prod(repeats.dims), 1):
        counts = ops.broadcast_to(ops.cast(repeats, dtypes.int64), (size,))
        check(ops.item(ops.reduce_all(counts >= 0)), "a count is negative")
        places = ops.iota(ops.item(ops.reduce_sum(counts)))
        result = ops.gather(x, [ordering.search_sorted(ops.cumsum(counts, 0), places, True)], axis)
    else:
        count = ops.as_int(repeats)
        spread = ops.broadcast_to(ops.expand_dims(x, axis + 1), replaced(x.dims, axis, size, count))
        result = ops.reshape(spread, replaced(x.dims, axis, size * count))
    if output_size is not None:
        check(result.dims[axis] == output_size, "output_size is not the sum of the repeats")
    return result
