"""Initializers that draw no random numbers."""

from typing import Any

import numpy as np

from sampan.nn.initializer.initializer import Initializer
from sampan.runtime import ops
from sampan.runtime.dtypes import DType
from sampan.runtime.errors import invalid
from sampan.runtime.op import Shape, show_shape
from sampan.runtime.tensor import Tensor


class ConstantInitializer(Initializer):
    """`Constant` with its older arguments."""

    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        if value is None:
            raise invalid(ValueError, "value must be a number, but got None")
        self._value, self._force_cpu = value, force_cpu

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return ops.full(shape, ops.as_number(self._value), dtype)


class Constant(ConstantInitializer):
    """Fills with one number."""

    def __init__(self, value: float = 0.0) -> None:
        super().__init__(value)


class NumpyArrayInitializer(Initializer):
    """`Assign` under its older name."""

    def __init__(self, value: Any) -> None:
        self._value = value.numpy() if isinstance(value, Tensor) else np.asarray(value)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return ops.copy(ops.as_tensor(self._value))


class Assign(NumpyArrayInitializer):
    """Copies an array, list or tensor, whose shape the target takes."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        super().__init__(value)


class Dirac(Initializer):
    """Makes a convolution pass as many channels through unchanged as it can."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if not isinstance(groups, int) or groups < 1:
            raise invalid(ValueError, f"groups must be a positive integer, but got {groups!r}")
        self._groups = groups

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) not in (3, 4, 5) or shape[0] % self._groups:
            wanted = f"a 3-D to 5-D weight whose first axis is a multiple of {self._groups}"
            raise ValueError(f"Dirac needs {wanted}, but got the shape {show_shape(shape)}")
        values = np.zeros(shape, dtype.numpy)
        block = np.eye(shape[0] // self._groups, shape[1])
        centre: Any = (..., *(size // 2 for size in shape[2:]))
        values[centre] = np.tile(block, (self._groups, 1))
        return ops.constant(values)


class Bilinear(Initializer):
    """Makes a transposed convolution upsample."""

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) != 4 or shape[2] != shape[3]:
            wanted = "a 4-D weight with a square kernel"
            raise ValueError(f"Bilinear needs {wanted}, but got the shape {show_shape(shape)}")
        size = shape[3]
        factor = (size + 1) // 2
        centre = 1 - (1 + factor % 2) / (2 * factor)
        position = np.arange(size * size).reshape(size, size)
        # Rows are fractional, which skews the kernel, but gives Paddle's numbers.
        across, down = (1 - abs(at / factor - centre) for at in (position % size, position / size))
        return ops.broadcast_to(ops.as_tensor(across * down), shape)
