"""`x[key]` and `x[key] = value`, by NumPy's rules for basic, fancy and boolean indices."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.errors import invalid
from sampan.runtime.mutation import assign, write
from sampan.runtime.op import show_shape
from sampan.runtime.ops.layout import ALL, is_whole
from sampan.runtime.storage import Storage
from sampan.runtime.tensor import Tensor, payload, wrap

_PLAIN = (int, type(None))


class _Selection(NamedTuple):
    """A view of the tensor, and the fancy indices that address its axes from `axis` on."""

    view: Tensor
    indices: list[Tensor]
    axis: int = 0


def get_item(x: Tensor, key: Any) -> Tensor:
    """Return `x[key]`: a view for ints and slices, and a copy for fancy indices."""
    if type(key) is int:
        return ops.index(x, (key,))
    if isinstance(key, Tensor) and key.ndim and x.ndim:
        if key.dtype.is_integer:
            return ops.gather(x, [key])
        if _is_mask(key) and _is_plain(x) and key.dims == x.dims[: key.ndim]:
            return wrap(np.asarray(payload(x)[payload(key)], order="C"))
    parts = _parse(key)
    if {*map(type, parts)} <= {int, slice} and len(parts) <= x.ndim:
        return ops.index(x, _trimmed(parts))
    if _only_adds_an_axis(parts, x.ndim):
        position = parts.index(None)
        return ops.expand_dims(x, position - len(parts) if ... in parts[:position] else position)
    view, indices, axis = _select(x, parts)
    return ops.gather(view, indices, axis) if indices else view


def set_item(x: Tensor, key: Any, value: Any) -> None:
    """Carry out `x[key] = value`."""
    parts, value = _parse(key), ops.as_tensor(value, x.dtype)
    if {*map(type, parts)} <= {int, slice} and _is_plain(x) and _is_plain(value):
        # Whatever NumPy refuses gets its error below.
        with contextlib.suppress(IndexError, ValueError):
            payload(x)[(*parts, ...)] = payload(value)
            x._storage.version += 1
            return
    if len(parts) == 1 and _is_mask(mask := parts[0]) and value.ndim == 0:
        _check_mask(mask, x.dims)
        spread = ops.expand_dims(mask, *range(mask.ndim, x.ndim))
        write(x, ops.with_shape(ops.where(spread, value, x), x.dims))
        return
    view, indices, axis = _select(x, parts)
    rank = view.ndim + (max(index.ndim for index in indices) - len(indices) if indices else 0)
    if value.ndim > rank and all((size != 1) is not True for size in value.dims[: -rank or None]):
        value = ops.drop_dims(value, *range(value.ndim - rank))
    assign(view, ops.scatter(view, indices, value, axis) if indices else value)


def _is_plain(x: Tensor) -> bool:
    """Whether a tensor is no view, and nothing has to know what eager code does with it."""
    return (
        x._view is None
        and context.recorder is context.journal is None
        and (x._stop_gradient or not context.grad_enabled)
        and type(x._storage) is Storage
        and type(x._storage.data) is np.ndarray
    )


def _only_adds_an_axis(parts: list[Any], ndim: int) -> bool:
    """Whether a key is one None among `:` and at most one `...`."""
    new = rest = whole = 0
    for part in parts:
        if part is None:
            new += 1
        elif part is ...:
            rest += 1
        elif is_whole(part):
            whole += 1
        else:
            return False
    return new == 1 and rest <= 1 and whole <= ndim


def _parse(key: Any) -> list[Any]:
    """Return the parts of a key as None, Ellipsis, ints, slices and tensors."""
    if type(key) is list and any(isinstance(p, slice) or p is None or p is ... for p in key):
        key = tuple(key)
    return list(map(_parse_part, key)) if isinstance(key, tuple) else [_parse_part(key)]


def _parse_part(part: Any) -> Any:
    if part is None or part is ... or type(part) is int:
        return part
    if type(part) is slice:
        if type(part.start) in _PLAIN and type(part.stop) in _PLAIN and part.step is None:
            return part
        start, stop = [None if b is None else ops.as_int(b) for b in (part.start, part.stop)]
        return slice(start, stop, None if part.step is None else int(ops.as_int(part.step)))
    if isinstance(part, (int, np.integer)) and not isinstance(part, bool):
        return ops.as_int(part)
    if isinstance(part, (Tensor, np.ndarray, list, tuple, range, bool, np.bool_)):
        empty = isinstance(part, (list, tuple, range)) and not part
        tensor = ops.as_tensor(part, dtypes.int64 if empty else None)
        if not tensor.dtype.is_inexact:
            return ops.item(tensor) if tensor.ndim == 0 and tensor.dtype.is_integer else tensor
    given = f"a {part.dtype.label} tensor" if isinstance(part, Tensor) else type(part).__name__
    expected = "integers, slices, None, ... and integer or bool tensors"
    raise invalid(ValueError, f"a tensor is indexed by {expected}, but got {given}")


def _trimmed(key: list[Any]) -> tuple[Any, ...]:
    while key and is_whole(key[-1]):
        key.pop()
    return tuple(key)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor) and part.dtype is dtypes.bool_


def _check_mask(mask: Tensor, sizes: tuple[int, ...]) -> None:
    if mask.ndim > len(sizes) or any(map(symbolic.differ, mask.dims, sizes)):
        shapes = f"{show_shape(mask.dims)} does not fit axes of the sizes {show_shape(sizes)}"
        raise invalid(IndexError, f"a mask of shape {shapes}")
    for own, size in zip(mask.dims, sizes, strict=False):
        symbolic.require(own == size, IndexError("a mask does not fit the tensor that it indexes"))


def _width(part: Any) -> int:
    return 0 if part is None or part is ... else part.ndim if _is_mask(part) else 1


def _select(x: Tensor, parts: list[Any]) -> _Selection:
    dims = x.dims
    spare = len(dims) - sum(map(_width, parts))
    if spare < 0 or sum(part is ... for part in parts) > 1:
        raise invalid(IndexError, f"there are too many indices for the shape {show_shape(dims)}")
    key: list[Any] = []
    new_axes: list[int] = []
    fancy: dict[int, Tensor] = {}
    axis = 0
    for part in parts:
        if part is ...:
            key += [ALL] * spare
            axis += spare
        elif part is None or (_is_mask(part) and part.ndim == 0):
            if part is not None:
                fancy[axis] = ops.index(ops.nonzero(ops.expand_dims(part, 0)), (ALL, 0))
            new_axes.append(axis)
            axis += 1
        elif isinstance(part, Tensor):
            for index in _indices_of(part, dims[len(key) :]):
                fancy[axis] = index
                key.append(ALL)
                axis += 1
        else:
            key.append(part)
            axis += type(part) is slice
    basic = _trimmed(key)
    view = ops.index(x, basic) if basic or not (fancy or new_axes) else x
    view = ops.expand_dims(view, *new_axes) if new_axes else view
    if not fancy:
        return _Selection(view, [])
    # Fancy indices stay in place when nothing but ints lies between them, and lead otherwise.
    used = [i for i, part in enumerate(parts) if isinstance(part, (Tensor, int))]
    if used[-1] - used[0] == len(used) - 1:
        return _Selection(view, list(fancy.values()), min(fancy))
    order = [*fancy, *(i for i in range(view.ndim) if i not in fancy)]
    return _Selection(ops.transpose(view, order), list(fancy.values()))


def _indices_of(part: Tensor, sizes: tuple[int, ...]) -> list[Tensor]:
    if not _is_mask(part):
        return [part]
    _check_mask(part, sizes)
    positions = ops.nonzero(part)
    return [ops.index(positions, (ALL, axis)) for axis in range(part.ndim)]
