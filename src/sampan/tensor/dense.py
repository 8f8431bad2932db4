"""Paddle's private ways to a tensor's memory, by which loaders hand weights over without a copy."""
# mypy: disable-error-code="misc"

import hashlib
import math
from typing import Any, NoReturn

import numpy as np

from sampan.runtime import mutation, ops
from sampan.runtime.anatomy import storage_of
from sampan.runtime.context import eager_only
from sampan.runtime.dtypes import DType
from sampan.runtime.op import Array
from sampan.runtime.storage import defer, is_deferred
from sampan.runtime.tensor import Tensor, extend_tensor, wrap
from sampan.tensor import creation
from sampan.tensor.spellings import store


def _refuse_reading() -> NoReturn:
    raise ValueError("the tensor has been cleared, and holds no elements")


def _become(tensor: Tensor, source: Tensor) -> None:
    eager_only("exchanging a tensor's memory")
    mutation.take_memory(tensor, source)


class DenseTensor:
    """What `get_tensor()` returns: the older way to read and set a tensor's elements."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def set(self, array: Any, place: Any = None) -> None:
        """Replace the elements, whatever their shape and dtype."""
        store(self._tensor, creation.to_tensor(array, place=place))

    def shape(self) -> list[int]:
        """Return the size of each axis."""
        return list(self._tensor.dims)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._tensor.__array__(dtype, copy)

    def _dtype(self) -> DType:
        return self._tensor.dtype

    def _numel(self) -> int:
        return self._tensor._numel()

    def _is_initialized(self) -> bool:
        return self._tensor._is_initialized()

    def _clear(self) -> None:
        self._tensor._clear()

    def _share_data_with(self, source: "DenseTensor") -> "DenseTensor":
        _become(self._tensor, source._tensor)
        return self


@extend_tensor
class TensorMemory:
    """The members of Tensor that lead to its memory."""

    def get_tensor(self: Tensor) -> DenseTensor:
        """Return a handle whose `set` replaces the elements."""
        return DenseTensor(self)

    def _is_initialized(self: Tensor) -> bool:
        return not is_deferred(storage_of(self))

    def _clear(self: Tensor) -> None:
        # The shape and dtype stay, and so do other tensors over the same memory.
        hollow = wrap(np.broadcast_to(np.zeros((), self.dtype.numpy), self.dims))
        defer(storage_of(hollow), _refuse_reading)
        _become(self, hollow)

    _clear_data = _clear

    def _share_buffer_to(self: Tensor, target: Tensor) -> None:
        _become(target, ops.reshape(self, target.dims))

    def _numel(self: Tensor) -> int:
        return math.prod(self.dims)

    def _grad_ivar(self: Tensor) -> Tensor | None:
        return self.grad

    def _md5sum(self: Tensor) -> str:
        elements = ops.elements(self, "a tensor's checksum")
        return hashlib.md5(elements.tobytes(), usedforsecurity=False).hexdigest()
