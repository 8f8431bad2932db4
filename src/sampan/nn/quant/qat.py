"""The layers that round their input and their weight before they use them."""

from typing import Any

from sampan.nn import functional
from sampan.nn.quant.format import ConvertibleQuantedLayer
from sampan.runtime.tensor import Tensor


class _Quanted(ConvertibleQuantedLayer):
    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.weight_quanter = q_config.weight and q_config.weight._instance(layer)
        self.activation_quanter = q_config.activation and q_config.activation._instance(layer)

    def _rounded(self, input: Tensor) -> list[Tensor]:
        pairs = (self.activation_quanter, input), (self.weight_quanter, self.weight)
        return [x if quanter is None else quanter(x) for quanter, x in pairs]

    def weights_to_quanters(self) -> list[tuple[str, str]]:
        return [("weight", "weight_quanter")]

    def activation_quanters(self) -> list[str]:
        return ["activation_quanter"]


class QuantedLinear(_Quanted):
    """Stands for a `Linear`, and shares its parameters."""

    def forward(self, input: Tensor) -> Tensor:
        x, weight = self._rounded(input)
        return functional.linear(x, weight, self.bias)


class QuantedConv2D(_Quanted):
    """Stands for a `Conv2D`, and shares its parameters."""

    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__(layer, q_config)
        self._settings = layer._stride, layer._updated_padding, layer._dilation, layer._groups
        self._data_format, self._padding_mode = layer._data_format, layer._padding_mode
        self._edges = getattr(layer, "_reversed_padding_repeated_twice", None)

    def forward(self, input: Tensor) -> Tensor:
        x, weight = self._rounded(input)
        if self._padding_mode != "zeros":
            x = functional.pad(x, self._edges, self._padding_mode, data_format=self._data_format)
        return functional.conv2d(x, weight, self.bias, *self._settings, self._data_format)
