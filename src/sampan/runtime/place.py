"""Where a tensor's elements are."""


class Place:
    """A device."""

    kind = "cpu"

    def is_cpu_place(self) -> bool:
        return self.kind == "cpu"

    def is_gpu_place(self) -> bool:
        return self.kind == "gpu"

    def is_xpu_place(self) -> bool:
        return self.kind == "xpu"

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


def require_cpu(place: object) -> None:
    """Refuse a place or a device name other than the CPU. None means the default."""
    if place is not None and str(place).lower() not in ("cpu", "cpu:0", "place(cpu)"):
        raise ValueError(f"the device {place!r} is not available: tensors live on the 'cpu'")
