"""The process-wide settings: mode, default dtype and random state."""

from sampan.framework import mode, random
from sampan.framework.dtype import finfo, get_default_dtype, iinfo
from sampan.framework.mode import in_dynamic_mode
from sampan.framework.random import seed
from sampan.runtime.dtypes import set_default_dtype
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.place import CPUPlace

__all__ = [
    "CPUPlace",
    "finfo",
    "get_default_dtype",
    "iinfo",
    "in_dynamic_mode",
    "no_grad",
    "seed",
    "set_default_dtype",
]
