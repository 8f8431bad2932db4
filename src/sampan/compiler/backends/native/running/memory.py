"""Buffers, and the memory plan: buffers that are never live together share one slot.

A slot is a block of memory that grows when a run needs more, and is kept for the next run.
"""

from __future__ import annotations

import contextlib
import dataclasses
import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime.op import Array

_ALIGNMENT = 64
# From this size on memory comes straight from the system, which gets it back when it is freed.
_MAPPED = 1 << 18
# Above this size it comes in huge pages, as NumPy's does: a fault for each small one is slower
# than the kernel that fills it.
_HUGE = 1 << 22
_AMPLE = 1 << 28
_PRIVATE = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}


def allocate(size: int) -> Array:
    """Return bytes that start a cache line, and hold anything."""
    if size < _MAPPED:
        block = np.empty(size + _ALIGNMENT, np.uint8)
        return block[-block.ctypes.data % _ALIGNMENT :][:size]
    try:
        pages = mmap.mmap(-1, size, **_PRIVATE)
    except OSError as error:
        raise MemoryError(f"a compiled graph cannot have {size} bytes: {error}") from None
    if size > _HUGE and hasattr(mmap, "MADV_HUGEPAGE"):
        # A kernel that was built without huge pages refuses the advice.
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def grown(capacity: int) -> int:
    """Return the next capacity of a block that keeps its content as it grows."""
    # Mapped pages cost nothing until they are used, while each move fills new ones.
    return max(2 * capacity, min(8 * capacity, _AMPLE)) if capacity >= _MAPPED else 2 * capacity


def aligned(array: Array) -> Array:
    """Return an array in C's order that starts a cache line: this one, or a copy."""
    if array.flags.c_contiguous and not array.ctypes.data % _ALIGNMENT:
        return array
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def empty(shape: Sequence[int], dtype: Any) -> Array:
    """Return an array that starts a cache line, and holds anything."""
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, allocate(size))


@dataclasses.dataclass(eq=False)
class Buffer:
    """Memory of `size` bytes, which may be symbolic. Its address is in a register."""

    size: Any
    # The elements of a constant.
    array: Array | None = None
    register: int | None = None
    # The caller's memory and constants are only read. All other buffers are in slots.
    borrowed: bool = False
    # The first and the last instruction that use it.
    first: int | None = None
    last: int = 0
    # Whether it changes its memory while it is live, by growing or by an exchange with another.
    moves: bool = False
    # Whether it lives only in each thread's scratch memory, a tile at a time.
    handed_on: bool = False
    # Whether it is no memory at all: its address is 0, and each int64 in it is its own position.
    counts: bool = False


def share_slots(buffers: Sequence[Buffer], sizes: Sequence[int]) -> list[int]:
    """Return each buffer's slot, given their likely sizes. Large ones choose first."""
    busy: list[int] = []
    slots = [0] * len(buffers)
    for position in sorted(range(len(buffers)), key=lambda position: -sizes[position]):
        buffer = buffers[position]
        assert buffer.first is not None
        lifetime = (2 << buffer.last) - (1 << buffer.first)
        slot = next((n for n, times in enumerate(busy) if not times & lifetime), len(busy))
        if slot == len(busy):
            busy.append(0)
        busy[slot] |= lifetime
        slots[position] = slot
    return slots
