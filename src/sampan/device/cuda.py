"""What programs ask about GPUs."""

from typing import Any, NamedTuple

from sampan.runtime import gpus
from sampan.runtime.place import gpu_name, gpu_named

__all__ = [
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "synchronize",
]


class DeviceProperties(NamedTuple):
    """What JAX tells of a GPU."""

    name: str
    major: int
    minor: int


def _device(device: Any) -> Any:
    """Return JAX's device for a number, a name or a place; for None, the current or first GPU."""
    index = gpu_named(gpu_name(device))
    if index is None:
        raise ValueError(f"paddle.device.cuda: expected a GPU, but got {device!r}")
    return gpus.device(index)


def device_count() -> int:
    """Return the number of GPUs that JAX finds."""
    return len(gpus.find().devices)


def empty_cache() -> None:
    """Do nothing: JAX keeps its pool of GPU memory."""


def synchronize(device: Any = None) -> None:
    """Wait for a GPU. Every graph has finished when it returns, so this only checks `device`."""
    _device(device)


def get_device_name(device: Any = None) -> str:
    """Return the model of a GPU."""
    return str(_device(device).device_kind)


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """Return the major and minor compute capability of a GPU."""
    major, minor = _device(device).compute_capability.split(".")
    return int(major), int(minor)


def get_device_properties(device: Any = None) -> DeviceProperties:
    """Return the model and the compute capability of a GPU."""
    return DeviceProperties(get_device_name(device), *get_device_capability(device))


def _statistic(device: Any, name: str) -> int:
    statistics = _device(device).memory_stats() or {}
    if name not in statistics:
        raise RuntimeError(f"paddle.device.cuda: JAX's allocator does not report {name}")
    return int(statistics[name])


def memory_allocated(device: Any = None) -> int:
    """Return the bytes of a GPU that are in use."""
    return _statistic(device, "bytes_in_use")


def max_memory_allocated(device: Any = None) -> int:
    """Return the most that `memory_allocated` has been."""
    return _statistic(device, "peak_bytes_in_use")


def memory_reserved(device: Any = None) -> int:
    """Return the bytes of a GPU that JAX's pool holds."""
    return _statistic(device, "pool_bytes")


def max_memory_reserved(device: Any = None) -> int:
    """Return the most that `memory_reserved` has been."""
    return _statistic(device, "peak_pool_bytes")
