"""Ops that make tensors: constants, scalars, ranges, copies, casts and broadcasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.context import context
from sampan.runtime.dispatch import apply, quiet_context
from sampan.runtime.dtypes import DTYPES, DType, int64
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, Shape, TensorType, Trait, define, each, show_shape
from sampan.runtime.storage import resident_mirror
from sampan.runtime.tensor import Tensor, tape, wrap, wrap_mirror

passes_through = each(lambda grad, *_, **__: grad)


def same_type(x: TensorType, *others: TensorType, **attrs: Any) -> TensorType:
    """The shape rule of an op whose result has the type of its first input."""
    return x


CONSTANT = define(
    "constant",
    lambda value: TensorType(value.shape, DTYPES[value.dtype]),
    lambda value: value.copy(),
)


def constant(array: Array) -> Tensor:
    """Make a tensor from a C-contiguous array that nothing else holds."""
    return wrap(array) if context.recorder is None else apply(CONSTANT, value=array)


def _scalar_array(value: Any, dtype: DType) -> Array:
    if type(value) in (int, float) and -128 < value < 128 and dtype.is_inexact:
        return np.asarray(value, dtype.numpy)
    # A cast wraps and overflows as Paddle does, where direct construction would raise.
    return quiet_context().run(np.asarray(value).astype, dtype.numpy)


SCALAR = define("scalar", lambda value, dtype: TensorType((), dtype), _scalar_array)


def scalar(value: Any, dtype: DType) -> Tensor:
    """Make a 0-D tensor from a number, which may be symbolic."""
    if isinstance(value, symbolic.Sym):
        return apply(SCALAR, value=value, dtype=dtype)
    return constant(_scalar_array(value, dtype))


COPY = define(
    "copy", same_type, lambda x: x.copy(), passes_through, traits=Trait.ELEMENTWISE | Trait.MOVES
)


def copy(x: Tensor) -> Tensor:
    """Return the same elements in memory of their own."""
    mirror = resident_mirror(x._storage)
    if mirror is None or x._view is not None or context.recorder is not None:
        return apply(COPY, x)
    result = wrap_mirror(mirror.copy())
    if context.grad_enabled and not x._stop_gradient:
        tape(COPY, {}, [x], [result])
    return result


def _cast(x: Array, dtype: DType) -> Array:
    drops_imaginary = x.dtype.kind == "c" and not dtype.is_complex and dtype.label != "bool"
    return (x.real if drops_imaginary else x).astype(dtype.numpy, order="C")


CAST = define(
    "cast",
    lambda x, dtype: TensorType(x.shape, dtype),
    _cast,
    passes_through,
    traits=Trait.ELEMENTWISE,
)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Convert to `dtype`. A tensor that has it already is returned itself."""
    return x if x.dtype is dtype else apply(CAST, x, dtype=dtype)


def _broadcast_type(x: TensorType, shape: Shape) -> TensorType:
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    mismatch = any(symbolic.differ(old, 1) and symbolic.differ(old, new) for old, new in pairs)
    if mismatch or x.ndim > len(shape) or any((size < 0) is True for size in shape):
        shapes = f"{show_shape(x.shape)} cannot be broadcast to {show_shape(shape)}"
        raise invalid(ValueError, f"the shape {shapes}")
    return TensorType(shape, x.dtype)


def _broadcast(x: Array, shape: Shape) -> Array:
    if x.ndim > len(shape):
        raise ValueError("too many axes")
    if not x.ndim and not any(x.tobytes()):
        # The system's zeros take no memory until they are written to.
        return np.zeros(shape, x.dtype)
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


BROADCAST_TO = define(
    "broadcast_to", _broadcast_type, _broadcast, passes_through, traits=Trait.MOVES
)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Repeat `x` to fill `shape`, in memory of its own."""
    return apply(BROADCAST_TO, x, shape=tuple(shape))


def full(shape: Sequence[int], value: Any, dtype: DType) -> Tensor:
    """Make a tensor filled with one number."""
    filler = scalar(value, dtype)
    return broadcast_to(filler, shape) if len(shape) else filler


def zeros_like(x: Tensor) -> Tensor:
    """Make zeros with the shape and dtype of `x`."""
    return full(x.dims, 0, x.dtype)


IOTA = define(
    "iota", lambda size: TensorType((size,), int64), lambda size: np.arange(size, dtype=np.int64)
)


def iota(size: int) -> Tensor:
    """Make the int64 vector 0, 1, ..., size - 1."""
    return apply(IOTA, size=size)
