"""Observers, which find ranges from sample inputs."""

from typing import Any

from sampan.nn import Layer
from sampan.quantization.base import BaseObserver
from sampan.quantization.factory import ObserverFactory
from sampan.runtime import dtypes, ops
from sampan.runtime.op import show_shape
from sampan.runtime.tensor import Tensor

__all__ = ["AbsmaxObserver", "GroupWiseWeightObserver"]


class AbsmaxObserver(ObserverFactory):
    """Takes the largest magnitude that it has seen for the range."""

    def __init__(self, quant_bits: int = 8) -> None:
        super().__init__(quant_bits=quant_bits)

    def _get_class(self) -> Any:
        return AbsmaxObserverLayer


class GroupWiseWeightObserver(ObserverFactory):
    """Finds a range for each column of a matrix, in each group of rows."""

    def __init__(self, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(quant_bits=quant_bits, group_size=group_size)

    def _get_class(self) -> Any:
        return GroupWiseWeightObserverLayer


class AbsmaxObserverLayer(BaseObserver):
    """The observer that `AbsmaxObserver` makes."""

    def __init__(self, layer: Layer, quant_bits: int = 8) -> None:
        super().__init__()
        self._quant_bits = quant_bits
        self.register_buffer("_largest", ops.scalar(1e-7, dtypes.float32), persistable=False)

    def _reduced(self, sizes: Tensor) -> Tensor:
        return ops.reduce_max(sizes)

    def forward(self, input: Tensor) -> Tensor:
        sizes = ops.cast(abs(input.detach()), dtypes.float32)
        self._largest: Tensor = ops.maximum(self._largest, self._reduced(sizes))
        return input

    def cal_thresholds(self) -> None:
        """The scales are always up to date."""

    def scales(self) -> Tensor:
        return self._largest

    def zero_points(self) -> Tensor:
        return ops.zeros_like(self._largest)

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._quant_bits


class GroupWiseWeightObserverLayer(AbsmaxObserverLayer):
    """The observer that `GroupWiseWeightObserver` makes."""

    def __init__(self, layer: Layer, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(layer, quant_bits)
        self.group_size = group_size

    def _reduced(self, sizes: Tensor) -> Tensor:
        if sizes.ndim != 2 or sizes.dims[0] % self.group_size:
            expected = f"a matrix whose rows come in groups of {self.group_size}"
            raise ValueError(f"expected {expected}, but got the shape {show_shape(sizes.dims)}")
        return ops.reduce_max(ops.reshape(sizes, (-1, self.group_size, sizes.dims[1])), 1)
