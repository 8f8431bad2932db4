"""What programs ask about GPUs before they settle for the CPU."""

from typing import Any, NoReturn


def device_count() -> int:
    """Return 0: there is no GPU."""
    return 0


def empty_cache() -> None:
    """Free cached GPU memory, of which there is none."""


def get_device_properties(device: Any = None) -> NoReturn:
    """Refuse, like every question about a particular GPU."""
    raise ValueError("paddle.device.cuda: there is no GPU to ask; tensors live on the 'cpu'")


get_device_capability = get_device_name = synchronize = get_device_properties
memory_allocated = max_memory_allocated = get_device_properties
memory_reserved = max_memory_reserved = get_device_properties
