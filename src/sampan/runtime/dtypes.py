"""Paddle's element types and the rules by which they promote."""

from __future__ import annotations

import enum
from typing import Any

import ml_dtypes
import numpy as np

from sampan.runtime.errors import invalid


class Kind(enum.IntEnum):
    """Families of dtypes, in the order in which they promote."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


class DType:
    """An element type. There is one instance of each, so `is` compares them."""

    def __init__(self, label: str, kind: Kind, scalar: Any = None) -> None:
        self.label = label
        self.name = label.upper()
        self.kind = kind
        self.numpy: np.dtype[Any] = np.dtype(scalar or label)
        self.itemsize: int = self.numpy.itemsize
        self.is_integer = kind is Kind.INTEGER
        self.is_floating_point = kind is Kind.FLOAT
        self.is_complex = kind is Kind.COMPLEX
        self.is_inexact = kind >= Kind.FLOAT
        setattr(DType, self.name, self)  # Paddle's class is an enumeration
        DTYPES[self] = DTYPES[self.numpy] = DTYPES[label] = DTYPES[f"paddle.{label}"] = self

    def __repr__(self) -> str:
        return f"paddle.{self.label}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.label,)


DTYPES: dict[Any, DType] = {}

bool_ = DType("bool", Kind.BOOL)
int8 = DType("int8", Kind.INTEGER)
int16 = DType("int16", Kind.INTEGER)
int32 = DType("int32", Kind.INTEGER)
int64 = DType("int64", Kind.INTEGER)
uint8 = DType("uint8", Kind.INTEGER)
uint32 = DType("uint32", Kind.INTEGER)
uint64 = DType("uint64", Kind.INTEGER)
float8_e4m3fn = DType("float8_e4m3fn", Kind.FLOAT, ml_dtypes.float8_e4m3fn)
float8_e5m2 = DType("float8_e5m2", Kind.FLOAT, ml_dtypes.float8_e5m2)
float16 = DType("float16", Kind.FLOAT)
bfloat16 = DType("bfloat16", Kind.FLOAT, ml_dtypes.bfloat16)
float32 = DType("float32", Kind.FLOAT)
float64 = DType("float64", Kind.FLOAT)
complex64 = DType("complex64", Kind.COMPLEX)
complex128 = DType("complex128", Kind.COMPLEX)

# Paddle spells bfloat16 as uint16 wherever NumPy is involved.
DTYPES[np.dtype("uint16")] = DTYPES["uint16"] = bfloat16

DTypeLike = DType | str | type | np.dtype[Any]

_default = float32


def as_dtype(spec: DTypeLike) -> DType:
    """Return the dtype that a Paddle dtype, a name, or a NumPy or Python type stands for."""
    try:
        return DTYPES.get(spec) or DTYPES[np.dtype(spec or "")]  # type: ignore[arg-type]
    except (KeyError, TypeError):
        raise invalid(TypeError, f"{spec!r} is not a tensor dtype") from None


def default_dtype() -> DType:
    """Return the dtype of new floating-point tensors."""
    return _default


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype of new floating-point tensors."""
    global _default
    dtype = as_dtype(d)
    if not dtype.is_floating_point:
        raise TypeError(f"the default dtype must be a floating-point type, but got {dtype.label}")
    _default = dtype


def complex_of(dtype: DType) -> DType:
    """Return the complex dtype that can hold `dtype`."""
    return complex128 if dtype in (float64, complex128) else complex64


def real_of(dtype: DType) -> DType:
    """Return the dtype of the real part."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def promote(a: DType, b: DType) -> DType:
    """Return the dtype in which two tensors of equal standing combine."""
    if a is b:
        return a
    if a.kind is not b.kind:
        low, high = sorted((a, b), key=lambda dtype: dtype.kind)
        return complex128 if high.is_complex and low is float64 else high
    if a.is_floating_point:
        return float32 if a.itemsize == b.itemsize else max(a, b, key=lambda d: d.itemsize)
    wider = DTYPES[np.promote_types(a.numpy, b.numpy)]
    return wider if wider.kind is a.kind else int64


def scalar_kind(value: Any) -> Kind | None:
    """Return the family of a Python, NumPy or symbolic scalar, and None for anything else."""
    for types, kind in _SCALAR_KINDS:
        if isinstance(value, types):
            return kind
    return None


_SCALAR_KINDS: tuple[tuple[tuple[type, ...], Kind], ...] = (
    ((float, np.floating), Kind.FLOAT),
    ((bool, np.bool_), Kind.BOOL),
    ((int, np.integer), Kind.INTEGER),
    ((complex, np.complexfloating), Kind.COMPLEX),
)


def promote_with_scalar(dtype: DType, kind: Kind) -> DType:
    """Return the dtype of a tensor combined with a scalar, which never widens its own family."""
    if kind <= dtype.kind:
        return dtype
    return complex_of(dtype) if kind is Kind.COMPLEX else int64 if kind is Kind.INTEGER else float32


def dtype_for_scalar(kind: Kind) -> DType:
    """Return the dtype of a tensor made from Python scalars of one family."""
    return (bool_, int64, _default, complex_of(_default))[kind]
