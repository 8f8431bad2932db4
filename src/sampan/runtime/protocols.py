"""How a tensor leaves for Python and other libraries: NumPy, DLPack, pickling, copying, text."""
# mypy: disable-error-code="misc"

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops
from sampan.runtime.context import eager_only, static_program
from sampan.runtime.dispatch import apply
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.names import unique_name
from sampan.runtime.op import Array
from sampan.runtime.ops import views
from sampan.runtime.printing import describe
from sampan.runtime.tensor import Tensor, adopt, extend_tensor, is_real, share, wrap

_NOT_COPIED = ("_grad", "_hooks", "_former")


class _Writable:
    """Offers the memory of a read-only array for writing, and keeps it alive."""

    def __init__(self, array: Array) -> None:
        self.array, interface = array, array.__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


def from_dlpack(source: Any, may_copy: bool = True, writable: bool = False) -> Tensor:
    """Return a tensor over the memory of a DLPack exporter; a copy if that is read-only."""
    eager_only("from_dlpack()")
    array = np.from_dlpack(source)
    if writable:
        array = np.asarray(_Writable(array))
    if not array.flags.writeable:
        if not may_copy:
            raise BufferError("memory that is read-only cannot be shared")
        return wrap(array.copy())
    if array.flags.c_contiguous:
        return _shared(array)
    steps = tuple(stride // array.itemsize for stride in array.strides)
    low, high = views.reach(array.shape, steps)
    lowest = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in steps)]
    memory = np.lib.stride_tricks.as_strided(lowest, (high - low + 1,), (array.itemsize,))
    return apply(views.STRIDED, _shared(memory), shape=array.shape, steps=steps, start=-low)


def _shared(array: Array) -> Tensor:
    tensor = wrap(array)
    tensor._storage.shared = True
    return tensor


def _rebuild(kind: type[Tensor], source: Tensor | Array, stop_gradient: bool) -> Tensor:
    tensor = object.__new__(kind)
    adopt(
        tensor, source if isinstance(source, Tensor) else wrap(np.require(source, None, ["C", "W"]))
    )
    tensor._stop_gradient = stop_gradient
    return tensor


def _attributes(tensor: Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name not in _NOT_COPIED}


@extend_tensor
class TensorProtocols:
    """The conversions of Tensor."""

    def numpy(self: Tensor) -> Array:
        """Return a copy as an array. bfloat16 comes as its uint16 bit patterns, as in Paddle."""
        array = ops.elements(self, "numpy()").copy()
        return array.view(np.uint16) if self.dtype is dtypes.bfloat16 else array

    def tolist(self: Tensor) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return ops.elements(self, "tolist()").tolist()

    def item(self: Tensor, *position: int) -> Any:
        """Return one element as a Python number: the only one, or one by flat or full position."""
        if len(position) == 1:
            return ops.item(ops.reshape(self, (-1,))[position])
        return ops.item(self[position] if position else self)

    def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is not False:
            array = self.numpy() if dtype is None else ops.elements(self, "np.asarray()")
            return array if dtype is None else array.astype(dtype)
        eager_only("sharing memory with NumPy")
        share(self)
        shared = np.asarray(ops.elements(self, "np.asarray()"), dtype, copy=False).view()
        shared.flags.writeable = False
        return shared

    def __dlpack__(self: Tensor, **options: Any) -> Any:
        eager_only("sharing memory through DLPack")
        share(self)
        return ops.elements(self, "DLPack").__dlpack__(**options)

    def __dlpack_device__(self: Tensor) -> tuple[int, int]:
        return ops.elements(self, "DLPack").__dlpack_device__()

    def __reduce_ex__(self: Tensor, protocol: Any) -> tuple[Any, ...]:
        array = ops.elements(self, "pickling").copy()
        return _rebuild, (type(self), array, self.stop_gradient), _attributes(self)

    def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
        if (program := static_program()) and is_real(self):
            twin = memo[id(self)] = program.twin_of(self, memo)
            return twin
        with no_grad():
            twin = memo[id(self)] = _rebuild(type(self), ops.copy(self), self.stop_gradient)
        vars(twin).update(copy.deepcopy(_attributes(self), memo))
        if "_name" in vars(self):
            twin.name = unique_name(f"{self.name}_deepcopy")
        return twin

    def __repr__(self: Tensor) -> str:
        return describe(self)

    def __format__(self: Tensor, spec: str) -> str:
        if self.ndim == 0 or (spec and self.size == 1):
            return format(ops.elements(self, "formatting").item(), spec)
        return format(repr(self), spec)
