"""Quanters for training."""

from typing import Any

from sampan.nn import Layer
from sampan.nn.initializer import Constant
from sampan.nn.quant import rounding
from sampan.quantization.base import BaseQuanter
from sampan.quantization.factory import QuanterFactory
from sampan.runtime import mutation, ops
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor

__all__ = ["FakeQuanterWithAbsMaxObserver"]


class FakeQuanterWithAbsMaxObserver(QuanterFactory):
    """Rounds to a range that is a moving average of the largest magnitudes seen in training."""

    def __init__(
        self,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: str = "float32",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, moving_rate=moving_rate, bit_length=bit_length, dtype=dtype)

    def _get_class(self) -> Any:
        return FakeQuanterWithAbsMaxObserverLayer


class FakeQuanterWithAbsMaxObserverLayer(BaseQuanter):
    """The quanter that `FakeQuanterWithAbsMaxObserver` makes."""

    def __init__(
        self,
        layer: Layer,
        name: str | None = None,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: str = "float32",
    ) -> None:
        super().__init__()
        self._moving_rate, self._bit_length = moving_rate, bit_length
        self._top = rounding.highest_level(bit_length)
        # The average is `_accum / _state`: a sum of magnitudes over the sum of their weights.
        self._scale, self._state, self._accum = (
            self.create_parameter([1], dtype=dtype, default_initializer=Constant(start))
            for start in (0.001, 1.0, 1.0)
        )
        for parameter in self.parameters():
            parameter.trainable = False

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            with no_grad():
                largest = ops.cast(ops.reduce_max(abs(input)), self._accum.dtype)
                mutation.write(self._accum, self._moving_rate * self._accum + largest)
                mutation.write(self._state, self._moving_rate * self._state + 1)
                mutation.write(self._scale, self._accum / self._state)
        ranges = ops.cast(rounding.along(self._scale, input, -1), input.dtype)
        levels = rounding.to_levels(input.detach(), ranges, self._top, away=True)
        return rounding.straight_through(rounding.from_levels(levels, ranges, self._top), input)

    def scales(self) -> Tensor:
        return self._scale

    def zero_points(self) -> None:
        return None

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._bit_length
