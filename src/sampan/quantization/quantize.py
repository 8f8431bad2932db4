"""Puts quanters into a model, and later fixes their ranges."""

import copy
from typing import Any

from sampan.nn import Layer
from sampan.nn.quant.format import ConvertibleQuantedLayer, LinearQuanterDequanter
from sampan.quantization.base import BaseQuanter
from sampan.quantization.config import QuantConfig
from sampan.quantization.wrapper import ObserveWrapper
from sampan.runtime.errors import invalid


class Quantization:
    """What the two ways of quantising share."""

    def __init__(self, config: QuantConfig) -> None:
        self._config = copy.deepcopy(config)

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """Return the model with quanters in it: a copy, unless `inplace`."""
        model = model if inplace else copy.deepcopy(model)
        self._insert(model, "", self._config.global_config)
        return model

    def _insert(self, parent: Layer, prefix: str, inherited: Any) -> None:
        config = self._config
        for name, child in list(parent._sub_layers.items()):
            if child is None or type(child) in config.qat_layer_mappings.values():
                continue
            rule = config._rule(child, prefix + name, inherited)
            is_leaf = not child._sub_layers or type(child) in config.customized_leaves
            if rule and any(rule) and type(child) in config.qat_layer_mappings:
                new = config.qat_layer_mappings[type(child)](child, rule)
            elif rule and rule.activation and is_leaf:
                new = ObserveWrapper(rule.activation._instance(child), child)
            else:
                self._insert(child, f"{prefix}{name}.", rule)
                continue
            new.train() if child.training else new.eval()
            parent._sub_layers[name] = new

    def convert(self, model: Layer, inplace: bool = False, remain_weight: bool = False) -> Layer:
        """Return the model with fixed ranges. Its weights hold levels, unless `remain_weight`."""
        model = model if inplace else copy.deepcopy(model)
        for name, child in list(model._sub_layers.items()):
            if isinstance(child, ConvertibleQuantedLayer):
                if not child.converted:
                    child._convert(remain_weight)
            elif isinstance(child, BaseQuanter):
                model._sub_layers[name] = LinearQuanterDequanter.from_quanter(child)
            elif child is not None:
                self.convert(child, True, remain_weight)
        return model

    def __str__(self) -> str:
        return self._config.details()


class QAT(Quantization):
    """Quantisation for a model that goes on training."""

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """Return the model with quanters in it: a copy, unless `inplace`."""
        if not model.training:
            raise invalid(ValueError, "QAT needs a model in training mode; call model.train()")
        return super().quantize(model, inplace)


class PTQ(Quantization):
    """Quantisation for a trained model, which is then run on sample inputs."""

    def quantize(self, model: Layer, inplace: bool = False) -> Layer:
        """Return the model with observers in it: a copy, unless `inplace`."""
        if model.training:
            raise invalid(ValueError, "PTQ needs a model in eval mode; call model.eval()")
        return super().quantize(model, inplace)
