"""Says which layers are quantised, and by what."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sampan import nn
from sampan.nn.quant.qat import QuantedConv2D, QuantedLinear
from sampan.nn.quant.stub import QuanterStub, Stub
from sampan.quantization.factory import QuanterFactory

Factory = QuanterFactory | None
DEFAULT_QAT_LAYER_MAPPINGS = {Stub: QuanterStub, nn.Linear: QuantedLinear, nn.Conv2D: QuantedConv2D}


class SingleLayerConfig(NamedTuple):
    """What quantises one layer's input, and what its weight."""

    activation: Factory
    weight: Factory


def _each(given: Any) -> list[Any]:
    return list(given) if isinstance(given, (list, tuple)) else [given]


class QuantConfig:
    """A rule for a layer or its name wins over one for its type, and that over its parent's."""

    def __init__(self, activation: Factory, weight: Factory) -> None:
        self._global = SingleLayerConfig(activation, weight) if activation or weight else None
        self._by_name: dict[str, SingleLayerConfig] = {}
        self._by_type: dict[type, SingleLayerConfig] = {}
        self._mappings: dict[type, type] = dict(DEFAULT_QAT_LAYER_MAPPINGS)
        self._leaves: list[type] = []

    def add_layer_config(
        self, layer: Any, activation: Factory = None, weight: Factory = None
    ) -> None:
        """Add a rule for a layer, or a list of them. It also holds for copies of them."""
        self.add_name_config([one.full_name() for one in _each(layer)], activation, weight)

    def add_name_config(
        self, layer_name: Any, activation: Factory = None, weight: Factory = None
    ) -> None:
        """Add a rule for layers, by their `full_name()` or their path in the model."""
        self._by_name |= dict.fromkeys(_each(layer_name), SingleLayerConfig(activation, weight))

    def add_type_config(
        self, layer_type: Any, activation: Factory = None, weight: Factory = None
    ) -> None:
        """Add a rule for a class of layers, or a list of them."""
        self._by_type |= dict.fromkeys(_each(layer_type), SingleLayerConfig(activation, weight))

    def add_qat_layer_mapping(self, source: type, target: type) -> None:
        """Have `target(layer, rule)` stand for each layer of the class `source`."""
        self._mappings[source] = target

    def add_customized_leaf(self, layer_type: type) -> None:
        """Have a class of layers observed as a whole, and not part by part."""
        self._leaves.append(layer_type)

    @property
    def customized_leaves(self) -> list[type]:
        """The classes that are observed as a whole."""
        return self._leaves

    @property
    def qat_layer_mappings(self) -> dict[type, type]:
        """The quantised form of each class."""
        return self._mappings

    @property
    def default_qat_layer_mapping(self) -> dict[Any, Any]:
        """The quantised forms that need no `add_qat_layer_mapping`."""
        return DEFAULT_QAT_LAYER_MAPPINGS

    @property
    def global_config(self) -> SingleLayerConfig | None:
        """The rule for layers that have no other."""
        return self._global

    def _rule(self, layer: nn.Layer, path: str, inherited: Any) -> Any:
        named = self._by_name.get(layer.full_name()) or self._by_name.get(path)
        return named or self._by_type.get(type(layer), inherited)

    def _lines(self) -> Iterator[str]:
        yield f"all layers: {self._global}"
        yield from (f"{type.__name__}: {rule}" for type, rule in self._by_type.items())
        yield from (f"{name}: {rule}" for name, rule in self._by_name.items())

    def details(self) -> str:
        """Return the rules, one a line."""
        return "\n".join(self._lines())

    __str__ = details
