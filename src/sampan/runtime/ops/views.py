"""Views that no engine needs to know: NumPy gives them eagerly, and a graph by other ops."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Array, Op, Shape, each
from sampan.runtime.ops.creation import full, iota, scalar, zeros_like
from sampan.runtime.ops.elementwise import where
from sampan.runtime.ops.gathering import gather, scatter
from sampan.runtime.ops.layout import expand_dims, move_axis, reshape, stack, with_shape
from sampan.runtime.ops.reduction import reduce_all
from sampan.runtime.ops.reinterpretation import BITCAST, bitcast
from sampan.runtime.ops.transcendental import imaginary_part, make_complex, real_part
from sampan.runtime.tensor import Tensor, is_dense


@dataclasses.dataclass(eq=False, slots=True, kw_only=True, repr=False)
class ViewOp(Op):
    """A view that is on the tape and in recipes, but never in a graph."""

    # `compose(x, **attrs)` gives the same elements by other ops.
    compose: Callable[..., Tensor]
    # `strides(strides, x, **attrs)` gives the view's strides in bytes, from those of `x`.
    strides: Callable[..., Shape]
    # `overlaps(**attrs)` is whether an element may appear twice. If so, `restore` takes a further
    # tensor, which is not zero where the view was written.
    overlaps: Callable[..., bool] = lambda **attrs: False


def _checked_by_the_caller(*types: Any, **attrs: Any) -> None:
    pass


def _flat(x: Tensor) -> Tensor:
    return reshape(x, (math.prod(x.dims),))


def _selection(name: str, kernel: Any, compose: Callable[..., Tensor], **rules: Any) -> ViewOp:
    """Define a view that only picks elements."""

    def places(x: Tensor, attrs: dict[str, Any]) -> Tensor:
        return _flat(compose(reshape(iota(math.prod(x.dims)), x.dims), **attrs))

    def gradient(grad: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Tensor:
        blank = full((math.prod(x.dims),), 0, x.dtype)
        return reshape(scatter(blank, [places(x, attrs)], _flat(grad), 0, "add"), x.dims)

    def restore(x: Tensor, view: Tensor, written: Tensor | None = None, /, **attrs: Any) -> Tensor:
        at, old, new = places(x, attrs), _flat(x), _flat(view)
        if written is None or symbolic.same(new.dims[0], 0):
            return reshape(scatter(old, [at], new), x.dims)
        # Each element takes the last of its appearances that was written, and so does its gradient.
        turns = where(_flat(written) != 0, iota(new.dims[0]), -1)
        last = scatter(full(old.dims, -1, dtypes.int64), [at], turns, 0, "maximum")
        return reshape(where(last < 0, old, gather(new, [last])), x.dims)

    return ViewOp(
        name,
        _checked_by_the_caller,
        kernel,
        each(gradient),
        restore=restore,
        compose=compose,
        **rules,
    )


def _diagonal(x: Array, offset: int) -> Array:
    view = x.diagonal(offset, -2, -1)
    view.flags.writeable = x.flags.writeable
    return view


def diagonal_indices(x: Tensor, offset: int) -> list[Tensor]:
    """Return the rows and the columns of a diagonal of the last two axes."""
    row, column = symbolic.maximum(-offset, 0), symbolic.maximum(offset, 0)
    steps = iota(symbolic.maximum(symbolic.minimum(x.dims[-2] - row, x.dims[-1] - column), 0))
    return [steps + row, steps + column]


DIAGONAL = _selection(
    "diagonal",
    _diagonal,
    lambda x, offset: gather(x, diagonal_indices(x, offset), x.ndim - 2),
    strides=lambda strides, x, offset: (*strides[:-2], strides[-2] + strides[-1]),
)


def _windows(x: Array, axis: int, size: int, step: int) -> Array:
    # NumPy's stride tricks do not know the narrow floats.
    every = sliding_window_view(x.view(f"V{x.itemsize}"), size, axis, writeable=x.flags.writeable)
    return every.view(x.dtype)[(*[slice(None)] * axis, slice(None, None, step))]


def _gathered_windows(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    starts = expand_dims(iota((x.dims[axis] - size) // step + 1) * step, 1)
    return move_axis(gather(x, [starts + iota(size)], axis), axis + 1, -1)


WINDOWS = _selection(
    "unfold",
    _windows,
    _gathered_windows,
    strides=lambda strides, x, axis, size, step: (
        *strides[:axis],
        strides[axis] * step,
        *strides[axis + 1 :],
        strides[axis],
    ),
    overlaps=lambda axis, size, step: (step >= size) is not True,
)


def _strided(x: Array, shape: Shape, steps: Shape, start: int) -> Array:
    memory, strides = np.ascontiguousarray(x).view(np.uint8), [n * x.itemsize for n in steps]
    return np.ndarray(shape, x.dtype, memory, start * x.itemsize if all(shape) else 0, strides)


def _gathered_strides(x: Tensor, shape: Shape, steps: Shape, start: int) -> Tensor:
    places = scalar(start, dtypes.int64)
    for size, step in zip(shape, steps, strict=True):
        places = expand_dims(places, -1) + iota(size) * step
    return gather(x, [places])


def _strides_overlap(shape: Shape, steps: Shape, start: int) -> bool:
    if not all(type(number) is int for number in (*shape, *steps)):
        return True
    reach = 0
    for step, size in sorted((abs(step), size) for step, size in zip(steps, shape) if size > 1):
        if step <= reach:
            return True
        reach += step * (size - 1)
    return False


# Of a vector, with `steps` and `start` in elements.
STRIDED = _selection(
    "as_strided",
    _strided,
    _gathered_strides,
    strides=lambda strides, x, shape, steps, start: tuple(step * strides[0] for step in steps),
    overlaps=_strides_overlap,
)


def _with_part(x: Tensor, part: Tensor, imaginary: bool) -> Tensor:
    return make_complex(*((real_part(x), part) if imaginary else (part, imaginary_part(x))))


PART = ViewOp(
    "a part of a complex tensor",
    _checked_by_the_caller,
    lambda x, imaginary: x.imag if imaginary else x.real,
    each(lambda grad, out, x, imaginary: _with_part(zeros_like(x), grad, imaginary)),
    restore=_with_part,
    compose=lambda x, imaginary: imaginary_part(x) if imaginary else real_part(x),
    strides=lambda strides, x, imaginary: strides,
)


def _as_dtype(x: Array, dtype: DType) -> Array:
    try:
        return x.view(dtype.numpy)
    except ValueError:
        # The last axis has gaps. A write finds its way back by `restore`.
        return np.ascontiguousarray(x).view(dtype.numpy)


def _split(x: Tensor) -> Tensor:
    return stack([real_part(x), imaginary_part(x)], -1)


def _joined(x: Tensor) -> Tensor:
    return make_complex(x[..., 0], x[..., 1])


AS_REAL = ViewOp(
    "as_real",
    _checked_by_the_caller,
    lambda x: x[..., None].view(x.real.dtype),
    each(lambda grad, out, x: _joined(grad)),
    restore=lambda x, view: _joined(view),
    compose=_split,
    strides=lambda strides, x: (*strides, x.dtype.itemsize // 2),
)
AS_COMPLEX = ViewOp(
    "as_complex",
    _checked_by_the_caller,
    lambda x: _as_dtype(x, dtypes.complex_of(dtypes.DTYPES[x.dtype]))[..., 0],
    each(lambda grad, out, x: with_shape(_split(grad), x.dims)),
    restore=lambda x, view: with_shape(_split(view), x.dims),
    compose=_joined,
    strides=lambda strides, x: strides[:-1],
)


def _with_bytes(x: Tensor, view: Tensor, dtype: DType) -> Tensor:
    new = with_shape(bitcast(view, x.dtype), x.dims)
    if x.stop_gradient:
        return new
    # Bytes carry no gradient, so the elements that stay the same must keep theirs.
    before, after = (bitcast(expand_dims(y, -1), dtypes.uint8) for y in (x, new))
    return where(reduce_all(before == after, -1), x, new)


AS_DTYPE = ViewOp(
    "a view as another dtype",
    BITCAST.infer,
    _as_dtype,
    restore=_with_bytes,
    compose=bitcast,
    strides=lambda strides, x, dtype: (
        strides if dtype.itemsize == x.dtype.itemsize else (*strides[:-1], dtype.itemsize)
    ),
)


def retyped(op: ViewOp, x: Tensor, **attrs: Any) -> Tensor:
    """Apply a view that reads all the bytes of `x`, in their order, as another dtype."""
    result: Tensor = apply(op, x, **attrs)
    assert result._view is not None
    result._view.dense = is_dense(result._view.parent)
    return result


def reach(shape: Sequence[int], steps: Sequence[int]) -> tuple[int, int]:
    """Return how far below and above the first element these strides lead."""
    ends = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
    return sum(symbolic.minimum(end, 0) for end in ends), sum(symbolic.maximum(e, 0) for e in ends)
