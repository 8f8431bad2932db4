"""Tensors from bytes: those of a buffer, or of a file that is mapped into memory."""

import mmap
import os
from typing import Any

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.context import eager_only
from sampan.runtime.dtypes import DTypeLike
from sampan.runtime.files import PathLike
from sampan.runtime.op import Array
from sampan.runtime.tensor import Tensor, wrap


def _elements(buffer: Any, dtype: DTypeLike, count: int, offset: int) -> Array:
    eager_only("reading a tensor from bytes")
    kind, size = dtypes.as_dtype(dtype), memoryview(buffer).nbytes
    needed = size - offset if count == -1 else count * kind.itemsize
    if not 0 <= offset <= offset + needed <= size or needed % kind.itemsize:
        wanted = "whole" if count == -1 else count
        raise ValueError(
            f"{size} bytes do not hold {wanted} {kind.label} elements from byte {offset} on"
        )
    return np.frombuffer(buffer, kind.numpy, needed // kind.itemsize, offset)


def frombuffer(buffer: Any, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Tensor:
    """Copy `count` elements of a buffer, or all, from the byte `offset` on."""
    return wrap(_elements(buffer, dtype, count, offset).copy())


class MmapStorage:
    """The first `nbytes` of a file, of which only the slices that are asked for are read."""

    def __init__(self, filename: PathLike, nbytes: int) -> None:
        with open(filename, "rb") as file:
            if not 0 <= nbytes <= (size := os.fstat(file.fileno()).st_size):
                raise ValueError(f"paddle.MmapStorage: {filename} has {size} bytes, not {nbytes}")
            self._bytes = mmap.mmap(file.fileno(), nbytes, prot=mmap.PROT_READ) if nbytes else b""

    def get_slice(
        self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """Copy each `step`-th of `stop - start` elements from the byte `start` on; -1 is the end.

        Being a copy, the tensor stays whole when the file is saved over.
        """
        if step < 1 or (stop != -1 and stop < start):
            raise ValueError(f"MmapStorage.get_slice: there is no slice {start}:{stop}:{step}")
        count = -1 if stop == -1 else stop - start
        return wrap(_elements(self._bytes, dtype, count, start)[::step].copy())
