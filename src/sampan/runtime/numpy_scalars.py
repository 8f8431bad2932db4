"""Symbolic NumPy scalars: a symbolic Python number that remembers its NumPy type."""

from typing import Any

import numpy as np

from sampan.runtime import symbolic
from sampan.runtime.context import context
from sampan.runtime.symbolic import Sym

# The types whose values a Python number holds exactly. A uint16 stands for a bfloat16 in Paddle.
KINDS: dict[type, type] = {
    np.bool_: bool,
    **dict.fromkeys((np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint32, np.uint64), int),
    **dict.fromkeys((np.float16, np.float32, np.float64), float),
}


class NumPyScalar(Sym):
    """`cls(original)`. Sampan's APIs take it for `original`; a capture applies NumPy's rules."""

    cls: Any
    original: Sym

    def __str__(self) -> str:
        return str(symbolic.concrete(self)) if context.recorder else repr(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.cls, name):
            raise AttributeError(f"'numpy.{self.cls.__name__}' object has no attribute {name!r}")
        fixed = name in ("dtype", "shape", "ndim", "size", "itemsize", "nbytes")
        return getattr(self.cls() if fixed else symbolic.concrete(self), name)


def typed(number: Any, cls: Any) -> Any:
    """Return a Python number, which `cls` holds exactly, as a NumPy scalar of that type."""
    number = untyped(number)
    if not isinstance(number, Sym):
        return cls(number)
    scalar = object.__new__(NumPyScalar)
    vars(scalar).update(vars(number), cls=cls, original=number)
    return scalar


def untyped(value: Any) -> Any:
    """Return a NumPy scalar as a Python number, and anything else as it is."""
    if type(value) is NumPyScalar:
        return value.original
    return value.item() if type(value) in KINDS else value


def numpy_type(value: Any) -> Any:
    """Return the type of a NumPy scalar, symbolic or not, and None for anything else."""
    cls = value.cls if type(value) is NumPyScalar else type(value)
    return cls if cls in KINDS else None


def sample(value: Any) -> Any:
    """Return a 1 of the type that a symbolic number stands for, and anything else as it is."""
    return (numpy_type(value) or value.kind)(1) if isinstance(value, Sym) else value
