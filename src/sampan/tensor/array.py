"""Tensor arrays: plain lists, and in static mode objects that a loop can grow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import call_user, static_program
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.tensor import Tensor


class TensorArray:
    """The array of a static program.

    It is a tuple of tensors until a position or its length depends on the run. From then on it is
    one tensor with the items along the first axis, so they must have one shape.
    """

    # With `key`, `save`, `get` and `put`, what a branch or loop needs to carry it.
    is_value = True

    def __init__(self, dtype: dtypes.DType) -> None:
        self.dtype, self.key, self._made_in = dtype, id(self), static_program().scope
        self.contents: tuple[Tensor, ...] | Tensor = ()
        # The shape of an item, with 0 for an open size, for when there is none yet.
        self._item: Shape | None = None

    def save(self) -> Callable[[], None]:
        """Return what puts the present contents back."""
        contents = self.contents
        return lambda: setattr(self, "contents", contents)

    def get(self) -> Tensor:
        """Return the items, stacked."""
        if isinstance(self.contents, Tensor):
            return self.contents
        if not self.contents and self._item is None:
            raise ValueError("a tensor array is read before anything is written to it")
        if not self.contents:
            return ops.full((0, *(self._item or ())), 0, self.dtype)
        for item in self.contents:
            _require_alike(item.dims, self.contents[0].dims, True)
        return ops.stack([ops.with_shape(item, self.contents[0].dims) for item in self.contents])

    def put(self, contents: tuple[Tensor, ...] | Tensor) -> None:
        """Replace the contents."""
        static_program().before_block_write(self, self._made_in)
        self.contents = contents

    def count(self) -> Any:
        """Return the number of items."""
        return self.contents.dims[0] if isinstance(self.contents, Tensor) else len(self.contents)

    def read(self, position: Any) -> Tensor:
        """Return a copy of an item."""
        whole = isinstance(self.contents, tuple) and not isinstance(position, symbolic.Sym)
        return ops.copy((self.contents if whole else self.get())[position])

    def write(self, position: Any, x: Tensor) -> None:
        """Replace an item, or add one at the end."""
        if x.dtype is not self.dtype:
            raise TypeError(f"array_write: a {x.dtype.label} for an array of {self.dtype.label}")
        self._item = tuple(0 if isinstance(size, symbolic.Sym) else size for size in x.dims)
        if isinstance(self.contents, tuple) and not isinstance(position, symbolic.Sym):
            self.put((*self.contents[:position], ops.copy(x), *self.contents[position + 1 :]))
            return
        stack, count = self.get(), self.count()
        _require_alike(x.dims, stack.dims[1:], count > 0)
        stack = ops.with_shape(stack, (count, *x.dims))
        self.put(ops.concat([stack[:position], ops.expand_dims(x, 0), stack[position + 1 :]]))


def _require_alike(shape: Shape, others: Shape, when: Any) -> None:
    error = ValueError(
        "the items of a tensor array that a branch, a loop or a computed position uses must have "
        f"one shape, but have {show_shape(shape)} and {show_shape(others)}"
    )
    if len(shape) != len(others):
        raise error
    for size, other in zip(shape, others):
        symbolic.require((size == other) | symbolic.negate(when), error)


def _count(array: Any) -> Any:
    return array.count() if isinstance(array, TensorArray) else call_user(len, array)


def _position(i: Any, limit: Any, api: str) -> Any:
    position = ops.item(i) if isinstance(i, Tensor) else operator.index(i)
    error = IndexError(f"{api}: the position is outside the array")
    symbolic.require((position >= 0) & (position < limit), error)
    return position


def create_array(dtype: dtypes.DTypeLike, initialized_list: Sequence[Tensor] | None = None) -> Any:
    """Return an array, empty or with the given tensors."""
    items = list(initialized_list or ())
    if not all(isinstance(item, Tensor) for item in items):
        raise TypeError("create_array: initialized_list must hold tensors")
    if not static_program():
        return items
    array = TensorArray(dtypes.as_dtype(dtype))
    for position, item in enumerate(items):
        array.write(position, item)
    return array


def array_write(x: Tensor, i: Any, array: Any = None) -> Any:
    """Put `x` at the position `i`, which is at most the length, and return the array."""
    array = create_array(x.dtype) if array is None else array
    position = _position(i, _count(array) + 1, "array_write")
    if isinstance(array, TensorArray):
        array.write(position, x)
    elif position == _count(array):
        call_user(array.append, x)
    else:
        call_user(operator.setitem, array, position, x)
    return array


def array_read(array: Any, i: Any) -> Tensor:
    """Return the item at the position `i`."""
    position = _position(i, _count(array), "array_read")
    if isinstance(array, TensorArray):
        return array.read(position)
    return call_user(operator.getitem, array, position)  # type: ignore[no-any-return]


def array_length(array: Any) -> Any:
    """Return the number of items, which in static mode is a tensor of the shape [1]."""
    count = _count(array)
    return ops.reshape(ops.scalar(count, dtypes.int64), (1,)) if static_program() else count


def tensor_array_to_tensor(
    input: Any, axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Return the items concatenated or stacked along `axis`, and the size of each along it."""
    items = input.contents if isinstance(input, TensorArray) else input
    if not isinstance(items, Tensor):
        sizes = [ops.scalar(item.dims[min(axis, item.ndim - 1)], dtypes.int32) for item in items]
        return (ops.stack if use_stack else ops.concat)(list(items), axis), ops.stack(sizes)
    count, *shape = items.dims
    axis = ops.normalize_axis(axis, len(shape) + use_stack)
    size, moved = shape[min(axis, len(shape) - 1)], ops.move_axis(items, 0, axis)
    if not use_stack:
        moved = ops.reshape(moved, (*shape[:axis], count * size, *shape[axis + 1 :]))
    return ops.copy(moved), ops.broadcast_to(ops.scalar(size, dtypes.int32), (count,))
