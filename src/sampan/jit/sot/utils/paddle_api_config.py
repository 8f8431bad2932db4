"""The call table under Paddle's names. Each answer is derived from the public API as it stands."""

import importlib
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any

from sampan import static, tensor
from sampan.compiler.capture.protocols import table
from sampan.nn import Layer
from sampan.runtime.tensor import Tensor

_API_MODULES = ("", ".nn.functional", ".linalg", ".signal", ".fft", ".vision.ops", ".metric")
# Where functions that apply ops are defined. Others save, load, switch modes or describe dtypes.
_OP_HOMES = (
    *(f"sampan{module}" for module in _API_MODULES[1:]),
    *("sampan.tensor", "sampan.autograd"),
)


def get_paddle_api() -> list[Callable[..., Any]]:
    """Return the public functions that become ops of a graph."""
    modules = [importlib.import_module(f"sampan{module}") for module in _API_MODULES]
    public = [getattr(module, name) for module in modules for name in dir(module) if name[0] != "_"]
    found = [*filter(_applies_ops, public), static.setitem, static.accuracy, tensor.fill_constant]
    return [function for function in dict.fromkeys(found) if not table.is_listed(function)]


def _applies_ops(function: Any) -> bool:
    if type(function) is not types.FunctionType:
        return False
    eager = "eager_only" in inspect.unwrap(function).__code__.co_names
    return function.__module__.startswith(_OP_HOMES) and not eager


def get_tensor_methods() -> list[str]:
    """Return the names of the methods of Tensor."""
    members = inspect.getmembers_static(Tensor)
    return [name for name, member in members if type(member) is types.FunctionType]


def is_inplace_api(func: Any) -> bool:
    """Whether a function of the API writes to its first argument."""
    name = getattr(func, "__name__", "")
    suffixed = name.endswith("_") and not name.endswith("__")
    unsuffixed = (static.setitem, tensor.increment, Tensor.__setitem__, Tensor.set_value)
    return table.is_ours(func) and (suffixed or func in unsuffixed)


def is_break_graph_tensor_methods(method_name: str) -> bool:
    """Whether a method of Tensor ends the graph."""
    return method_name in table.BREAK_METHODS or table.is_listed(getattr(Tensor, method_name, None))


def is_not_supported_paddle_layer(layer_class: type) -> bool:
    """Whether layers of a class run as Python. None do, unless `add_break_graph_apis` says so."""
    return any(map(table.is_listed, layer_class.__mro__))


def add_break_graph_apis(apis: Iterable[Any]) -> None:
    """Run these functions, methods and layer classes as Python, also where already compiled."""
    listed = [getattr(api, "__func__", api) for api in apis]
    for api in listed:
        if not callable(api) or isinstance(api, Layer):
            raise TypeError(f"a graph break is a function, a method or a class, but got {api!r}")
    table.BREAKS.update(listed)


def add_break_graph_function(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`add_break_graph_apis` for one function, which is returned."""
    add_break_graph_apis([fn])
    return fn


def add_break_graph_layer_class(layer_class: type[Layer]) -> type[Layer]:
    """`add_break_graph_apis` for one layer class, which is returned."""
    add_break_graph_apis([layer_class])
    return layer_class
