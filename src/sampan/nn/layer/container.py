"""Layers that hold other layers or parameters, in order or by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from sampan.nn.layer.layers import Layer
from sampan.runtime.parameter import Parameter
from sampan.tensor.spellings import spelled


def _key_at(table: dict[str, Any], index: Any) -> str:
    keys = list(table)
    if not -len(keys) <= index < len(keys):
        raise IndexError(f"the index {index} is out of range for {len(keys)} items")
    return keys[index]


def _pairs(entries: Any) -> list[tuple[str, Any]]:
    if isinstance(entries, (Mapping, LayerDict, ParameterDict)):
        return [(key, entries[key]) for key in entries]
    return list(entries)


class _LayerSequence(Layer):
    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def _append(self, layer: Layer) -> Self:
        position = len(self._sub_layers)
        while str(position) in self._sub_layers:
            position += 1
        self.add_sublayer(str(position), layer)
        return self

    def _renumber(self, layers: list[Any]) -> None:
        self._sub_layers.clear()
        for layer in layers:
            self._append(layer)

    def _insert(self, index: int, layer: Layer) -> None:
        layers = list(self._sub_layers.values())
        if not -len(layers) <= index <= len(layers):
            raise IndexError(f"cannot insert at {index} among {len(layers)} layers")
        self._append(layer)
        layers.insert(index, layer)
        self._renumber(layers)


class Sequential(_LayerSequence):
    """Feeds each layer's output to the next. Takes layers, (name, layer) pairs or one dict."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for entry in layers:
            if isinstance(entry, (list, tuple)):
                if len(entry) != 2 or not isinstance(entry[0], str):
                    wanted = "layers or (name, layer) pairs; unpack a list of layers with *"
                    raise TypeError(f"Sequential takes {wanted}. It got {entry!r}")
                self.add_sublayer(entry[0], entry[1])
            else:
                self._append(entry)

    def __getitem__(self, name: int | str | slice) -> Any:
        if isinstance(name, slice):
            return type(self)(*list(self._sub_layers.values())[name])
        return self._sub_layers[name if isinstance(name, str) else _key_at(self._sub_layers, name)]

    def __setitem__(self, name: int | str, layer: Layer) -> None:
        self.add_sublayer(str(name), layer)

    def __delitem__(self, name: int | str) -> None:
        del self._sub_layers[str(name)]

    def append(self, module: Layer) -> Self:
        """Add a layer at the end."""
        return self._append(module)

    def extend(self, sequential: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        for layer in list(sequential):
            self._append(layer)
        return self

    def insert(self, index: int, module: Layer) -> Self:
        """Add a layer before `index`, and number all layers anew."""
        self._insert(index, module)
        return self

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerList(_LayerSequence):
    """A list of sublayers."""

    @spelled(modules="sublayers")
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.extend(sublayers)

    def _key(self, index: Any) -> str:
        if isinstance(index, str):
            return index
        return _key_at(self._sub_layers, index)

    def __getitem__(self, idx: int | str | slice) -> Any:
        if isinstance(idx, slice):
            return LayerList(list(self._sub_layers.values())[idx])
        return self._sub_layers[self._key(idx)]

    def __setitem__(self, idx: int, sublayer: Layer) -> None:
        self.add_sublayer(str(idx) if idx == len(self) else self._key(idx), sublayer)

    def __delitem__(self, idx: int | slice) -> None:
        layers = list(self._sub_layers.values())
        del layers[idx]
        self._renumber(layers)

    def __iadd__(self, sublayers: Iterable[Layer]) -> Self:
        return self.extend(sublayers)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])

    def append(self, sublayer: Layer) -> Self:
        """Add a layer at the end."""
        return self._append(sublayer)

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Add layers at the end."""
        for layer in list(sublayers):
            self._append(layer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        """Add a layer before `index`."""
        self._insert(index, sublayer)

    def pop(self, key: int | slice) -> Any:
        """Remove a layer, or a slice of them, and return it."""
        removed = self[key]
        del self[key]
        return removed


class LayerDict(Layer):
    """An ordered dictionary of sublayers."""

    @spelled(modules="sublayers")
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.update(sublayers)

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def clear(self) -> None:
        """Remove all layers."""
        self._sub_layers.clear()

    def pop(self, key: str) -> Any:
        """Remove a layer and return it."""
        return self._sub_layers.pop(key)

    def keys(self) -> Iterable[str]:
        """Return the names."""
        return self._sub_layers.keys()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return the (name, layer) pairs."""
        return self._sub_layers.items()

    def values(self) -> Iterable[Any]:
        """Return the layers."""
        return self._sub_layers.values()

    def update(self, sublayers: Any) -> None:
        """Add the layers of a mapping, or of (name, layer) pairs."""
        for key, layer in _pairs(sublayers):
            self.add_sublayer(key, layer)


class ParameterList(Layer):
    """A list of parameters."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __getitem__(self, idx: int) -> Parameter:
        return self._parameters[_key_at(self._parameters, idx)]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(_key_at(self._parameters, idx), param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> Self:
        """Add a parameter at the end."""
        self.add_parameter(str(len(self._parameters)), parameter)
        return self


class ParameterDict(Layer):
    """An ordered dictionary of parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def __getitem__(self, key: str) -> Parameter:
        return self._parameters[key]

    def __setitem__(self, key: str, param: Parameter) -> None:
        self.add_parameter(key, param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def update(self, parameters: Any) -> None:
        """Add the parameters of a mapping, or of (name, parameter) pairs."""
        for key, parameter in _pairs(parameters):
            self.add_parameter(key, parameter)
