"""Recipes for quanters, since each layer needs one of its own."""

import abc
import sys
from collections.abc import Callable
from typing import Any

from sampan.nn import Layer


class QuanterFactory(metaclass=abc.ABCMeta):
    """The class of a quanter, with the arguments that follow the layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    @abc.abstractmethod
    def _get_class(self) -> Any:
        """Return the class of the quanter."""

    def _instance(self, layer: Layer) -> Any:
        return self._get_class()(layer, *self.args, **self.kwargs)

    def __repr__(self) -> str:
        given = [*map(repr, self.args), *(f"{key}={x!r}" for key, x in self.kwargs.items())]
        return f"{type(self).__name__}({', '.join(given)})"


ObserverFactory = QuanterFactory


def quanter(class_name: str) -> Callable[[type], type]:
    """Decorate a quanter's class, to define a factory of this name in the same module."""

    def declare(target: type) -> type:
        members = {"_get_class": lambda self: target, "__module__": target.__module__}
        module = sys.modules[target.__module__]
        setattr(module, class_name, type(class_name, (QuanterFactory,), members))
        if isinstance(public := getattr(module, "__all__", None), list):
            public.append(class_name)
        return target

    return declare
