"""Ops that read and write at positions given by tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, define, show_shape
from sampan.runtime.ops.creation import broadcast_to, cast, iota, scalar
from sampan.runtime.ops.elementwise import equal, where
from sampan.runtime.ops.layout import ALL, Piece, reshape
from sampan.runtime.ops.shapes import broadcast_shapes, normalize_axis, replaced
from sampan.runtime.tensor import Tensor


def _gather_type(x: TensorType, *indices: TensorType, axis: int) -> TensorType:
    if axis + len(indices) > x.ndim:
        count, shape = axis + len(indices), show_shape(x.shape)
        raise invalid(IndexError, f"{count} indices are too many for the shape {shape}")
    picked = broadcast_shapes(*(index.shape for index in indices))
    return TensorType((*x.shape[:axis], *picked, *x.shape[axis + len(indices) :]), x.dtype)


def _out_of_range(x: Array, error: IndexError) -> IndexError:
    return invalid(IndexError, f"{error}, in a tensor of shape {show_shape(x.shape)}")


def _key(axis: int, indices: Sequence[Array]) -> Any:
    return (*[ALL] * axis, *indices)


def _reaches_elements(x: Array, axis: int, indices: Sequence[Array]) -> bool:
    """If another axis is empty no kernel reads an index, so none is out of range."""
    is_indexed = axis + len(indices) <= x.ndim
    return not is_indexed or 0 not in (*x.shape[:axis], *x.shape[axis + len(indices) :])


def _gather(x: Array, *indices: Array, axis: int) -> Array:
    try:
        if len(indices) == 1 and x.ndim:
            return x.take(indices[0], axis)
        return np.array(x[_key(axis, indices)], copy=indices[0].ndim == 0 or None)
    except IndexError as error:
        if _reaches_elements(x, axis, indices):
            raise _out_of_range(x, error) from None
    picked = np.broadcast_shapes(*(index.shape for index in indices))
    return np.empty((*x.shape[:axis], *picked, *x.shape[axis + len(indices) :]), x.dtype)


GATHER = define(
    "gather",
    _gather_type,
    _gather,
    lambda grads, outputs, inputs, needed, axis: [Piece(grads[0], _key(axis, inputs[1:]))],
    "inputs",
)


def _positions(indices: Sequence[Tensor]) -> list[Tensor]:
    for index in indices:
        if not index.dtype.is_integer:
            raise invalid(TypeError, f"indices must be integers, but got {index.dtype.label}")
    return [cast(index, dtypes.int64) for index in indices]


def gather(x: Tensor, indices: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Return `x[:, ..., :, *indices]`, where the indices address the axes from `axis` on.

    The indices broadcast together, and a negative one counts from the end.
    """
    return apply(GATHER, x, *_positions(indices), axis=normalize_axis(axis, x.ndim))


_COMBINERS = {"add": np.add, "maximum": np.maximum, "minimum": np.minimum}


def _scatter_type(
    x: TensorType, values: TensorType, *indices: TensorType, axis: int, combine: str
) -> TensorType:
    _gather_type(x, *indices, axis=axis)
    return x


def _scatter(x: Array, values: Array, *indices: Array, axis: int, combine: str) -> Array:
    result, key = x.copy(), _key(axis, indices)
    try:
        if combine == "assign":
            result[key] = values
        else:
            _COMBINERS[combine].at(result, key, values)
    except IndexError as error:
        if _reaches_elements(x, axis, indices):
            raise _out_of_range(x, error) from None
    return result


def _scatter_gradient(
    grads: list[Tensor], outputs: list[Tensor], inputs: Any, needed: Any, axis: int, combine: str
) -> list[Tensor | None]:
    (grad,), (x, values, *indices) = grads, inputs
    if combine == "add":
        return [grad, gather(grad, indices, axis)]
    if combine == "assign":
        return [scatter(grad, indices, scalar(0, x.dtype), axis), gather(grad, indices, axis)]
    # Elements that tie for the extreme share its gradient.
    kept, won = equal(x, outputs[0]), equal(values, gather(outputs[0], indices, axis))
    share = grad / scatter(cast(kept, x.dtype), indices, cast(won, x.dtype), axis, "add")
    return [where(kept, share, 0), where(won, gather(share, indices, axis), 0)]


SCATTER = define("scatter", _scatter_type, _scatter, _scatter_gradient, "both")


def scatter(
    x: Tensor, indices: Sequence[Tensor], values: Tensor, axis: int = 0, combine: str = "assign"
) -> Tensor:
    """Return `x` with `values` put where `gather` would read, broadcasting them to fit.

    `combine` is "assign" (the last of repeated positions wins), "add", "maximum" or "minimum".
    """
    axis, indices = normalize_axis(axis, x.ndim), _positions(indices)
    types = [TensorType(tensor.dims, tensor.dtype) for tensor in (x, *indices)]
    shape, values = _gather_type(*types, axis=axis).shape, cast(values, x.dtype)
    if not symbolic.same_shape(values.dims, shape):
        values = broadcast_to(values, shape)
    return apply(SCATTER, x, values, *indices, axis=axis, combine=combine)


def _along_axis_type(x: TensorType, index: TensorType, axis: int) -> TensorType:
    if x.ndim != index.ndim:
        shapes = f"{show_shape(index.shape)} do not fit a tensor of {show_shape(x.shape)}"
        raise invalid(ValueError, f"indices of shape {shapes}")
    return TensorType(index.shape, x.dtype)


def along_axis(index: Tensor, axis: int) -> list[Tensor]:
    """Return the indices for `gather` and `scatter` that follow `index` along one axis alone."""
    ones = [1] * index.ndim
    return [
        index if other == axis else reshape(iota(size), replaced(ones, other, size))
        for other, size in enumerate(index.dims)
    ]


def _take_along_axis(x: Array, index: Array, axis: int) -> Array:
    if x.ndim != index.ndim:
        raise ValueError("the ranks differ")
    if not x.ndim:
        raise invalid(IndexError, "a 0-D tensor has no axis to take elements along")
    window = x[tuple([ALL if i == axis else slice(size) for i, size in enumerate(index.shape)])]
    last = x.ndim - 1
    key = [
        index if i == axis else np.arange(size).reshape(size, *[1] * (last - i))
        for i, size in enumerate(window.shape)
    ]
    try:
        return window[tuple(key)]  # type: ignore[no-any-return]
    except IndexError as error:
        raise _out_of_range(x, error) from None


# A form of `gather` that engines and file formats have an op of their own for.
TAKE_ALONG_AXIS = define(
    "take_along_axis",
    _along_axis_type,
    _take_along_axis,
    lambda grads, outputs, inputs, needed, axis: [Piece(grads[0], (*along_axis(inputs[1], axis),))],
    "inputs",
)


def take_along_axis(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """Pick along one axis. `index` has the rank of `x`, and is no larger on the other axes."""
    return apply(TAKE_ALONG_AXIS, x, *_positions([index]), axis=normalize_axis(axis, x.ndim))


NONZERO = define(
    "nonzero",
    lambda x: TensorType((symbolic.open_size(), x.ndim), dtypes.int64),
    lambda x: np.array(x.nonzero(), np.int64).T if x.ndim else np.argwhere(x).astype(np.int64),
)


def nonzero(x: Tensor) -> Tensor:
    """Return the positions of the elements that are not zero, one per row."""
    return apply(NONZERO, x)
