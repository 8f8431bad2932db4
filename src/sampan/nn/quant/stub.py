"""A mark for a tensor that is to be quantised though no layer takes it."""

from typing import Any

from sampan.nn.layer.layers import Layer
from sampan.runtime.tensor import Tensor


class Stub(Layer):
    """Passes its input on. Quantisation puts `observer` here, or else the one for activations."""

    def __init__(self, observer: Any = None) -> None:
        super().__init__()
        self._observer = observer

    def forward(self, input: Tensor) -> Tensor:
        return input


class QuanterStub(Layer):
    """Stands for a `Stub` in a quantised model."""

    def __init__(self, layer: Stub, q_config: Any) -> None:
        super().__init__()
        factory = layer._observer or q_config.activation
        self._observer = factory and factory._instance(layer)

    def forward(self, input: Tensor) -> Tensor:
        return input if self._observer is None else self._observer(input)
