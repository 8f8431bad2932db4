"""Layers that pad the spatial axes."""

from typing import Any

from sampan.nn import functional as F
from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor


class _PadnD(Layer):
    _repr_template = "padding={padding}, mode={_mode}, value={value}, data_format={_data_format}"
    _rank: int

    def __init__(
        self, padding: Any, mode: str, value: float, data_format: str, name: str | None
    ) -> None:
        super().__init__()
        self.padding = [padding] * 2 * self._rank if isinstance(padding, int) else padding
        self._mode, self.value, self._data_format, self._name = mode, value, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x, self.padding, self._mode, self.value, self._data_format)


class Pad1D(_PadnD):
    """Pads one axis, the last first, in any mode of `functional.pad`."""

    _rank = 1

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ZeroPad1D(Pad1D):
    """Pads one axis with zeros."""

    def __init__(self, padding: Any, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ConstantPad1D(Pad1D):
    """Pads one axis with `value`."""

    def __init__(
        self, padding: Any, value: float, data_format: str = "NCL", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ReflectionPad1D(Pad1D):
    """Pads one axis with its mirror image."""

    def __init__(self, padding: Any, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReplicationPad1D(Pad1D):
    """Pads one axis with its edge values."""

    def __init__(self, padding: Any, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class CircularPad1D(Pad1D):
    """Pads one axis with its opposite ends."""

    def __init__(self, padding: Any, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class Pad2D(_PadnD):
    """Pads two axes, the last first, in any mode of `functional.pad`."""

    _rank = 2

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ZeroPad2D(Pad2D):
    """Pads two axes with zeros."""

    def __init__(self, padding: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ConstantPad2D(Pad2D):
    """Pads two axes with `value`."""

    def __init__(
        self, padding: Any, value: float, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ReflectionPad2D(Pad2D):
    """Pads two axes with their mirror image."""

    def __init__(self, padding: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReplicationPad2D(Pad2D):
    """Pads two axes with their edge values."""

    def __init__(self, padding: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class CircularPad2D(Pad2D):
    """Pads two axes with their opposite ends."""

    def __init__(self, padding: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)


class Pad3D(_PadnD):
    """Pads three axes, the last first, in any mode of `functional.pad`."""

    _rank = 3

    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format, name)


class ZeroPad3D(Pad3D):
    """Pads three axes with zeros."""

    def __init__(self, padding: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


class ConstantPad3D(Pad3D):
    """Pads three axes with `value`."""

    def __init__(
        self, padding: Any, value: float, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class ReflectionPad3D(Pad3D):
    """Pads three axes with their mirror image."""

    def __init__(self, padding: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "reflect", 0.0, data_format, name)


class ReplicationPad3D(Pad3D):
    """Pads three axes with their edge values."""

    def __init__(self, padding: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "replicate", 0.0, data_format, name)


class CircularPad3D(Pad3D):
    """Pads three axes with their opposite ends."""

    def __init__(self, padding: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(padding, "circular", 0.0, data_format, name)
