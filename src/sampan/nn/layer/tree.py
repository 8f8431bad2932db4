"""The part of Layer that registers parameters, buffers and sublayers, and walks them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Any, Self

from sampan.runtime.parameter import Parameter
from sampan.runtime.tensor import Tensor

# What the tables read as until `__init__` has run, or while a pickle is being loaded.
_UNSET: Any = MappingProxyType({})


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class LayerTree:
    """Keeps parameters, sublayers and tensors in tables, and shows them as attributes."""

    _parameters: dict[str, Any] = _UNSET
    _sub_layers: dict[str, Any] = _UNSET
    _buffers: dict[str, Any] = _UNSET
    _non_persistable_buffer_names_set: set[str]

    def __getattr__(self, name: str) -> Any:
        if name in self._parameters:
            return self._parameters[name]
        if name in self._sub_layers:
            return self._sub_layers[name]
        if name in self._buffers:
            return self._buffers[name]
        if hasattr(type(self), name):
            # A property failed, and its own error says more than ours would.
            return object.__getattribute__(self, name)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self._register(self._parameters, name, value)
        elif name in self._parameters:
            self._clear(self._parameters, name, value, "parameter")
        elif isinstance(value, LayerTree):
            self._register(self._sub_layers, name, value)
        elif name in self._sub_layers:
            self._clear(self._sub_layers, name, value, "sublayer")
        elif isinstance(value, Tensor):
            is_new = name not in self._buffers
            self._register(self._buffers, name, value)
            if is_new:
                self._non_persistable_buffer_names_set.add(name)
        elif name in self._buffers:
            self._clear(self._buffers, name, value, "buffer")
        else:
            object.__setattr__(self, name, value)

    def _register(self, table: dict[str, Any], name: str, value: Any) -> None:
        if table is _UNSET:
            raise ValueError(
                f"{type(self).__name__} must call super().__init__() before it sets {name!r}"
            )
        if isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        if name not in table:
            for other in (self.__dict__, self._parameters, self._sub_layers, self._buffers):
                if name in other:
                    del other[name]
        table[name] = value

    def _clear(self, table: dict[str, Any], name: str, value: Any, kind: str) -> None:
        if value is not None:
            raise TypeError(
                f"{type(self).__name__}.{name} is a {kind}, so it takes another {kind} or None, "
                f"but got a {type(value).__name__}"
            )
        table[name] = None

    def __delattr__(self, name: str) -> None:
        for table in (self._parameters, self._sub_layers, self._buffers):
            if name in table:
                del table[name]
                self._non_persistable_buffer_names_set.discard(name)
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        return [*object.__dir__(self), *self._parameters, *self._sub_layers, *self._buffers]

    def _add(self, table: dict[str, Any], name: str, value: Any, kind: type, label: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name of a {label} must be a string, but got {name!r}")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name!r} must be a {label} or None, but got a {type(value).__name__}")
        if table is _UNSET:
            raise ValueError(
                f"{type(self).__name__} must call super().__init__() before it adds {name!r}"
            )
        if table is not self._sub_layers:
            if not name or "." in name:
                raise KeyError(
                    f"the name of a {label} cannot be empty or hold '.', but got {name!r}"
                )
            if name not in table and hasattr(self, name):
                raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        table[name] = value

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Register a parameter and return it."""
        self._add(self._parameters, name, parameter, Parameter, "Parameter")
        return parameter

    def add_sublayer(self, name: str, sublayer: LayerTree | None) -> Any:
        """Register a sublayer and return it."""
        self._add(self._sub_layers, name, sublayer, LayerTree, "Layer")
        return sublayer

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Register state that is not trained. A persistable buffer is part of `state_dict`."""
        self._add(self._buffers, name, tensor, Tensor, "Tensor")
        if persistable:
            self._non_persistable_buffer_names_set.discard(name)
        else:
            self._non_persistable_buffer_names_set.add(name)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Register a parameter."""
        self.add_parameter(name, param)

    def add_module(self, name: str, module: LayerTree | None) -> None:
        """Register a sublayer."""
        self.add_sublayer(name, module)

    register_module = add_module

    @property
    def _modules(self) -> dict[str, Any]:
        return self._sub_layers

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """Yield each direct sublayer once, with its name."""
        seen = set()
        for name, layer in self._sub_layers.items():
            if layer is not None and layer not in seen:
                seen.add(layer)
                yield name, layer

    def children(self) -> Iterator[Any]:
        """Yield each direct sublayer once."""
        for _, layer in self.named_children():
            yield layer

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """Yield the sublayers at every depth, parents first, with their dotted paths."""
        seen = set() if layers_set is None else layers_set
        if include_self:
            if self in seen:
                return
            if remove_duplicate:
                seen.add(self)
            yield prefix, self
        for name, layer in self._sub_layers.items():
            if layer is not None:
                yield from layer.named_sublayers(
                    _joined(prefix, name), True, seen, remove_duplicate
                )

    def sublayers(self, include_self: bool = False) -> list[Any]:
        """Return the sublayers at every depth."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """Yield this layer and all below it, with their dotted paths."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Any]:
        """Yield this layer and all below it."""
        return iter(self.sublayers(include_self=True))

    def _named_tensors(
        self, buffers: bool, prefix: str, include_sublayers: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        layers: Any = [(prefix, self)]
        if include_sublayers:
            layers = self.named_sublayers(prefix, True, None, remove_duplicate)
        seen = set()
        for path, layer in layers:
            for name, tensor in (layer._buffers if buffers else layer._parameters).items():
                if tensor is not None and tensor not in seen:
                    if remove_duplicate:
                        seen.add(tensor)
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted paths."""
        return self._named_tensors(False, prefix, include_sublayers, remove_duplicate)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Return the parameters, each once."""
        return [found for _, found in self.named_parameters(include_sublayers=include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted paths."""
        return self._named_tensors(True, prefix, include_sublayers, remove_duplicate)

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """Return the buffers, each once."""
        return [found for _, found in self.named_buffers(include_sublayers=include_sublayers)]

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on every sublayer, children first, and then on this layer."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def get_sublayer(self, target: str) -> Any:
        """Return the sublayer at a dotted path."""
        layer = self
        for name in target.split(".") if target else ():
            layer = layer._entry(layer._sub_layers, name, "sublayer")
        return layer

    def set_sublayer(self, target: str, layer: LayerTree, strict: bool = False) -> None:
        """Put `layer` at a dotted path. With `strict`, a sublayer must be there already."""
        if not target or not isinstance(layer, LayerTree):
            raise ValueError(
                f"set_sublayer needs a path and a Layer, but got {target!r} and {layer!r}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if strict or hasattr(parent, name):
            parent._entry(parent._sub_layers, name, "sublayer")
        setattr(parent, name, layer)

    get_submodule, set_submodule = get_sublayer, set_sublayer

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        layer = self.get_sublayer(path)
        return layer._entry(layer._parameters, name, "parameter")

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        layer = self.get_sublayer(path)
        return layer._entry(layer._buffers, name, "buffer")

    def _entry(self, table: dict[str, Any], name: str, kind: str) -> Any:
        if table.get(name) is None:
            raise AttributeError(f"{type(self).__name__} has no {kind} {name!r}")
        return table[name]
