"""Devices, and the names that they go by."""

import operator
import re

from sampan.runtime import gpus
from sampan.runtime.context import current_gpu

_NAME = re.compile(r"(cpu)(?::0)?|(?:gpu|cuda)(?::(\d+))?")


class Place:
    """A device."""

    kind = "cpu"

    def is_cpu_place(self) -> bool:
        return self.kind == "cpu"

    def is_gpu_place(self) -> bool:
        return self.kind == "gpu"

    def is_xpu_place(self) -> bool:
        return self.kind == "xpu"

    def is_cuda_pinned_place(self) -> bool:
        return False

    is_xpu_pinned_place = is_cuda_pinned_place

    def is_custom_place(self) -> bool:
        return self.kind == "custom"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and repr(self) == repr(other)

    _equals = __eq__

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Place({self.kind})"


class CPUPlace(Place):
    """The host's memory."""


class CUDAPlace(Place):
    """A GPU."""

    kind = "gpu"

    def __init__(self, device_id: int) -> None:
        self._index = operator.index(device_id)
        if why := gpus.why_absent(self._index):
            raise RuntimeError(f"paddle.CUDAPlace is not available for GPU {device_id}: {why}")

    def gpu_device_id(self) -> int:
        """Return the number of the GPU."""
        return self._index

    get_device_id = gpu_device_id

    def __repr__(self) -> str:
        return f"Place(gpu:{self._index})"


def gpu_named(device: object) -> int | None:
    """Return the number of the GPU that a place or a name stands for, or None for the CPU."""
    if isinstance(device, Place):
        return device.gpu_device_id() if isinstance(device, CUDAPlace) else None
    match = _NAME.fullmatch(str(device).lower().removeprefix("place(").removesuffix(")"))
    if match is None:
        raise ValueError(f"the device {device!r} is not available: expected 'cpu' or 'gpu:N'")
    if match[1]:
        return None
    index = int(match[2] or 0)
    if why := gpus.why_absent(index):
        raise ValueError(f"the device {device!r} is not available: {why}; the 'cpu' always is")
    return index


def gpu_name(device: object) -> object:
    """Spell out the argument of an API for GPUs: a number, or None for the current or first one."""
    device = (current_gpu() or 0) if device is None else device
    return f"gpu:{device}" if isinstance(device, int) else device


def check_device(device: object) -> None:
    """Refuse a device that is not there. None means the default."""
    if device is not None:
        gpu_named(device)


def place_of_gpu(gpu: int | None) -> Place:
    """Return the place of a GPU's number, and the CPU for None."""
    return CPUPlace() if gpu is None else CUDAPlace(gpu)


def current_place() -> Place:
    """Return the device on which graphs run."""
    return place_of_gpu(current_gpu())


def name_of_gpu(gpu: int | None) -> str:
    """Return the name of a GPU's number, and "cpu" for None."""
    return "cpu" if gpu is None else f"gpu:{gpu}"
