"""Puts all memory that generated code touches against pages whose use ends the process."""

import contextlib
import ctypes
import math
import mmap
import sys

import numpy as np
import pytest

pytest.importorskip("llvmlite")
if sys.platform == "win32":
    pytest.skip("needs mprotect", allow_module_level=True)

from sampan.compiler.backends import compile_program
from sampan.compiler.backends.native.kernels.tiles import SCRATCH
from sampan.compiler.backends.native.running import memory, plan, runner

SIDES = ("end", "start")
# So wide that no stride steps over it.
_GUARD = 1 << 24
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def empty(shape, dtype, side):
    """Return an array of NaN or -1 that touches a guard on one side."""
    shape = np.atleast_1d(shape).astype(int).tolist()
    size = math.prod(shape) * np.dtype(dtype).itemsize
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    if not 0 <= size < 1 << 30:
        raise MemoryError(f"no test needs {size} bytes")
    pages = np.frombuffer(mmap.mmap(-1, usable + 2 * _GUARD, mmap.MAP_PRIVATE), np.uint8)
    for start in (0, _GUARD + usable):
        assert not _protect(pages.ctypes.data + start, _GUARD, 0)
    start = _GUARD + (usable - size) * (side == "end")
    if size != SCRATCH:
        pages[start : start + size] = 255
    return np.ndarray(shape, dtype, pages, start)


def copy(array, side):
    result = empty(array.shape, array.dtype, side)
    result[...] = array
    return result


class Guarded:
    """A program on the native engine, with its inputs, constants, slots and outputs guarded."""

    def __init__(self, program, side, **options):
        self._side = side
        with self._guarding():
            self._executable = compile_program(program, "native", **options)

    def __getattr__(self, name):
        return getattr(self._executable, name)

    def run(self, arrays):
        with self._guarding():
            return self._executable.run([copy(np.asarray(x), self._side) for x in arrays])

    @contextlib.contextmanager
    def _guarding(self):
        side, run = self._side, runner.Runner.run

        def afresh(self, arrays):
            # The slots of an earlier run may be larger than this one needs.
            self._idle.clear()
            return run(self, arrays)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(runner.Runner, "run", afresh)
            patch.setattr(runner, "maker", lambda shape, dtype: lambda: empty(shape, dtype, side))
            patch.setattr(memory, "allocate", lambda size: empty(size, np.uint8, side))
            patch.setattr(plan, "aligned", lambda array: copy(array, side))
            # Buffers that share a slot start together, but do not end together.
            if side == "end":
                patch.setattr(plan, "share_slots", lambda buffers, _: list(range(len(buffers))))
            yield
