"""Sharing memory with other libraries through DLPack."""

from typing import Any

from sampan.runtime import ops, protocols
from sampan.runtime.place import gpu_named
from sampan.runtime.residence import moved
from sampan.runtime.tensor import Tensor

_CPU = (1, 0)


class _Exporter:
    """NumPy takes only exporters, where Paddle also takes a bare capsule."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU


def to_dlpack(x: Tensor) -> Any:
    """Return a capsule over the memory of `x`."""
    return x.__dlpack__()


def from_dlpack(dlpack: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """Return a tensor over the memory of an exporter or a capsule.

    Memory that is read-only is copied, unless `copy=False` forbids that.
    """
    if copy is False and device is not None and gpu_named(device) is not None:
        raise BufferError("the host's memory cannot be shared with a GPU")
    source = dlpack if hasattr(dlpack, "__dlpack__") else _Exporter(dlpack)
    # The older kind of capsule has no flag for read-only memory, so NumPy assumes that it is.
    writable = source is not dlpack and '"dltensor"' in repr(dlpack)
    tensor = protocols.from_dlpack(source, copy is not False, writable)
    return moved(ops.copy(tensor) if copy else tensor, device)
