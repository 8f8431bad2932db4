"""Ops that read and write parts of a tensor."""

from typing import Any

import numpy as np

from sampan import tensor
from sampan.formats.operators import lists
from sampan.formats.operators.table import add_rows, integer, integers
from sampan.nn import functional
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.ops.layout import ALL, Key
from sampan.runtime.ops.shapes import slice_range
from sampan.runtime.tensor import Tensor

# Files write "to the end" as a large number, which differs between releases.
_FAR = 10**9


def _key(rank: int, axes: Any, starts: Any, ends: Any, steps: Any, dropped: Any) -> Key:
    key: list[Any] = [ALL] * rank
    bounds = zip(axes, integers(starts), integers(ends), integers(steps) or [1] * len(axes))
    for axis, start, end, step in bounds:
        if axis in dropped:
            key[axis] = start
            continue
        step = int(step)
        whole = (start * step >= _FAR) is not True and (abs(start) >= _FAR) is True
        start = None if whole or (step > 0 and symbolic.same(start, 0)) else start
        end = None if ((end if step > 0 else -end) >= _FAR) is True else end
        key[axis] = slice(start, end, None if step == 1 else step)
    return tuple(key)


def _ends(ends: Any, steps: Any, past_first: bool) -> Any:
    """With `past_first`, an end of -1 in a backward slice lies before the first element."""
    if not past_first:
        return ends
    pairs = zip(integers(ends), integers(steps))
    return [symbolic.select(end == -1, -_FAR, end) if step < 0 else end for end, step in pairs]


def _slice(
    x: Any,
    starts: Any,
    ends: Any,
    steps: Any = None,
    *,
    axes: Any,
    decrease_axis: Any = (),
    past_first: bool = False,
    steps_from_end: bool = False,
    **_: Any,
) -> Any:
    ends = _ends(ends, steps, past_first)
    if not isinstance(x, Tensor):
        return lists.part(x, *_key(1, axes, starts, ends, steps, decrease_axis))
    key = list(_key(x.ndim, axes, starts, ends, steps, decrease_axis))
    for axis, part in enumerate(key) if steps_from_end else ():
        if isinstance(part, slice) and (part.step or 1) < -1:
            # The steps are counted from the last element of the range, and not from its first.
            first, _step, count = slice_range(slice(part.start, part.stop, -1), x.dims[axis])
            key[axis] = slice(
                first - symbolic.maximum(count - 1, 0) % -part.step, part.stop, part.step
            )
    return ops.index(x, tuple(key))


def _crop(x: Tensor, shape: Any, offsets: Any) -> Tensor:
    return tensor.crop(x, integers(shape), integers(offsets) or None)


def _set_value(
    x: Tensor,
    value: Tensor | None,
    starts: Any,
    ends: Any,
    steps: Any,
    *,
    axes: Any,
    decrease_axes: Any = (),
    none_axes: Any = (),
    shape: Any = (),
    past_first: bool = False,
    **numbers: Any,
) -> Tensor:
    if value is None:
        values = np.array(next(filter(None, numbers.values())))
        value = ops.as_tensor(values.reshape(shape if values.size > 1 else ()), x.dtype)
    ends = _ends(ends, integers(steps) or [1] * len(axes), past_first)
    key = _key(x.ndim, axes, starts, ends, steps, decrease_axes)
    part = ops.index(x, key)
    # `none_axes` counts the axes of `x` and the new ones alike, before any is dropped.
    old = iter(range(x.ndim))
    places = [None if i in none_axes else next(old) for i in range(x.ndim + len(none_axes))]
    kept = [axis for axis in places if axis not in decrease_axes]
    target = ops.expand_dims(part, *(i for i, axis in enumerate(kept) if axis is None)).dims
    value = ops.drop_dims(value, *range(value.ndim - len(target)))
    value = ops.reshape(ops.broadcast_to(ops.cast(value, x.dtype), target), part.dims)
    return ops.index_update(x, value, key)


def _embedding(ids: Tensor, weight: Tensor, padding_idx: int = -1, **_: Any) -> Tensor:
    return functional.embedding(ids, weight, None if padding_idx < 0 else padding_idx)


def _index_put(x: Tensor, indices: Any, value: Tensor, accumulate: bool = False) -> Tensor:
    if len(indices) == 1 and indices[0].dtype is dtypes.bool_ and value.dims in ((), (1,)):
        value = ops.reshape(value, ())
    return tensor.index_put(x, tuple(indices), value, accumulate)


def _put(
    x: Tensor, index: Tensor, value: Tensor, axis: int, reduce: str, include_self: bool = True
) -> Tensor:
    return tensor.put_along_axis(x, index, value, axis, reduce, include_self, broadcast=False)


def _one_hot(
    x: Tensor, depth: Any, dtype: Any = dtypes.float32, allow_out_of_range: bool = False
) -> Tensor:
    if allow_out_of_range:
        return ops.cast(ops.equal(ops.expand_dims(x, -1), ops.iota(integer(depth))), dtype)
    return ops.cast(functional.one_hot(x, integer(depth)), dtype)


def _sequence_mask(x: Tensor, length: Any, out_dtype: Any) -> Tensor:
    length = integer(length, -1)
    return functional.sequence_mask(x, None if (length < 0) is True else length, out_dtype)


def _bounds(type: str, *names: str) -> str:
    slots = (f"{name}:{type}<{name.title()}Tensor|{name.title()}TensorList*" for name in names)
    return " ".join(slots)


_SET = f"{_bounds('longs', 'starts', 'ends', 'steps')}; axes:longs decrease_axes:longs"
_SET += " none_axes:longs"
_VALUES = "-=fp32_values -=fp64_values -=int32_values -=int64_values -=bool_values"
add_rows(
    {
        f"slice(Input {_bounds('ints', 'starts', 'ends')}; axes:longs/ints"
        " infer_flags:longs/ints decrease_axis:longs/ints) -> Out": _slice,
        f"strided_slice(Input {_bounds('ints', 'starts', 'ends', 'strides')}; axes -=infer_flags"
        " -=decrease_axis) -> Out": _slice,
        "crop=crop_tensor(X shape<Shape|ShapeTensor* offsets<Offsets|OffsetsTensor*) -> Out": _crop,
        f"set_value=-(Input {_SET} shape values) -> Out": lambda x, *bounds, **attrs: _set_value(
            x, None, *bounds, **attrs
        ),
        f"set_value_with_tensor=set_value(Input ValueTensor {_SET} -=shape:longs -=values"
        f" {_VALUES}) -> Out": _set_value,
        "gather(X Index axis<Axis) -> Out": lambda x, index, axis=None: tensor.gather(
            x, index, integer(axis)
        ),
        "gather_nd(X Index) -> Out": tensor.gather_nd,
        "index_select(X Index; axis=dim) -> Out": tensor.index_select,
        "index_sample(X Index) -> Out": tensor.index_sample,
        "take_along_axis(Input Index; axis=Axis) -> Result": ops.take_along_axis,
        "put_along_axis(Input Index Value; axis=Axis reduce=Reduce include_self=Include_self)"
        " -> Result": _put,
        "scatter(X Ids Updates; overwrite) -> Out": tensor.scatter,
        "scatter_nd_add(X Index Updates) -> Out": tensor.scatter_nd_add,
        "index_add(X Index AddValue; axis) -> Out": lambda x, index, value, axis=0: (
            tensor.index_add(x, index, axis, value)
        ),
        "index_put(x indices* value; accumulate) -> out": _index_put,
        "multiplex(X* Ids) -> Out": tensor.multiplex,
        "masked_select(X Mask) -> Y": tensor.masked_select,
        "nonzero=where_index(Condition) -> Out": ops.nonzero,
        "embedding=lookup_table_v2(Ids W; padding_idx:long sparse=-) -> Out": _embedding,
        "embedding_with_scaled_gradient=-(Ids W; padding_idx) -> Out": (
            lambda ids, weight, padding_idx: functional.embedding(
                ids, weight, None if padding_idx < 0 else padding_idx, scale_grad_by_freq=True
            )
        ),
        "lookup_table(Ids W; padding_idx) -> Out": lambda ids, weight, **attrs: _embedding(
            ops.drop_dims(ids, -1), weight, **attrs
        ),
        "one_hot=one_hot_v2(X depth<depth_tensor; -=dtype -=allow_out_of_range) -> Out": _one_hot,
        "sequence_mask(X maxlen<MaxLenTensor; out_dtype) -> Y": _sequence_mask,
        "gather_tree(Ids Parents) -> Out": functional.gather_tree,
    }
)
