"""Ops on lists of tensors. A list is a Python list until a branch or loop makes its length open."""

import dataclasses
from typing import Any

from sampan.formats.operators.table import add_rows, integer, integers
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.ops.shapes import replaced
from sampan.runtime.tensor import Tensor


@dataclasses.dataclass
class Stacked:
    """A list of tensors of one shape, joined along a new first axis."""

    rows: Tensor


TensorList = list[Tensor] | Stacked


def stacked(items: TensorList) -> Tensor:
    """Return the items of a list that is not empty as one tensor."""
    return items.rows if isinstance(items, Stacked) else ops.stack(items)


def part(items: TensorList, key: Any) -> Any:
    """Return `items[key]` for a position or a slice."""
    bounds = (key.start, key.stop) if isinstance(key, slice) else (key,)
    if isinstance(items, list) and not any(isinstance(bound, symbolic.Sym) for bound in bounds):
        return items[key]
    found = ops.index(stacked(items), (key,))
    return Stacked(found) if isinstance(key, slice) else found


def _length(items: TensorList | None) -> Any:
    return items.rows.dims[0] if isinstance(items, Stacked) else len(items or ())


def _write(items: TensorList | None, x: Tensor, position: Tensor) -> TensorList:
    place, items, row = integer(position), items or [], ops.expand_dims(x, 0)
    if isinstance(items, list) and not (items and isinstance(place, symbolic.Sym)):
        return [*items[:place], x, *items[place + 1 :]] if items else [x]
    # An empty list has no shape of its own yet, and takes that of its first item.
    rows = ops.with_shape(stacked(items), (_length(items), *x.dims))
    if symbolic.same(place, rows.dims[0]):
        return Stacked(ops.concat([rows, row]))
    return Stacked(ops.concat([rows[:place], row, rows[place + 1 :]]))


def _join(items: TensorList, axis: int = 0, use_stack: bool = False) -> tuple[Tensor, Tensor]:
    if isinstance(items, list):
        sizes = [1 if use_stack else item.dims[axis] for item in items]
        joined = (ops.stack if use_stack else ops.concat)(items, axis)
        return joined, ops.as_tensor(sizes, dtypes.int32)
    count, *shape = items.rows.dims
    if use_stack:
        return ops.move_axis(items.rows, 0, axis), ops.full([count], 1, dtypes.int32)
    axis = ops.normalize_axis(axis, len(shape))
    merged = replaced(shape, axis, count * shape[axis])
    joined = ops.reshape(ops.move_axis(items.rows, 0, axis), merged)
    return joined, ops.full([count], shape[axis], dtypes.int32)


def _pop(items: TensorList, index: int = -1) -> tuple[TensorList, Tensor]:
    place = index + _length(items) if index < 0 else index
    if isinstance(items, list):
        return items[:place] + items[place + 1 :], items[place]
    return Stacked(ops.concat([items.rows[:place], items.rows[place + 1 :]])), items.rows[place]


add_rows(
    {
        "builtin.combine=-() -> Out": lambda *items: list(items),
        "builtin.split=-(X*) -> Out": tuple,
        "builtin.slice=-(X*; index) -> Out": lambda items, index: items[index],
        "create_array=-() -> Out": list,
        "assign_array=-(X) -> Out": lambda items: items,
        "array_write=write_to_array(Out X I) -> Out": _write,
        "array_read=read_from_array(X I) -> Out": lambda items, at: part(items, integer(at)),
        "array_length=lod_array_length(X) -> Out": lambda items: ops.as_tensor(
            [_length(items)], dtypes.int64
        ),
        "array_pop=-(X; index) -> Rest Out": _pop,
        "array_to_tensor=tensor_array_to_tensor(X; axis use_stack) -> Out OutIndex": _join,
        "slice_array_dense=-(X Starts) -> Out": lambda items, at: part(items, integers(at)[0]),
        "slice_array=-(X Starts Ends) -> Out": lambda items, starts, ends: part(
            items, slice(integers(starts)[0], integers(ends)[0])
        ),
    }
)
