"""The default dtype, and the limits of each dtype."""

from typing import Any

import ml_dtypes
import numpy as np

from sampan.runtime import dtypes
from sampan.runtime.dtypes import DTypeLike


def get_default_dtype() -> str:
    """Return the name of the dtype of new floating-point tensors."""
    return dtypes.default_dtype().label


class _Limits:
    def __repr__(self) -> str:
        fields = ", ".join(
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in vars(self).items()
        )
        return f"paddle.{type(self).__name__}({fields})"


class iinfo(_Limits):
    """The range of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        dtype = dtypes.as_dtype(dtype)
        if not dtype.is_integer:
            raise ValueError(f"paddle.iinfo: expected an integer dtype, but got {dtype.label}")
        limits = np.iinfo(dtype.numpy)
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, dtype.label


class finfo(_Limits):
    """The range and precision of a floating-point dtype, or of the parts of a complex one."""

    def __init__(self, dtype: DTypeLike) -> None:
        dtype = dtypes.real_of(dtypes.as_dtype(dtype))
        if not dtype.is_inexact:
            raise ValueError(f"paddle.finfo: expected a float dtype, but got {dtype.label}")
        self.min, self.max, self.eps, tiny, digits = _float_limits(dtype)
        self.resolution = 10.0**-digits
        self.smallest_normal = self.tiny = tiny
        self.bits, self.dtype = 8 * dtype.itemsize, dtype.label


def _float_limits(dtype: dtypes.DType) -> tuple[float, ...]:
    # A function, so that a capture calls it as it is rather than following the library's cache.
    limits: Any = ml_dtypes.finfo(dtype.numpy)
    numbers = limits.min, limits.max, limits.eps, limits.smallest_normal, limits.precision
    return tuple(map(float, numbers))
