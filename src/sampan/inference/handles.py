"""Handles to a predictor's inputs and outputs."""

import enum
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.formats.description import Declared
from sampan.formats.offsets import SUFFIX
from sampan.inference.holdings import Holdings
from sampan.runtime import dtypes, ops, tensor
from sampan.runtime.context import static_program


class DataType(enum.IntEnum):
    """The element types of handles."""

    FLOAT32, INT64, INT32, UINT8, INT8, FLOAT16, BOOL, FLOAT64, BFLOAT16 = range(9)


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """Return the size of one element."""
    return dtypes.as_dtype(dtype.name.lower()).itemsize


class _Announced(threading.local):
    shape: list[int] | None = None


class Tensor:
    """A named input or output. It stays valid for the life of its predictor."""

    def __init__(
        self, name: str, declared: Declared, holdings: Holdings, position: int, is_input: bool
    ) -> None:
        self._name, self._declared, self._announced = name, declared, _Announced()
        self._holdings, self._position, self._is_input = holdings, position, is_input
        # The handle of its offsets, if it holds sequences end to end.
        self._offsets: Tensor | None = None

    def name(self) -> str:
        """Return the name that the model's file gives it."""
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce the shape of the data to come. `copy_from_cpu` takes that of its array."""
        self._announced.shape = list(ops.as_ints(shape))

    def copy_from_cpu(self, data: Any) -> None:
        """Hold a copy of an array for the next runs."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu takes a NumPy array, but got a {type(data).__name__}")
        program = static_program()
        self._hold(program.now(ops.as_tensor, data) if program else ops.as_tensor(data))

    def share_external_data(self, data: Any) -> None:
        """Hold a tensor itself, so that runs see later changes to it."""
        if not isinstance(data, tensor.Tensor):
            raise TypeError(f"share_external_data takes a tensor, but got a {type(data).__name__}")
        self._hold(data)

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Say at which rows its sequences start and end: `[[0, 3, 5]]` for lengths of 3 and 2."""
        if len(lod) > 1:
            raise ValueError(f"expected one list of offsets, but got {len(lod)} levels of them")
        # Paddle takes offsets for any input, also where no op reads them.
        if self._offsets is not None and len(lod):
            self._offsets.copy_from_cpu(np.array(lod[0], np.int64))

    def lod(self) -> list[list[int]]:
        """Return the offsets of its sequences, or an empty list if it holds none."""
        held = None if self._offsets is None else self._offsets._held(reads=False)
        return [] if held is None else [held.numpy().tolist()]

    def _hold(self, value: "tensor.Tensor") -> None:
        if not self._is_input:
            raise ValueError(f"the handle {self._name!r} is an output, which only run() fills")
        self._announced.shape = None
        self._holdings.fill(self._position, value)

    def _held(self, reads: bool) -> "tensor.Tensor | None":
        if self._is_input:
            return self._holdings.input(self._position)
        return self._holdings.output(self._position, reads)

    def _require(self, value: "tensor.Tensor | None") -> "tensor.Tensor":
        if value is None and self._is_input and self._name.endswith(SUFFIX):
            owner = self._name.removesuffix(SUFFIX)
            raise RuntimeError(f"the input {owner!r} takes sequences: give offsets with set_lod()")
        if value is None:
            raise RuntimeError(
                f"the handle {self._name!r} holds nothing for this thread: "
                "fill every input with copy_from_cpu(), and then call run()"
            )
        return value

    def copy_to_cpu(self) -> np.ndarray[Any, Any]:
        """Return a copy of what it holds."""
        return self._require(self._held(reads=True)).numpy()

    def shape(self) -> list[int]:
        """Return the shape of what it holds, or until then the one that the file declares."""
        if self._is_input and self._announced.shape:
            return list(self._announced.shape)
        held = self._held(reads=False)
        return list(self._declared.shape if held is None else held.dims)

    def type(self) -> DataType:
        """Return the element type."""
        held = self._held(reads=False)
        return DataType[(self._declared if held is None else held).dtype.name]
