"""Has the engine write the results of a function over tensors, in their own memory."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan.runtime import mutation, ops
from sampan.runtime.context import context
from sampan.runtime.fusion import Call, hook
from sampan.runtime.op import Array
from sampan.runtime.storage import Storage
from sampan.runtime.tensor import Tensor, payload, type_of, wrap

_LINE = 64
_references = sys.getrefcount


def overwritten(
    function: Callable[..., list[Tensor]],
    settings: tuple[Any, ...],
    /,
    done: Tensor,
    *operands: Tensor,
    **attrs: Any,
) -> list[Tensor]:
    """Give a flag that is set, and the new values of the first operands."""
    results = function(*settings, *operands, **attrs)
    if not all(type_of(y).same(type_of(x)) for x, y in zip(operands, results)):
        raise TypeError("a result does not fit the tensor that it is for")
    return [ops.scalar(True, done.dtype), *results]


class Overwrite:
    """A call that has been compiled, and has the memory that it needs."""

    __slots__ = ("_arrays", "_call", "_copies", "_storages")

    def __init__(
        self,
        call: Call,
        arrays: list[Array],
        storages: list[Storage],
        copies: list[tuple[Tensor, Array]],
    ) -> None:
        self._call, self._arrays, self._storages, self._copies = call, arrays, storages, copies

    def run(self) -> bool:
        """Write all the tensors, or none and return False. It may be cut short and redone."""
        # The engine sets the flag with the rest, so it is right wherever an exception comes.
        if not self._arrays[0] and self._call(self._arrays) is None:
            return False
        for storage in self._storages:
            storage.version += 1
        for target, array in self._copies:
            mutation.write(target, wrap(array))
        return True


def prepared(
    function: Callable[..., list[Tensor]],
    settings: tuple[Any, ...],
    targets: Sequence[Tensor],
    read: list[Array],
    attrs: dict[str, Any],
    effort: int,
) -> Overwrite | None:
    """Get `function(*settings, *targets, *read, **attrs)` ready to be written over its `targets`.

    Their values stay as they are. Those with the shape of `read[0]` take its layout.
    """
    model = read[0]
    if context.journal is not None or type(model) is not np.ndarray:
        return None
    if not (hook.is_awake or hook.is_worth_asking(read, effort)):
        return None
    is_turned = not model.flags.c_contiguous and _has_no_gaps(model)
    arrays, storages, copies = [np.zeros((), bool)], [], []
    for target in targets:
        storage = target._storage
        if target._view is not None or type(storage) is not Storage or storage.shared:
            arrays.append(_copy(payload(target)))
            copies.append((target, arrays[-1]))
            continue
        if is_turned and _lies_otherwise(storage.data, model):
            storage.data, storage.version = _copy(storage.data, model), storage.version + 1
        elif not _is_alone(storage):
            storage.data, storage.version = _copy(storage.data), storage.version + 1
        arrays.append(storage.data)
        storages.append(storage)
    arrays += read
    call = hook.find(overwritten, (function, settings), arrays, attrs, effort)
    return call and Overwrite(call, arrays, storages, copies)


def _is_alone(storage: Storage) -> bool:
    """Whether a storage has the only way to its memory.

    Others may be a view, a compiled graph that has kept an input, or a call in another thread.
    Each count includes the reference that is passed.
    """
    if _references(storage.data) > 2 or not storage.data.flags.writeable:
        return False
    if storage.data.base is None:
        return True
    # Every array over some memory refers to the one that owns it.
    is_owned = type(storage.data.base) is np.ndarray and storage.data.base.base is None
    return is_owned and _references(storage.data.base) == 2


def _has_no_gaps(array: Array) -> bool:
    return array.transpose(_order(array)).flags.c_contiguous


def _order(array: Array) -> list[int]:
    return sorted(range(array.ndim), key=array.strides.__getitem__, reverse=True)


def _lies_otherwise(array: Array, model: Array) -> bool:
    is_alike = array.shape == model.shape and array.itemsize == model.itemsize
    return is_alike and array.strides != model.strides


def _copy(array: Array, model: Array | None = None) -> Array:
    """Return a copy that starts a cache line, with the strides of `model` or in C's order."""
    memory = np.empty(array.nbytes + _LINE, np.uint8)
    start, strides = -memory.ctypes.data % _LINE, None if model is None else model.strides
    copy: Array = np.ndarray(array.shape, array.dtype, memory, start, strides)
    copy[...] = array
    return copy
