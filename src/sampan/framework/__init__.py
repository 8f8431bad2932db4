"""The process-wide settings: mode, default dtype and random state."""

import pkgutil as _pkgutil
from typing import Any

from sampan.device import CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPlace
from sampan.framework import mode, random
from sampan.framework.dtype import finfo, get_default_dtype, iinfo
from sampan.framework.flags import get_flags, set_flags, use_pir_api
from sampan.framework.mode import in_dynamic_mode, in_dynamic_or_pir_mode, in_pir_mode
from sampan.framework.random import seed
from sampan.runtime.dtypes import as_dtype as convert_np_dtype_to_dtype_
from sampan.runtime.dtypes import set_default_dtype
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.members import Parameter
from sampan.runtime.place import CPUPlace
from sampan.runtime.place import current_place as _current_expected_place

# Top-level names that Paddle repeats here, and that later layers of Sampan define.
_FROM_THE_TOP = {
    "ParamAttr",
    "disable_static",
    "enable_static",
    "grad",
    "load",
    "save",
}
_missing = globals().get("__getattr__")


def __getattr__(name: str) -> Any:
    return _pkgutil.resolve_name(f"sampan:{name}") if name in _FROM_THE_TOP else _missing(name)  # type: ignore[misc]


def disable_signal_handler() -> None:
    """Leave signals to Python, as Sampan always does."""
