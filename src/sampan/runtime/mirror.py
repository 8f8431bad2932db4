"""Elements that are on the host, on a GPU, or on both. Each side is filled on first need."""

from __future__ import annotations

from typing import Any

from sampan.runtime import gpus
from sampan.runtime.locks import Lock
from sampan.runtime.op import Array

_lock = Lock()


class Mirror:
    """The elements of one version of a storage. A buffer never changes, so mirrors can share it."""

    __slots__ = ("_host", "dtype", "resident", "shape")

    def __init__(self, elements: Any, gpu: int | None = None) -> None:
        """Take an array, or a buffer with the number of its GPU."""
        self.shape, self.dtype = elements.shape, elements.dtype
        self._host: Array | None = elements if gpu is None else None
        # The buffer and the number of its GPU.
        self.resident: tuple[Any, int] | None = None if gpu is None else (elements, gpu)

    def on_host(self) -> Array:
        """Return the array, which is the same one every time."""
        if self._host is None:
            with _lock:
                if self._host is None:
                    assert self.resident is not None
                    self._host = gpus.download(*self.resident)
        return self._host

    def on_gpu(self, index: int) -> Any:
        """Return the buffer on one GPU, leaving any other."""
        resident = self.resident
        if resident is None or resident[1] != index:
            resident = self.resident = gpus.upload(self.on_host(), index), index
        return resident[0]

    def copy(self) -> Mirror:
        """Return the same elements, sharing nothing that can be written."""
        return Mirror(*self.resident) if self.resident else Mirror(self.on_host().copy())

    def any(self) -> bool:
        """Whether an element is not 0."""
        if self._host is None and self.resident:
            return gpus.any_nonzero(self.resident[0])
        return bool(self.on_host().any())

    def item(self) -> Any:
        """Return the only element."""
        return self.on_host().item()

    def __bool__(self) -> bool:
        return bool(self.item())


def on_host(elements: Mirror | Array) -> Array:
    """Return an array as it is, and that of a mirror."""
    return elements.on_host() if isinstance(elements, Mirror) else elements


def mirrored(elements: Mirror | Array) -> Mirror:
    """Return a mirror as it is, and a new one for an array."""
    return elements if isinstance(elements, Mirror) else Mirror(elements)
