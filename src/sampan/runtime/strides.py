"""The strides that a view has by its recipe, which decide whether a reshape can share memory.

With open sizes the answer may hold for the present ones alone. That matters only to code that
writes, so the conditions are left on the storages, and a write has the graph guarded by them.
So has a result, to which the caller may write.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.op import Shape
from sampan.runtime.ops import layout, views
from sampan.runtime.tensor import Links, Tensor, current, is_dense, is_in_order, payload, view_chain

# Strides are made up from its powers where all that is known is that they fit no other.
_UNRELATED = 1_000_003


class _Comparer:
    """Compares sizes by their present values, and notes the answers that others would change."""

    def __init__(self) -> None:
        self.doubts: list[Any] = []

    def __call__(self, a: Any, b: Any) -> bool:
        answer = symbolic.same(a, b) or a == b
        if not isinstance(answer, symbolic.Sym):
            return bool(answer)
        if answer.hint is not None:
            self.doubts.append(answer)
        return bool(answer.hint)

    def leave_on(self, *tensors: Tensor) -> None:
        for storage in {current(tensor)._storage for tensor in tensors} if self.doubts else ():
            storage.doubts = [*getattr(storage, "doubts", ()), *self.doubts]


def settle_sharing(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    """Guard the conditions that decide whether a result shares memory with another of these."""

    def doubts(tensor: Tensor) -> dict[int, Any]:
        return {doubt.serial: doubt for doubt in getattr(tensor._storage, "doubts", ())}

    holders = collections.Counter(key for x in (*results, *inputs) for key in doubts(x))
    for result in results:
        for key, doubt in doubts(result).items():
            if holders[key] > 1:
                symbolic.concrete(doubt)


def _packed(shape: Sequence[int], last: int) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) * last for axis in range(len(shape)))


def _made_up(shape: Shape, links: Links | None) -> Shape:
    def stride(axis: int) -> int:
        inner = links[axis] if links else None
        return _UNRELATED ** (axis + 1) if inner is None else stride(inner) * shape[inner]

    return tuple(map(stride, range(len(shape))))


def _reshaped(old: Shape, strides: Shape, new: Shape, equal: _Comparer) -> Shape | None:
    """Return the strides with which `new` reads the same elements in order, if there are any."""
    runs: list[list[int]] = []
    for size, stride in zip(old[::-1], strides[::-1], strict=True):
        # Asked first since it is certain more often, whether the size is 1 or not.
        joins = bool(runs) and symbolic.same(stride, runs[-1][0] * runs[-1][1])
        if joins or not equal(size, 1):
            if joins or (runs and equal(stride, runs[-1][0] * runs[-1][1])):
                runs[-1][0] *= size
            else:
                runs.append([size, stride])
    found, left = [], list(new)
    for position, (count, stride) in enumerate(runs, 1):
        taken = 1
        while left and (position == len(runs) or not equal(taken, count)):
            found.append(stride * taken)
            taken *= left.pop()
        if position < len(runs) and not equal(taken, count):
            return _packed(new, 1) if any(equal(size, 0) for size in old) else None
    return (*strides[-1:] * len(left), *found[::-1]) if strides else (1,) * len(new)


def _indexed(strides: Shape, key: layout.Key) -> Shape:
    kept = (n * (part.step or 1) for n, part in zip(strides, key) if type(part) is slice)
    return (*kept, *strides[len(key) :])


def _by_recipe(x: Tensor, equal: _Comparer) -> Shape:
    chain = view_chain(x)
    first = next((n for n, tensor in enumerate(chain) if is_dense(tensor)), len(chain) - 1)
    parent = chain[first]
    if context.recorder is not None:
        context.recorder.before_reading_strides(chain[-1], False)
    if is_dense(parent):
        strides = _packed(parent.dims, parent.dtype.itemsize)
    else:
        strides = _made_up(parent.dims, parent._links)
    for child in chain[:first][::-1]:
        assert child._view is not None
        op, attrs = child._view.op, child._view.attrs
        if isinstance(op, views.ViewOp):
            strides = op.strides(strides, parent, **attrs)
        elif op is layout.TRANSPOSE:
            strides = tuple(strides[axis] for axis in attrs["perm"])
        elif op is layout.INDEX:
            strides = _indexed(strides, attrs["key"])
        else:
            found = _reshaped(parent.dims, strides, child.dims, equal)
            strides = _made_up(child.dims, None) if found is None else found
        parent = child
    return strides


def links_of(x: Tensor) -> Links | None:
    """Describe the strides of a tensor that is not dense, in terms that hold for any size."""
    if is_dense(x := current(x)):
        return None
    equal = _Comparer()
    sizes, strides = x.dims, _by_recipe(x, equal)
    axes = [n for n, size in enumerate(sizes) if not (equal(size, 1) or equal(strides[n], 0))]

    def inner(axis: int) -> int | None:
        fitting = (n for n in axes if equal(strides[axis], strides[n] * sizes[n]))
        return next(fitting, None) if axis in axes else None

    return tuple(map(inner, range(len(sizes))))


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Like `ops.reshape`, but a view wherever strides can describe the result."""
    held = current(x)
    if is_dense(held):
        return apply(layout.RESHAPE, x, shape=layout.resolved(held.dims, shape))  # type: ignore[no-any-return]
    shape, equal = layout.resolved(x.dims, shape), _Comparer()
    if context.recorder is None and view_chain(held)[-1]._dense and is_in_order(held._storage):
        # NumPy has the same strides and the same rule, and is faster.
        with contextlib.suppress(ValueError):
            payload(held).reshape(shape, copy=False)
            return apply(layout.RESHAPE, x, shape=shape)
        return ops.reshape(x, shape)
    shares = _reshaped(x.dims, _by_recipe(held, equal), shape, equal) is not None
    result: Tensor = apply(layout.RESHAPE, x if shares else ops.copy(x), shape=shape)
    equal.leave_on(x, result)
    return result


def contiguous(x: Tensor) -> Tensor:
    """Return `x` if its elements lie in C order with no gaps, and a copy otherwise."""
    equal = _Comparer()
    result = x if _is_packed(x, equal) else ops.copy(x)
    equal.leave_on(x, result)
    return result


def is_contiguous(x: Tensor) -> bool:
    """Whether the elements lie in C order with no gaps."""
    packed = _is_packed(x, equal := _Comparer())
    for doubt in equal.doubts:
        symbolic.concrete(doubt)
    return packed


def _is_packed(x: Tensor, equal: _Comparer) -> bool:
    if is_dense(x := current(x)):
        return True
    return all(map(equal, _by_recipe(x, equal)[::-1], _packed(x.dims, x.dtype.itemsize)[::-1]))


def memory_of(x: Tensor) -> Tensor:
    """Return a vector over the whole storage of `x`, through which gradients reach `x`."""
    if context.recorder is not None:
        context.recorder.before_reading_strides(view_chain(current(x))[-1], True)
    chain = view_chain(current(x))
    whole = chain[0]
    for child, parent in itertools.pairwise(chain):
        assert child._view is not None
        op, attrs = child._view.op, child._view.attrs
        assert op.restore is not None
        if op is layout.TRANSPOSE:
            whole = op.restore(parent, whole, **attrs)
        elif op is layout.RESHAPE:
            whole = reshape(whole, parent.dims)
        elif whole.stop_gradient:
            whole = parent.detach()
        elif parent.stop_gradient:
            # The view is a leaf, or comes from one, which no view of its parent would reach.
            whole = op.restore(parent, whole, **attrs)
        else:
            whole = parent
    whole = apply(layout.RESHAPE, whole, shape=(math.prod(whole.dims),))
    if whole.dtype is x.dtype:
        return whole
    if whole.dtype.is_complex and x.dtype is dtypes.real_of(whole.dtype):
        return reshape(views.retyped(views.AS_REAL, whole), (-1,))
    count = whole.dims[0] * whole.dtype.itemsize // x.dtype.itemsize
    whole = whole[: count * x.dtype.itemsize // whole.dtype.itemsize]
    if x.dtype.is_complex and whole.dtype is dtypes.real_of(x.dtype):
        return views.retyped(views.AS_COMPLEX, reshape(whole, (count, 2)))
    return views.retyped(views.AS_DTYPE, whole, dtype=x.dtype)
