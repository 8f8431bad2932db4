"""What a tensor is: its shape, its kind of element, and conversion to other dtypes."""

import math
from typing import Any

import numpy as np

from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.dtypes import DType, DTypeLike
from sampan.runtime.errors import invalid
from sampan.runtime.tensor import Tensor
from sampan.tensor.spellings import api, spelled


def _dtype(x: Tensor) -> DType:
    if not isinstance(x, Tensor):
        raise invalid(TypeError, f"expected a tensor, but got a {type(x).__name__}")
    return x.dtype


@spelled(obj="x")
def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor."""
    return isinstance(x, Tensor)


@api
def is_complex(x: Tensor) -> bool:
    """Whether the elements are complex numbers."""
    return _dtype(x).is_complex


@api
def is_floating_point(x: Tensor) -> bool:
    """Whether the elements are real floating-point numbers."""
    return _dtype(x).is_floating_point


def is_integer(x: Tensor) -> bool:
    """Whether the elements are integers."""
    return _dtype(x).is_integer


def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether there are no elements, as a tensor."""
    return ops.scalar(math.prod(x.dims) == 0, dtypes.bool_)


def shape(input: Tensor) -> Tensor:
    """Return the shape as an int64 tensor."""
    if context.recorder is None:
        return ops.constant(np.array(input.dims, np.int64))
    return ops.as_tensor(list(input.dims), dtypes.int64)


def rank(input: Tensor) -> Tensor:
    """Return the number of axes as a tensor."""
    return ops.scalar(input.ndim, dtypes.int32)


@api
def numel(x: Tensor, name: str | None = None) -> Tensor:
    """Return the number of elements as a tensor."""
    return ops.scalar(math.prod(x.dims), dtypes.int64)


def tolist(x: Tensor) -> Any:
    """Return the elements as nested lists of Python numbers."""
    return x.tolist()


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Convert to `dtype`. Unlike `astype`, this copies a tensor that has it already."""
    dtype = dtypes.as_dtype(dtype)
    return ops.copy(x) if x.dtype is dtype else ops.cast(x, dtype)


def broadcast_shape(x_shape: Any, y_shape: Any) -> list[int]:
    """Return the shape to which two shapes broadcast."""
    return broadcast_shapes(x_shape, y_shape)


def broadcast_shapes(*shapes: Any) -> list[int]:
    """Return the shape to which all these shapes broadcast; -1 stands for an unknown size."""
    unknown = symbolic.open_size()
    sizes = [[unknown if symbolic.same(n, -1) else n for n in ops.as_ints(s)] for s in shapes]
    return [-1 if symbolic.same(n, unknown) else n for n in ops.broadcast_shapes(*sizes)]


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Tensor),
    expected_element_type: Any = (int, Tensor),
    expected_tensor_dtype: Any = ("int32", "int64"),
) -> None:
    """Raise a TypeError unless `shape` has the types that a shape argument may have."""
    whole = isinstance(shape, Tensor) or not isinstance(shape, expected_shape_type)
    for part in [shape] if whole else shape:
        if not isinstance(part, expected_shape_type if whole else expected_element_type) or (
            isinstance(part, Tensor) and part.dtype.label not in expected_tensor_dtype
        ):
            raise TypeError(f"{op_name}: a shape holds integers, but got {part!r}")
