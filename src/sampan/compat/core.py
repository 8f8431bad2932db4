"""The names that model code takes from Paddle's native module, `paddle.base.core`."""

from sampan.device import (
    CUDAPinnedPlace,
    CUDAPlace,
    XPUPlace,
    is_compiled_with_cuda,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from sampan.io.mapped import frombuffer
from sampan.runtime import dtypes
from sampan.runtime.dtypes import DType as DataType
from sampan.runtime.place import CPUPlace, Place
from sampan.static.scope import Scope

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "DataType",
    "Place",
    "Scope",
    "VarDesc",
    "XPUPlace",
    "frombuffer",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
]

_OLD_NAMES = {"FP16": "float16", "BF16": "bfloat16", "FP32": "float32", "FP64": "float64"}
_OLD_NAMES |= {
    label.upper(): label
    for label in ("bool", "uint8", "int8", "int16", "int32", "int64", "complex64", "complex128")
}


class VarDesc:
    """Holds the old names of the dtypes. As in Paddle 3, no dtype is an instance of `VarType`."""

    VarType = type("VarType", (), {old: dtypes.DTYPES[new] for old, new in _OLD_NAMES.items()})
