"""What the whole API rests on: the mode, the default dtype, random state and InputSpec."""

from sampan.device import CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPlace
from sampan.framework import mode, random
from sampan.framework.dtype import finfo, get_default_dtype, iinfo
from sampan.framework.flags import get_flags, set_flags, use_pir_api
from sampan.framework.mode import in_dynamic_mode, in_dynamic_or_pir_mode, in_pir_mode
from sampan.framework.random import seed
from sampan.runtime.dtypes import as_dtype as convert_np_dtype_to_dtype_
from sampan.runtime.dtypes import set_default_dtype
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.parameter import Parameter
from sampan.runtime.place import CPUPlace


def disable_signal_handler() -> None:
    """Leave signals to Python, as Sampan always does."""
