"""The layers of a converted model, whose ranges are fixed."""

import abc
from typing import Any, Self

from sampan.nn.layer.layers import Layer
from sampan.nn.quant import rounding
from sampan.runtime import dtypes, ops
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor


class _Linear(Layer):
    def __init__(
        self,
        scales: Any,
        zero_point: Any = None,
        quant_axis: int | None = None,
        bit_length: int = 8,
        group_size: int = 128,
    ) -> None:
        super().__init__()
        if not isinstance(bit_length, int):
            raise NotImplementedError(f"only integer levels are supported, not {bit_length}")
        ranges = ops.as_tensor(scales, dtypes.float32)
        zero = ops.zeros_like(ranges) if zero_point is None else ops.as_tensor(zero_point)
        if ops.reduce_any(zero != 0):
            raise NotImplementedError("the levels are symmetric, so each zero point must be 0")
        self._scales, self._zero_point = self._held(ranges), self._held(zero)
        self._quant_axis = -1 if quant_axis is None else quant_axis
        self._bit_length, self._group_size = bit_length, group_size
        self._top = rounding.highest_level(bit_length)

    def _held(self, value: Any) -> Tensor:
        value = ops.as_tensor(value, dtypes.float32).detach()
        parameter = self.create_parameter(value.shape, dtype="float32", is_bias=True)
        parameter.set_value(value)
        parameter.trainable = False
        return parameter

    def _ranges(self, x: Tensor) -> Tensor:
        """A matrix of ranges has a row for each group of the weight's rows."""
        ranges = self._scales
        if ranges.ndim > 1:
            return ops.gather(ranges, [ops.iota(x.dims[0]) // self._group_size])
        return rounding.along(ranges, x, -1 if ranges.size == 1 else self._quant_axis % x.ndim)

    @classmethod
    def from_quanter(cls, quanter: Any) -> Self:
        """Take over what a quanter or an observer has found."""
        found = quanter.scales(), quanter.zero_points(), quanter.quant_axis(), quanter.bit_length()
        return cls(*found, getattr(quanter, "group_size", 128))


class LinearQuanter(_Linear):
    """Gives the nearest levels, as floats."""

    def forward(self, input: Tensor) -> Tensor:
        x = ops.cast(input, dtypes.float32)
        return ops.cast(rounding.to_levels(x, self._ranges(x), self._top, away=False), input.dtype)


class LinearDequanter(_Linear):
    """Gives the numbers that levels stand for."""

    def forward(self, input: Tensor) -> Tensor:
        return ops.cast(rounding.from_levels(input, self._ranges(input), self._top), input.dtype)


class LinearQuanterDequanter(Layer):
    """One and then the other. Either may be None."""

    def __init__(self, quanter: Layer | None, dequanter: Layer | None) -> None:
        super().__init__()
        self._quanter, self._dequanter = quanter, dequanter

    def forward(self, input: Tensor) -> Tensor:
        for layer in (self._quanter, self._dequanter):
            input = input if layer is None else layer(input)
        return input

    @classmethod
    def from_quanter(cls, quanter: Any) -> Self:
        """Take over what a quanter or an observer has found."""
        return cls(LinearQuanter.from_quanter(quanter), LinearDequanter.from_quanter(quanter))


class ConvertibleQuantedLayer(Layer, metaclass=abc.ABCMeta):
    """A layer with quanters of its own, which `convert` fixes."""

    def __init__(self) -> None:
        super().__init__()
        self.converted = False

    @abc.abstractmethod
    def weights_to_quanters(self) -> list[tuple[str, str]]:
        """Return the name of each weight with that of its quanter."""

    @abc.abstractmethod
    def activation_quanters(self) -> list[str]:
        """Return the names of the other quanters."""

    def _fix(self, name: str) -> Any:
        if getattr(self, name, None) is not None:
            setattr(self, name, LinearQuanterDequanter.from_quanter(getattr(self, name)))
        return getattr(self, name, None)

    def _convert(self, remain_weight: bool = False) -> None:
        for weight, name in self.weights_to_quanters():
            fixed = self._fix(name)
            if fixed is not None and not remain_weight:
                with no_grad():
                    getattr(self, weight).set_value(fixed._quanter(getattr(self, weight)))
                fixed._quanter = None
        for name in self.activation_quanters():
            self._fix(name)
        self.converted = True
