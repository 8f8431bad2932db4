"""The memory behind tensors: an array, a graph value, a mirror, or elements yet to be made."""

from collections.abc import Callable
from typing import Any

from sampan.runtime.mirror import Mirror, on_host


class Storage:
    """The elements behind a tensor and its views. Each write raises `version`."""

    __slots__ = ("__weakref__", "data", "doubts", "make", "shared", "version")

    data: Any
    # The slot of `data` by a second name, which gives a Mirror as it is: for the shape and dtype.
    held: Any
    version: int
    # Other code holds this memory, so it may change unseen and the buffer must stay in place.
    shared: bool
    # Under capture, and seldom set: the conditions on open sizes that decided what shares it.
    doubts: list[Any]
    # Set by `defer`.
    make: Callable[[], Any]


Storage.held = vars(Storage)["data"]


class _MirroredStorage(Storage):
    """What a Storage is while it holds a Mirror, so that other storages pay nothing for GPUs.

    Reading `data` brings the elements to the host, and setting it lets go of the GPU's.
    """

    __slots__ = ()

    @property
    def data(self) -> Any:
        return on_host(self.held)

    @data.setter
    def data(self, data: Any) -> None:
        self.held = data
        self.__class__ = Storage  # type: ignore[assignment]


class _DeferredStorage(Storage):
    """What a Storage is until its elements are first needed, or replaced."""

    __slots__ = ()

    @property
    def data(self) -> Any:
        self.data = data = self.make()
        return data

    @data.setter
    def data(self, data: Any) -> None:
        self.held = data
        self.__class__ = Storage  # type: ignore[assignment]


def defer(storage: Storage, make: Callable[[], Any]) -> None:
    """Have `make` give a storage its elements when they are first read."""
    storage.make, storage.__class__ = make, _DeferredStorage


def is_deferred(storage: Storage) -> bool:
    """Whether a storage still waits for its first elements."""
    return type(storage) is _DeferredStorage


def hold(storage: Storage, mirror: Mirror) -> None:
    """Put a mirror in place of a storage's elements."""
    storage.__class__ = _MirroredStorage
    storage.held = mirror


def resident_mirror(storage: Storage) -> Mirror | None:
    """Return the mirror of a storage whose present elements are on a GPU."""
    held = storage.held
    return held if type(held) is Mirror and held.resident and not storage.shared else None
