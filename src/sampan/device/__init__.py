"""Devices. Tensors live on the CPU, and asking for any other device is an error."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NoReturn, Self

from sampan.device import cuda
from sampan.runtime.place import CPUPlace, Place, require_cpu


class Device(str):
    """The name of a device, such as "cpu" or "gpu:0"."""

    def __new__(cls, type: Any = "cpu", index: int | None = None) -> Self:
        name = type.kind if isinstance(type, Place) else type
        return super().__new__(cls, name if index is None else f"{name}:{index}")

    @property
    def type(self) -> str:
        """The kind of device."""
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        """The number of the device, if the name has one."""
        number = self.partition(":")[2]
        return int(number) if number else None


class _AbsentPlace(Place):
    """A device that programs may test for with `isinstance`, but cannot create."""

    def __init__(self, *identity: Any) -> NoReturn:
        name = type(self).__name__
        raise RuntimeError(f"paddle.{name} is not available: tensors live on the 'cpu'")


class CUDAPlace(_AbsentPlace):
    """A GPU."""


class CUDAPinnedPlace(_AbsentPlace):
    """Host memory that is pinned for a GPU."""


class XPUPlace(_AbsentPlace):
    """An XPU."""


class XPUPinnedPlace(_AbsentPlace):
    """Host memory that is pinned for an XPU."""


class IPUPlace(_AbsentPlace):
    """An IPU."""


class CustomPlace(_AbsentPlace):
    """A device of a plug-in."""


def get_device(input: Any = None) -> Any:
    """Return the name of the device of new tensors; or for a tensor, -1, the number of the CPU."""
    return "cpu" if input is None else -1


def set_device(device: Any) -> Place:
    """Choose the device that holds new tensors, which must be the CPU."""
    require_cpu(device)
    return CPUPlace()


def get_default_device() -> Device:
    """Return the device that holds new tensors."""
    return Device()


set_default_device = set_device


@contextlib.contextmanager
def device_guard(device: Any) -> Iterator[None]:
    """Run a block on a device, which must be the CPU."""
    require_cpu(device)
    yield


def synchronize(device: Any = None) -> None:
    """Wait for the device. Every op has finished when it returns, so this only checks `device`."""
    require_cpu(device)


def is_compiled_with_cuda() -> bool:
    """Return False, as for every accelerator and for Paddle's own compiler and collectives."""
    return False


is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_cuda
is_compiled_with_cinn = is_compiled_with_distribute = is_available = is_compiled_with_cuda


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Return False: there are no device plug-ins."""
    return False


def get_cudnn_version() -> None:
    """Return None: there is no cuDNN."""


def get_available_device() -> list[str]:
    """List the accelerators, of which there are none."""
    return []


get_all_device_type = get_all_custom_device_type = get_available_device
get_available_custom_device = get_available_device
device_count, empty_cache = cuda.device_count, cuda.empty_cache


class _CallableModule(ModuleType):
    """`paddle.device("cpu")` makes a Device."""

    __call__ = staticmethod(Device)


sys.modules[__name__].__class__ = _CallableModule

__all__ = [
    "IPUPlace",
    "XPUPlace",
    "device_count",
    "device_guard",
    "empty_cache",
    "get_all_custom_device_type",
    "get_all_device_type",
    "get_available_custom_device",
    "get_available_device",
    "get_cudnn_version",
    "get_device",
    "is_available",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]
