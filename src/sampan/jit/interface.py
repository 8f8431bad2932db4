"""The inputs and outputs of a saved model: their order, number and names, as Paddle has them."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sampan.compiler.capture.control.uncertain import Either, Text, Uncertain
from sampan.compiler.capture.outside.objects import ABSENT
from sampan.compiler.capture.protocols.calls import Transparent
from sampan.compiler.capture.protocols.operations import narrowed
from sampan.compiler.capture.recorder import active
from sampan.compiler.errors import CaptureError
from sampan.framework.input_spec import InputSpec
from sampan.runtime import ops
from sampan.runtime.op import TensorType
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor

_SPECS = (InputSpec, Tensor, TensorType)


def _keys(mapping: dict[Any, Any]) -> list[Any]:
    try:
        return sorted(mapping)
    except TypeError:
        reason = f"a saved model orders a dict by its keys, but {list(mapping)} cannot be sorted"
        raise TypeError(reason) from None


def _mapped(function: Callable[[Any, str], Any], nest: Any, name: str) -> Any:
    """Replace each leaf by `function(leaf, its name)`, in the order of the file."""
    if isinstance(nest, dict):
        found = {key: _mapped(function, nest[key], str(key)) for key in _keys(nest)}
        # The code itself sees the dict in its own order.
        return {key: found[key] for key in nest}
    if isinstance(nest, (list, tuple)):
        items = [_mapped(function, item, f"{name}_{i}") for i, item in enumerate(nest)]
        if hasattr(nest, "_fields"):
            return type(nest)(*items)
        return items if isinstance(nest, list) else tuple(items)
    return function(nest, name)


def _parameters(function: Any) -> list[inspect.Parameter]:
    while isinstance(function, Transparent):
        function = vars(function)["__wrapped__"]
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []


class Arguments:
    """A call of `function` with specs for tensors: those given, its own, or its latest call's."""

    def __init__(self, function: Any, input_spec: Sequence[Any] | None) -> None:
        compiled = vars(function) if isinstance(function, Transparent) else {}
        declared: Any = compiled.get("_input_spec")
        if input_spec is not None or declared:
            self._args, self._kwargs = list(declared if input_spec is None else input_spec), {}
        elif compiled and compiled["_route"].latest_call:
            self._args, self._kwargs = compiled["_route"].latest_call
        else:
            raise ValueError(
                "saving needs an input_spec, or a compiled function that has been called"
            )
        self._parameters = _parameters(function)
        self.names = self._input_names(declared or ())

    def placed(self, place: Callable[[InputSpec], Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the arguments with `place(named spec)` for each tensor."""
        names = iter(self.names)

        def replace(leaf: Any, _: str) -> Any:
            if not isinstance(leaf, _SPECS):
                return leaf
            return place(InputSpec(leaf.shape, leaf.dtype, next(names)))

        return self._mapped(replace, self._args, self._kwargs)

    def _mapped(
        self, function: Callable[[Any, str], Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Keywords follow the positional arguments in the order of the signature, then by name."""
        positional = [_mapped(function, *pair) for pair in zip(args, self._positional_names())]
        listed = [parameter.name for parameter in self._parameters if parameter.name in kwargs]
        order = dict.fromkeys([*listed, *sorted(kwargs)])
        named = {name: _mapped(function, kwargs[name], name) for name in order}
        return positional, {name: named[name] for name in kwargs}

    def _positional_names(self) -> Iterator[str]:
        rest = "x"
        for parameter in self._parameters:
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = parameter.name
                break
            yield parameter.name
        yield from (f"{rest}_{position}" for position in itertools.count())

    def _labels(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[tuple[str | None, str]]:
        """Return the name that each tensor was given, and the one that its place suggests."""
        found = []

        def note(leaf: Any, name: str) -> None:
            if leaf is ABSENT:
                raise ValueError("saving needs an input_spec: the last call had an object in it")
            if isinstance(leaf, Tensor):
                found.append((vars(leaf).get("_name"), name))
            elif isinstance(leaf, _SPECS):
                found.append((getattr(leaf, "name", None), name))

        self._mapped(note, args, kwargs)
        return found

    def _input_names(self, declared: Sequence[Any]) -> list[str]:
        labels = self._labels(self._args, self._kwargs)
        given = [name for name, _ in labels if name]
        if repeated := {name for name in given if given.count(name) > 1}:
            raise ValueError(f"input_spec gives several inputs the name {min(repeated)!r}")
        inherited = {place: name for name, place in self._labels(declared, {})}
        names, taken = [], set(given)
        for name, place in labels:
            if not name:
                stem = inherited.get(place) or place
                options = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
                taken.add(name := next(option for option in options if option not in taken))
            names.append(name)
        return names


def outputs_of(result: Any) -> list[Tensor]:
    """Return the tensors in a result, each once. A number is one only if the graph computes it."""
    found = {id(leaf): leaf for leaf in _computed(result)}
    return [ops.as_tensor(leaf) for leaf in found.values()]


def _computed(result: Any) -> Iterator[Any]:
    result = narrowed(result)
    active().outside.read(result)
    if isinstance(result, dict):
        result = [result[key] for key in _keys(result)]
    if isinstance(result, (list, tuple)):
        for item in result:
            yield from _computed(item)
    elif isinstance(result, (Tensor, Sym)):
        yield result
    elif isinstance(result, Uncertain) and not _is_text(result):
        raise CaptureError("output", f"a model file cannot return {result.what}")


def _is_text(value: Any) -> bool:
    if type(value) is Either:
        return all(option is None or _is_text(option) for option in value.options)
    return isinstance(value, (str, Text))
