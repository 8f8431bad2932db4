"""Devices: the CPU, and the GPUs that JAX finds. The current one runs the compiled graphs."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NoReturn, Self

from sampan.device import cuda
from sampan.runtime.context import (
    choose_gpu,
    context,
    current_gpu,
    eager_only,
    on_gpu,
    static_program,
)
from sampan.runtime.place import CUDAPlace as CUDAPlace
from sampan.runtime.place import Place, check_device, current_place, gpu_named, name_of_gpu
from sampan.runtime.residence import gpu_of


class Device(str):
    """The name of a device, such as "cpu" or "gpu:0"."""

    def __new__(cls, type: Any = "cpu", index: int | None = None) -> Self:
        name = name_of_gpu(gpu_named(type)) if isinstance(type, Place) else type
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
        raise RuntimeError(f"paddle.{name} is not available: the devices are the 'cpu' and GPUs")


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
    """Return the name of the current device; or the number of a tensor's GPU, -1 for the CPU."""
    if input is None:
        return name_of_gpu(current_gpu())
    return -1 if (gpu := gpu_of(input)) is None else gpu


def get_default_device() -> Device:
    """Return the current device."""
    return Device(get_device())


def _chosen(device: Any) -> int | None:
    gpu = context.gpu if device is None else gpu_named(device)
    if context.recorder is not None and not static_program() and is_compiled_with_cuda():
        eager_only("choosing a device")
    return gpu


def set_device(device: Any) -> Place:
    """Choose the device on which compiled graphs run, for every thread."""
    choose_gpu(_chosen(device))
    return current_place()


set_default_device = set_device


@contextlib.contextmanager
def device_guard(device: Any) -> Iterator[None]:
    """Choose the device of this thread for a block."""
    with on_gpu(_chosen(device)):
        yield


def synchronize(device: Any = None) -> None:
    """Wait for the device. Every op has finished when it returns, so this only checks `device`."""
    check_device(device)


def is_compiled_with_cuda() -> bool:
    """Whether `set_device("gpu")` works: JAX has its CUDA plugin, and that finds a GPU."""
    return cuda.device_count() > 0


is_available = is_compiled_with_cuda


def is_compiled_with_rocm() -> bool:
    """Return False, as for the other accelerators and for Paddle's own compiler and collectives."""
    return False


is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_rocm
is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_rocm


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Return False: there are no device plug-ins."""
    return False


def get_cudnn_version() -> None:
    """Return None: Sampan itself does not use cuDNN."""


def get_available_device() -> list[str]:
    """List the GPUs by name."""
    return list(map(name_of_gpu, range(cuda.device_count())))


def get_all_device_type() -> list[str]:
    """List the kinds of accelerator that are there."""
    return ["gpu"] if is_compiled_with_cuda() else []


def get_available_custom_device() -> list[str]:
    """List the devices of plug-ins, of which there are none."""
    return []


get_all_custom_device_type = get_available_custom_device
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
