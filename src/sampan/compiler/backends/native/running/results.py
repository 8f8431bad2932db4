"""Memory for large results. That of a dropped one serves the next, while any such are in use.

Pages that come new from the system take about as long to fill as a kernel takes to run.
"""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.compiler.backends.native.running.memory import allocate
from sampan.runtime.op import Array

# The C allocator is as good for anything smaller.
_LARGE = 1 << 16
# Blocks are rounded up to this many sizes for each power of two.
_SIZES_EACH = 8


class _Lease:
    """Owns a block for the arrays over it, and gives it back when the last of them goes."""

    __slots__ = ("__array_interface__", "_block", "_store")

    def __init__(self, store: "_Store", size: int, interface: dict[str, Any]) -> None:
        self._store, self._block = store, store.take(size)
        self.__array_interface__ = interface | {"data": (self._block[1], False)}

    def __del__(self) -> None:
        if hasattr(self, "_block"):
            self._store.give_back(self._block)


class _Store:
    """Spare blocks by size. With those in use, they are at most a quarter over the peak of use."""

    def __init__(self) -> None:
        self._spare: dict[int, list[tuple[Array, int]]] = {}
        # Threads may miscount these a little, which changes only how much is kept.
        self._used = self._held = self._peak = 0

    def take(self, size: int) -> tuple[Array, int]:
        self._used += size
        try:
            return self._spare[size].pop()
        except LookupError:
            pass
        self._peak = max(self._peak, self._used)
        self._held += size
        for other, blocks in list(self._spare.items()):
            while blocks and self._held > self._peak + self._peak // 4:
                del blocks[-1:]
                self._held -= other
        block = allocate(size)
        return block, block.ctypes.data

    def give_back(self, block: tuple[Array, int]) -> None:
        self._used -= len(block[0])
        self._spare.setdefault(len(block[0]), []).append(block)


# Graphs and their results hold the store, so it goes with the last of them.
_stores: weakref.WeakValueDictionary[None, _Store] = weakref.WeakValueDictionary()


def store() -> _Store:
    """Return the store of blocks, which lasts while something holds it."""
    return _stores.setdefault(None, _Store())


def maker(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    """Return a function that makes arrays which hold anything."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE or dtype.kind not in "biuf":
        return functools.partial(np.empty, shape, dtype)
    step = (1 << size.bit_length() - 1) // _SIZES_EACH
    interface = {"shape": shape, "typestr": dtype.str, "version": 3}
    lease = functools.partial(_Lease, store(), -(-size // step) * step, interface)
    return lambda: np.asarray(lease())
