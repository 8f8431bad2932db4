"""Memory for large results. That of a dropped one serves the next, while any such are in use.

Pages that come new from the system take about as long to fill as a kernel takes to run.
"""

import _thread
import bisect
import ctypes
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
_LINE = 64
# A new region is as large as all the others together, within these limits.
_LEAST_REGION, _MOST_REGION = 1 << 22, 1 << 28

# A start, an end, and the region that has those addresses.
Extent = tuple[int, int, Array]


class _Lease(ctypes.c_char * (1 << 46)):  # type: ignore[misc]
    """Owns an extent for the arrays over it, and gives it back when the last of them goes.

    It is a buffer of any size, over which NumPy makes an array sooner than over an interface.
    """

    __slots__ = ("owned",)

    def __del__(self) -> None:
        if hasattr(self, "owned"):
            store, extent = self.owned
            if store.latest.setdefault(extent[1] - extent[0], extent) is not extent:
                store.returned.append(extent)


class _Store:
    """Regions that are cut to size, so that what held activations can next hold gradients."""

    def __init__(self) -> None:
        # The collector may end a lease at any moment, so its extent waits here.
        self.returned: list[Extent] = []
        # One of each size waits here instead, for the next result to find it in the cache.
        self.latest: dict[int, Extent] = {}
        # The free extents by address, for each region from the oldest on. A region's pages cost
        # nothing until they are used, which the first fit keeps to few.
        self._free: dict[int, list[Extent]] = {}
        self._held, self._lock = 0, _thread.allocate_lock()

    def take(self, size: int) -> Extent:
        # It never waits, as the holder may be below a signal handler or gone with a fork.
        if not self._lock.acquire(False):
            return _whole(allocate(size))
        try:
            for other in [*self.latest]:
                if extent := self.latest.pop(other, None):
                    self._join(*extent)
            while self.returned:
                self._join(*self.returned.pop())
            for free in self._free.values():
                for position, (start, end, region) in enumerate(free):
                    if end - start >= size:
                        free[position : position + 1] = [(start + size, end, region)] * (
                            end - start > size
                        )
                        return start, start + size, region
            return self._from_new_region(size)
        finally:
            self._lock.release()

    def _join(self, start: int, end: int, region: Array) -> None:
        free = self._free.get(id(region))
        if free is None:
            return
        first = last = bisect.bisect(free, (start,))
        if last < len(free) and free[last][0] == end:
            end, last = free[last][1], last + 1
        if first and free[first - 1][1] == start:
            start, first = free[first - 1][0], first - 1
        free[first:last] = [(start, end, region)]

    def _from_new_region(self, size: int) -> Extent:
        for key, free in list(self._free.items()):
            if free and free[0][1] - free[0][0] == len(free[0][2]):
                del self._free[key]
                self._held -= len(free.pop()[2])
        start, end, region = _whole(
            allocate(max(size, min(max(self._held, _LEAST_REGION), _MOST_REGION)))
        )
        self._held += len(region)
        self._free[id(region)] = [(start + size, end, region)] * (end - start > size)
        return start, start + size, region


def _whole(region: Array) -> Extent:
    return region.ctypes.data, region.ctypes.data + len(region), region


# Graphs and their results hold the store, so it goes with the last of them.
_stores: weakref.WeakValueDictionary[None, _Store] = weakref.WeakValueDictionary()


def store() -> _Store:
    """Return the store of regions, which lasts while something holds it."""
    return _stores.setdefault(None, _Store())


def maker(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    """Return a function that makes arrays which hold anything."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE or dtype.kind not in "biuf":
        return functools.partial(np.empty, shape, dtype)
    owner, size = store(), -(-size // _LINE) * _LINE

    def make() -> Array:
        extent = owner.latest.pop(size, None) or owner.take(size)
        lease = _Lease.from_address(extent[0])
        lease.owned = owner, extent
        return np.ndarray(shape, dtype, lease)

    return make
