"""Python's operators on tensors. There are no augmented forms: `x += 1` rebinds the name."""
# mypy: disable-error-code="misc"

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from sampan.runtime import indexing, ops, symbolic
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor, extend_tensor

_OPERANDS = (Tensor, int, float, complex, np.ndarray, np.generic, list, tuple, range)
Operator = Callable[[Any, Any], Tensor]


def _operator(name: str, function: Operator, reflected: bool = False) -> Operator:
    def method(self: Tensor, other: Any) -> Tensor:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    # Tracebacks and error messages take the name from the code object.
    names = {"co_name": name, "co_qualname": f"Tensor.{name}"}
    method.__code__ = method.__code__.replace(**names)  # type: ignore[arg-type]
    method.__name__, method.__qualname__ = names.values()
    return method


def _both(name: str, function: Operator) -> tuple[Operator, Operator]:
    return _operator(f"__{name}__", function), _operator(f"__r{name}__", function, True)


@extend_tensor
class TensorOperators:
    """The operators of Tensor."""

    # Gradient rules use these in modules that the type checker reads before this one.
    __mul__: ClassVar[Operator]
    __pow__: ClassVar[Operator]
    __radd__: ClassVar[Operator]
    __sub__: ClassVar[Operator]
    __rtruediv__: ClassVar[Operator]

    __add__, __radd__ = _both("add", ops.add)
    __sub__, __rsub__ = _both("sub", ops.subtract)
    __mul__, __rmul__ = _both("mul", ops.multiply)
    __truediv__, __rtruediv__ = _both("truediv", ops.divide)
    __floordiv__, __rfloordiv__ = _both("floordiv", ops.floor_divide)
    __mod__, __rmod__ = _both("mod", ops.remainder)
    __pow__, __rpow__ = _both("pow", ops.power)
    __matmul__, __rmatmul__ = _both("matmul", ops.matmul)
    __and__, __rand__ = _both("and", ops.bitwise_and)
    __or__, __ror__ = _both("or", ops.bitwise_or)
    __xor__, __rxor__ = _both("xor", ops.bitwise_xor)
    # The shifts take `is_arithmetic` as well, and are with the tensor methods.
    __div__, __rdiv__ = _both("div", ops.divide)
    __eq__: Any = _operator("__eq__", ops.equal)
    __ne__: Any = _operator("__ne__", ops.not_equal)
    __lt__ = _operator("__lt__", ops.less)
    __le__ = _operator("__le__", ops.less_equal)
    __gt__ = _operator("__gt__", ops.greater)
    __ge__ = _operator("__ge__", ops.greater_equal)

    # With this, NumPy leaves `array + tensor` to Tensor and refuses `np.exp(tensor)`.
    __array_ufunc__ = None

    def __neg__(self: Tensor) -> Tensor:
        return ops.negative(self)

    def __pos__(self: Tensor) -> Tensor:
        return self

    def __abs__(self: Tensor) -> Tensor:
        return ops.absolute(self)

    def __invert__(self: Tensor) -> Tensor:
        return ops.bitwise_not(self)

    def __getitem__(self: Tensor, key: Any) -> Tensor:
        return indexing.get_item(self, key)

    def __setitem__(self: Tensor, key: Any, value: Any) -> None:
        indexing.set_item(self, key, value)

    def __len__(self: Tensor) -> int:
        return int(length(self))

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Tensor, value: Any) -> bool:
        return bool(ops.reduce_any(ops.equal(self, value)))

    def __bool__(self: Tensor) -> bool:
        return bool(ops.item(self))

    def __int__(self: Tensor) -> int:
        return int(ops.item(self))

    def __float__(self: Tensor) -> float:
        return float(ops.item(self))

    def __complex__(self: Tensor) -> complex:
        return complex(symbolic.concrete(ops.item(self)))

    __nonzero__ = __bool__
    __index__ = __long__ = __int__


def length(x: Tensor) -> int:
    """Return `len(x)`, leaving an open size open."""
    if not x.ndim:
        raise invalid(TypeError, "a 0-D tensor has no length")
    return x.dims[0]
