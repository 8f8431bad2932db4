"""In-place changes: a write through a view makes a new version of the tensor behind it."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import numpy as np

from sampan.runtime import ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad, set_grad_enabled
from sampan.runtime.locks import turn_at_state
from sampan.runtime.mirror import Mirror
from sampan.runtime.op import show_shape
from sampan.runtime.ops.layout import INDEX, INDEX_UPDATE
from sampan.runtime.ops.views import ViewOp
from sampan.runtime.storage import Storage, hold, is_deferred, resident_mirror
from sampan.runtime.tensor import (
    FORGOTTEN,
    Tensor,
    adopt,
    alias,
    current,
    is_in_order,
    payload,
    tape,
    type_of,
    view_chain,
)

P = ParamSpec("P")


def write(target: Tensor, value: Tensor, *, donate: bool = False) -> None:
    """Give `target` the elements of `value`, which has its shape and dtype.

    With `donate` the caller gives up `value`, and its buffer may replace the target's.
    """
    storage, source = target._storage, value._storage
    if (
        target._view is value._view is None
        and context.recorder is context.journal is None
        and type(storage) is type(source) is Storage
        and (not context.grad_enabled or (target._stop_gradient and value._stop_gradient))
    ):
        # What follows comes to this for statistics, the generator's state and parameters.
        if donate and not storage.shared:
            storage.data = source.data
        else:
            np.copyto(storage.data, source.data)
        storage.version += 1
        return
    target, value = current(target), current(value)
    chain = view_chain(target)
    base, storage, recorder = chain[-1], target._storage, context.recorder
    if context.journal is not None:
        context.journal.before_write(storage)
    if recorder is not None:
        recorder.before_write(base)
        for doubt in getattr(storage, "doubts", ()):
            symbolic.concrete(doubt)
    elif target is not base and not is_in_order(storage):
        # A reshape of such memory may be a copy, and each write to it would then copy the whole.
        storage.data = storage.data.copy()
        storage.version += 1
        target, value = current(target), current(value)
    taped = context.grad_enabled and not (
        value._stop_gradient and target._stop_gradient and base._stop_gradient
    )
    if taped:
        _refuse_leaves(chain)
    if taped and recorder is None and len(chain) == 2 and (own := target._view) and own.op is INDEX:
        # Only the tape needs the new version of the whole, so a loop that writes rows copies none.
        tape(INDEX_UPDATE, own.attrs, [base, value], [whole := alias(storage)])
        base._edge, base._stop_gradient = whole._edge, whole._stop_gradient
    elif taped or recorder is not None or (target is not base and _is_indirect(chain)):
        with set_grad_enabled(taped):
            if len(chain) == 1:
                # Hooks on `value` and on the target must stay apart.
                value = ops.copy(value)
            value = _restored(chain, value)
            if taped and len(chain) > 1 and value._stop_gradient and not base._stop_gradient:
                # The view covers its base, which keeps its history as after a write to a part.
                value = ops.where(True, value, base)
        target, donate = base, len(chain) == 1
        if taped:
            base._edge, base._stop_gradient = value._edge, value._stop_gradient
    if recorder is not None:
        storage.data = payload(value)
    elif type(storage.held) is Mirror or type(value._storage.held) is Mirror:
        _write_mirrored(target, value)
    elif donate and target is base and not storage.shared and value._view is None:
        storage.data = value._storage.data
    elif target is base and is_deferred(storage):
        storage.data = np.array(payload(value), order="C")
    else:
        np.copyto(payload(target), payload(value))
    storage.version += 1


def _overlaps(tensor: Tensor) -> bool:
    view: Any = tensor._view
    return type(view.op) is ViewOp and view.op.overlaps(**view.attrs)


def _is_indirect(chain: list[Tensor]) -> bool:
    """Whether a view holds a copy, or has an element twice, so that NumPy cannot write to it."""
    shares = np.may_share_memory(payload(chain[0]), chain[0]._storage.data)
    return not shares or any(map(_overlaps, chain[:-1]))


def _restored(chain: list[Tensor], value: Tensor) -> Tensor:
    """Return the last tensor of a chain of views, with `value` in place of the first."""
    written = ops.full(value.dims, 1, value.dtype) if any(map(_overlaps, chain[:-1])) else None
    for child, parent in itertools.pairwise(chain):
        view = child._view
        assert view is not None and view.op.restore is not None
        marks = [written] if _overlaps(child) else []
        value = view.op.restore(parent, value, *marks, **view.attrs)
        if written is not None:
            written = view.op.restore(ops.zeros_like(parent), written, *marks, **view.attrs)
    return value


def _write_mirrored(target: Tensor, value: Tensor) -> None:
    storage = target._storage
    if target._view is not None or storage.shared:
        np.copyto(payload(target), payload(value))
        # The host now has the only good elements.
        storage.data = storage.data
    elif value._view is None and (mirror := resident_mirror(value._storage)) is not None:
        hold(storage, mirror.copy())
    else:
        storage.data = np.array(payload(value), order="C")


def _refuse_leaves(chain: list[Tensor]) -> None:
    if any(not tensor._stop_gradient and tensor._edge is None for tensor in chain):
        message = "a leaf tensor that needs a gradient cannot be changed in place outside no_grad()"
        raise invalid(ValueError, message)


def assign(target: Tensor, value: Any) -> None:
    """Write anything that converts and broadcasts to the dtype and shape of `target`."""
    value = ops.as_tensor(value, target.dtype)
    if not symbolic.same_shape(value.dims, target.dims):
        value = ops.broadcast_to(value, target.dims)
    write(target, value)


def rebind(tensor: Tensor, function: Callable[[Tensor], Tensor]) -> None:
    """Turn `tensor` into `function(tensor)`, whose shape or dtype may differ."""
    tensor = current(tensor)
    if context.recorder is not None:
        context.recorder.before_change(tensor, "layout")
    if context.grad_enabled:
        _refuse_leaves([tensor])
    former = alias(tensor._storage)
    adopt(former, tensor)
    former._former, stopped = tensor._former, tensor._stop_gradient
    adopt(tensor, current(function(former)))
    tensor._former = former
    if not context.grad_enabled and former._edge is None:
        tensor._stop_gradient = stopped


def take_memory(tensor: Tensor, source: Tensor) -> None:
    """Put `tensor`, with its history, over the memory of `source`. Its views keep the old one."""
    tensor, recorder = current(tensor), context.recorder
    with no_grad():
        if recorder is None:
            source = detach(source)
            if not type_of(source).same(type_of(tensor)):
                tensor._edge = None
            tensor._storage, tensor._view = source._storage, source._view
            tensor._dense, tensor._links, tensor._former = source._dense, source._links, FORGOTTEN
        elif not type_of(source).same(type_of(tensor)):
            rebind(tensor, lambda former: detach(source))
        else:
            recorder.before_sharing()
            write(tensor, source)


def detach(tensor: Tensor) -> Tensor:
    """Return a tensor over the same elements, with no history."""
    if tensor._view is None and context.recorder is None and tensor._dense:
        return alias(tensor._storage)
    chain = view_chain(current(tensor))
    result = alias(chain[-1]._storage)
    if not chain[-1]._dense:
        result._dense, result._links = False, chain[-1]._links
    for child in chain[-2::-1]:
        view = child._view
        assert view is not None
        result = apply(view.op, result, **view.attrs)
        assert result._view is not None
        result._view.dense = view.dense
    return result


def held_constant(value: Any) -> Any:
    """Return an argument so that it gets no gradient, if it is a tensor."""
    return detach(value) if isinstance(value, Tensor) and not value.stop_gradient else value


def in_place(
    function: Callable[Concatenate[Tensor, P], Tensor], *, retypes: bool = False
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """Derive the in-place form of an API (`add_` from `add`).

    With `retypes` the result may have another shape or dtype, as for `reshape_` and `cast_`.
    """

    def computed(x: Tensor, args: Any, kwargs: Any) -> Tensor:
        operands: list[Any] = [x, *args]
        if context.grad_enabled and any(
            isinstance(item, Tensor) and not item.stop_gradient
            for item in (*operands, *kwargs.values())
        ):
            # The gradient rule may need the elements that are about to be overwritten.
            old = ops.copy(x)
            operands = [old if item is x else item for item in operands]
        result = ops.cast(function(*operands, **kwargs), x.dtype)
        if symbolic.same_shape(result.dims, x.dims):
            return result
        if result.ndim != x.ndim or any(map(symbolic.differ, result.dims, x.dims)):
            shapes = f"{show_shape(result.dims)} does not fit a tensor of {show_shape(x.dims)}"
            raise ValueError(f"paddle.{function.__name__}_: a result of shape {shapes}")
        return ops.broadcast_to(result, x.dims)

    @functools.wraps(function)
    def changed(x: Tensor, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        if retypes:
            rebind(x, lambda former: function(former, *args, **kwargs))
            return x
        version = x._storage.version
        result = computed(x, args, kwargs)
        with turn_at_state():
            if x._storage.version != version and context.recorder is None:
                # Another thread has written it meanwhile.
                result = computed(x, args, kwargs)
            write(x, result)
        return x

    changed.__name__ = changed.__qualname__ = f"{function.__name__}_"
    changed.__doc__ = f"The in-place form of `{function.__name__}`."
    return changed
