"""Devices. Tensors live on the CPU, and asking for any other device is an error."""

from typing import Any

from sampan.runtime.place import CPUPlace, Place, require_cpu

__all__ = ["get_device", "set_device"]


def get_device() -> str:
    """Return the name of the device that holds new tensors."""
    return "cpu"


def set_device(device: Any) -> Place:
    """Choose the device that holds new tensors, which must be the CPU."""
    require_cpu(device)
    return CPUPlace()
