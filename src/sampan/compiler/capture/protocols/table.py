"""The call table: what a capture does with each callable. Nothing unknown is assumed pure.

Sampan's own API needs no entries. Its functions are graph APIs by where they are defined, and those
that cannot be captured say so themselves (`eager_only`), so the table cannot go stale.
"""

import collections
import enum
import types
from typing import Any

import numpy as np

from sampan.compiler.capture.control.uncertain import Uncertain
from sampan.compiler.capture.outside.objects import (
    CONTAINERS,
    is_constant,
    is_python_class,
    slot_value,
)
from sampan.compiler.capture.outside.places import CELL
from sampan.runtime.symbolic import Sym
from sampan.runtime.tensor import Tensor


class Kind(enum.Enum):
    """How a call is captured."""

    GRAPH = "called as it is, recording its ops"
    PYTHON = "followed step by step"
    PURE = "called as it is, with everything that it could read guarded"
    QUERY = "called again by the guard"
    EFFECT = "called after the graph has run"
    BREAK = "not captured"


# What users have added: callables and layer classes to keep out of graphs.
BREAKS: set[Any] = set()
UNCONVERTED_MARK = "_not_to_static"
IGNORED_MODULES: set[str] = set()
# Tensor methods that give elements to Python. The bytecode route breaks at each.
BREAK_METHODS = frozenset({"numpy", "item", "tolist", "register_hook", "gradient"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PURE_MODULES = _words("""
    abc bisect builtins cmath collections copy dataclasses enum fractions functools inspect
    itertools json keyword math ml_dtypes numbers numpy operator posixpath re sre statistics string
    textwrap types typing
""")
# The exceptions within those modules.
_IMPURE = _words("""
    __build_class__ __import__ breakpoint compile dir eval exec exit globals help input locals open
    quit dump load currentframe getouterframes trace insort insort_left insort_right exists isfile
    isdir abspath expanduser expandvars realpath
""")
_IMPURE_NUMPY = _words("""
    save savez savez_compressed savetxt load loadtxt genfromtxt fromfile memmap seterr errstate
    set_printoptions printoptions vectorize apply_along_axis fromfunction
""")
# Written in Python, but certain to end in something that no graph can do.
_OPAQUE = _words("logging pdb random secrets socket subprocess tempfile threading uuid")
_QUERIES = {"os.getenv", "logging.getLogger", "importlib.util.find_spec"}
_QUERIES |= {"sampan.framework.flags.get_flags", "sampan.runtime.context._read_gpu"}
# Sampan's own. Static mode allows them, so they cannot say `eager_only`.
_MODE_SWITCHES = {
    *("set_default_dtype", "set_flags", "set_global_initializer", "enable_to_static"),
    *("enable_static", "disable_static", "add_break_graph_apis"),
}
_COUNTER_UPDATES = [
    getattr(collections.Counter, name)
    for name in _words("update subtract __delitem__ __iadd__ __isub__ __ior__ __iand__")
]
_LOGGING = {"debug", "info", "warning", "warn", "error", "critical", "exception", "log"}


def home_of(function: Any) -> str:
    """Return the name of the module in which a function's code or a class stands."""
    if type(function) is types.FunctionType:
        return str(function.__globals__.get("__name__"))
    return "numpy" if isinstance(function, np.ufunc) else str(getattr(function, "__module__", ""))


def is_ours(function: Any) -> bool:
    """Whether Sampan defines a function or class."""
    return home_of(function).startswith("sampan.")


def is_listed(function: Any) -> bool:
    """Whether the user has listed a callable, or its class, as a graph break."""
    return any(function is one or one in type(function).__mro__ for one in BREAKS)


def is_ignored(function: types.FunctionType) -> bool:
    """Whether the user has asked to leave a function's module alone."""
    home = f"{home_of(function)}."
    return any(home.startswith(f"{name}.") for name in IGNORED_MODULES) and not is_ours(function)


def is_unconverted(function: Any) -> bool:
    """Whether a function is to be captured as it is written, or else not at all."""
    return is_ignored(function) or (UNCONVERTED_MARK in vars(function) and not is_ours(function))


def changes_receiver(function: Any) -> bool:
    """Whether a function of a pure module is a method that changes its container."""
    return any(function is method for method in _COUNTER_UPDATES)


def _is_plain(value: Any) -> bool:
    """Whether native code can use a value without reading state that no guard has seen."""
    if isinstance(value, (Tensor, Sym, np.ndarray, slice, Uncertain)) or is_constant(value):
        return True
    if type(value) is types.FunctionType:
        return is_ours(value) and _has_plain_closure(value)
    if not isinstance(value, CONTAINERS) or not type(value).__module__.startswith(
        ("builtins", "sampan.runtime")
    ):
        return False
    return all(map(_is_plain, value.values() if isinstance(value, dict) else value))


def _has_plain_closure(function: types.FunctionType) -> bool:
    contents = [slot_value(CELL, cell) for cell in function.__closure__ or ()]
    held = (x for x in contents if type(x) is types.FunctionType or is_python_class(type(x)))
    return all(x is function or _is_plain(x) or type(x).__module__ == "inspect" for x in held)


def classify(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Kind:
    """Return how to capture a call of a function or a class."""
    home, name = home_of(function), getattr(function, "__name__", "")
    if f"{home}.{name}" in _QUERIES:
        return Kind.QUERY
    if home.startswith("sampan."):
        if name in _MODE_SWITCHES:
            return Kind.BREAK
        if home.startswith("sampan.runtime") and home != "sampan.runtime.grad_mode":
            return Kind.GRAPH
        native = type(function) is types.FunctionType and _is_plain((function, args, kwargs))
        return Kind.GRAPH if native and not home.endswith(".polyfills") else Kind.PYTHON
    if function is print or (home in ("logging", "_warnings", "warnings") and name in _LOGGING):
        return Kind.EFFECT
    if home == "functools" and type(function) is types.FunctionType:
        # Its closures and ordering methods pass a call on to the user's code.
        made = function.__code__.co_qualname
        if made == "singledispatch.<locals>.dispatch":
            return Kind.QUERY
        if "<locals>" in made or "_from_" in made:
            return Kind.PYTHON
    if home == "collections" and type(function) is types.FunctionType:
        # These classes keep their items in attributes, and are followed like the user's own.
        owner = function.__qualname__.partition(".")[0]
        if owner in ("UserDict", "UserList", "ChainMap") and name != "__init__":
            return Kind.PYTHON
    package = home.partition(".")[0].lstrip("_")
    if package in _PURE_MODULES and home != "collections.abc":
        impure = name in (_IMPURE_NUMPY if package == "numpy" else _IMPURE)
        impure |= home.startswith("numpy.random") or (home, name) == ("inspect", "stack")
        return Kind.BREAK if impure and (home, name) != ("re", "compile") else Kind.PURE
    follows = type(function) is types.FunctionType or (
        isinstance(function, type) and is_python_class(function)
    )
    return Kind.PYTHON if follows and package not in _OPAQUE else Kind.BREAK
