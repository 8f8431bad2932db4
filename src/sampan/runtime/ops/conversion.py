"""Between Python and tensors: data to tensors, operands to a common dtype, tensors to numbers."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.context import context
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.dtypes import DTYPES, DType
from sampan.runtime.errors import invalid
from sampan.runtime.numpy_scalars import NumPyScalar, sample, untyped
from sampan.runtime.op import Array, show_shape
from sampan.runtime.ops.creation import cast, constant, scalar
from sampan.runtime.ops.layout import stack
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor, payload

# On every call, XLA copies an input that does not start at a multiple of this many bytes.
_ALIGNMENT, _MIN_ALIGNED = 64, 1 << 20


def as_tensor(data: Any, dtype: DType | None = None) -> Tensor:
    """Convert a number, an array or nested lists. A tensor that needs no cast is not copied."""
    if not isinstance(data, Tensor):
        data = _convert(data, dtype)
    return data if dtype is None else cast(data, dtype)


def _convert(data: Any, dtype: DType | None) -> Tensor:
    kind = dtypes.scalar_kind(data)
    if dtype is None and context.recorder is not None:
        dtype = _numpy_dtype(data)
    if kind is not None and not isinstance(data, np.generic):
        return scalar(data, dtype or dtypes.dtype_for_scalar(kind))
    if isinstance(data, (list, tuple)) and _holds_graph_data(data):
        parts = promoted(*(item if _is_number(item) else as_tensor(item) for item in data))
        return stack(parts) if dtype is None else stack([as_tensor(i, dtype) for i in data])
    try:
        array = _copied(data)
    except ValueError as error:
        raise invalid(ValueError, f"the data is not rectangular: {error}") from None
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype not in DTYPES:
        given = f"{type(data).__name__} with elements of type {array.dtype}"
        raise invalid(TypeError, f"expected a tensor, numbers or a numeric array, but got {given}")
    if array.dtype == np.uint16 and dtype in (None, dtypes.bfloat16):
        return constant(array.view(dtypes.bfloat16.numpy))
    if dtype is None and isinstance(data, (list, tuple, range)) and array.dtype in ("f8", "c16"):
        dtype = dtypes.dtype_for_scalar(DTYPES[array.dtype].kind)
    if dtype is not None and (dtype.is_complex or array.dtype.kind != "c"):
        array = quiet_context().run(array.astype, dtype.numpy, copy=False)
    return constant(array)


def _numpy_dtype(data: Any) -> DType | None:
    """Return the dtype of a symbolic NumPy scalar, or of lists of numbers that include one."""
    leaves = [data]
    while any(isinstance(item, (list, tuple)) for item in leaves):
        leaves = [
            x for item in leaves for x in (item if isinstance(item, (list, tuple)) else [item])
        ]
    if NumPyScalar not in map(type, leaves) or not all(map(_is_number, leaves)):
        return None
    dtype = DTYPES[np.array(list(map(sample, leaves))).dtype]
    return dtypes.default_dtype() if dtype is dtypes.float64 and leaves[0] is not data else dtype


def _copied(data: Any) -> Array:
    if type(data) is not np.ndarray or data.nbytes < _MIN_ALIGNED or data.dtype not in DTYPES:
        return np.array(data, order="C")
    memory = np.empty(data.nbytes + _ALIGNMENT, np.uint8)
    array: Array = np.ndarray(data.shape, data.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    np.copyto(array, data)
    return array


def _is_number(value: Any) -> bool:
    return dtypes.scalar_kind(value) is not None


def _holds_graph_data(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, (Tensor, Sym)) for kind in kinds):
        return True
    nested: Iterator[Any] = (item for item in items if isinstance(item, (list, tuple)))
    return not kinds <= {int, float, bool} and any(map(_holds_graph_data, nested))


def result_dtype(*operands: Any) -> DType:
    """Return the dtype in which tensors and numbers combine."""
    dtype, ranked, kind = None, False, dtypes.Kind.BOOL
    for operand in operands:
        if not isinstance(operand, Tensor):
            kind = max(kind, dtypes.scalar_kind(operand) or kind)
            continue
        own, has_axes = operand.dtype, operand.ndim > 0
        # Within a family, a 0-D tensor does not widen one that has axes.
        if dtype is None or (own.kind is dtype.kind and has_axes and not ranked):
            dtype, ranked = own, has_axes
        elif own.kind is not dtype.kind:
            ranked = has_axes if own.kind > dtype.kind else ranked
            dtype = dtypes.promote(dtype, own)
        elif has_axes == ranked:
            dtype = dtypes.promote(dtype, own)
    if dtype is None:
        return dtypes.dtype_for_scalar(kind)
    return dtypes.promote_with_scalar(dtype, kind)


def promoted(*operands: Any) -> list[Tensor]:
    """Convert tensors, numbers, arrays and lists to tensors of their common dtype."""
    items = [x if isinstance(x, Tensor) or _is_number(x) else as_tensor(x) for x in operands]
    dtype = result_dtype(*items)
    return [cast(x, dtype) if isinstance(x, Tensor) else scalar(x, dtype) for x in items]


def promoted_pair(x: Any, y: Any) -> Sequence[Tensor]:
    """`promoted` for two operands, quick in the cases that nearly every call is."""
    if context.recorder is None:
        if not isinstance(x, Tensor):
            if isinstance(y, Tensor) and type(x) in (int, float):
                return promoted_pair(y, x)[::-1]
        elif isinstance(y, Tensor):
            if (y._view or y._storage).held.dtype is (x._view or x._storage).held.dtype:
                return x, y
        elif type(y) is int or (type(y) is float and y):  # as a key, -0.0 would be taken for 0.0
            held = (x._view or x._storage).held.dtype
            if held.kind == "f" or (held.kind == "i" and type(y) is int):
                return x, _shared_scalar(y, held)
        elif type(y) is float and (held := (x._view or x._storage).held.dtype).kind == "f":
            return x, scalar(y, DTYPES[held])
    return promoted(x, y)


@functools.lru_cache(maxsize=256)
def _shared_scalar(value: float, dtype: np.dtype[Any]) -> Tensor:
    """Return a 0-D operand that ops only read."""
    return scalar(value, DTYPES[dtype])


def as_float(x: Any) -> Tensor:
    """Convert to a tensor, turning integers and booleans into float32."""
    if not isinstance(x, Tensor):
        x = as_tensor(x)
    elif context.recorder is None and (x._view or x._storage).held.dtype.kind == "f":
        return x
    return x if x.dtype.is_inexact else cast(x, dtypes.float32)


def elements(x: Tensor, action: str) -> Array:
    """Return the elements for reading. A capture refuses `action` unless they are known."""
    if context.recorder is not None:
        return context.recorder.read(x, action)
    array = payload(x)
    if not isinstance(array, np.ndarray):
        return np.asarray(array)  # raises, with the reason why there are no elements
    return array


def item(x: Tensor) -> Any:
    """Return the only element as a Python number, which under capture may be symbolic."""
    if (math.prod(x.dims) != 1) is True:
        shape = show_shape(x.dims)
        raise invalid(ValueError, f"expected a tensor of one element, but got the shape {shape}")
    if context.recorder is not None:
        return context.recorder.item(x)
    return elements(x, "item()").item()


def as_number(value: Any) -> Any:
    """Return an argument that may be a number or a one-element tensor as a number."""
    if isinstance(value, Tensor):
        return item(value)
    return value.item() if isinstance(value, (np.generic, np.ndarray)) else untyped(value)


def as_int(value: Any) -> int:
    """Return a size or position as an int, leaving a symbolic one symbolic."""
    if type(value) is int:
        return value
    value = as_number(value)
    if not isinstance(value, int):
        if not hasattr(value, "__index__") or isinstance(value, float):
            raise invalid(TypeError, f"expected an integer, but got a {type(value).__name__}")
        return operator.index(value)
    return value + 0


def as_ints(values: Any) -> tuple[int, ...]:
    """Return a shape or a list of positions, given as a sequence, a tensor or one int."""
    if not isinstance(values, (list, tuple, range)) and not getattr(values, "ndim", 0):
        return (as_int(values),)
    for value in values if type(values) in (list, tuple) else [None]:
        if type(value) is not int:
            return tuple(map(as_int, values))
    return tuple(values)
