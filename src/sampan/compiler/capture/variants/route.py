"""What the two routes have in common: the cache of a function, and how a call enters a capture."""

import inspect
import types
from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.outside.objects import ABSENT, is_constant
from sampan.compiler.capture.outside.reads import ROOT
from sampan.compiler.capture.protocols.natives import Args, Kwargs
from sampan.compiler.capture.recorder import Capture
from sampan.compiler.capture.variants.cache import Variants
from sampan.compiler.capture.variants.report import Report
from sampan.runtime.locks import Lock
from sampan.runtime.tensor import Tensor, type_of

# Gives the shapes that an InputSpec declares for the tensors of a call, by id.
Declare = Callable[[Any, Args, Kwargs], dict[int, Any]]


class Route:
    """Serves the calls of one compiled function."""

    def __init__(self, report: Report, backend: str, declare: Declare) -> None:
        self.report, self.backend, self._declare = report, backend, declare
        self.variants, self.lock = Variants(report), Lock()
        # The arguments of the latest call to be captured, with types for tensors.
        self.latest_call: tuple[list[Any], Kwargs] | None = None

    def prepare(self, function: Any, args: Args, kwargs: Kwargs) -> dict[int, Any]:
        """Check a call that is about to be captured, and return its declared shapes."""
        self.latest_call = _types((list(args), kwargs))
        return self._declare(function, args, kwargs)

    def __call__(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError


def _types(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_types, value))
    if type(value) is dict:
        return {key: _types(item) for key, item in value.items()}
    # Any other object would be kept alive here, and could not be saved with a model anyway.
    return type_of(value) if isinstance(value, Tensor) else value if is_constant(value) else ABSENT


def load_call(
    capture: Capture, function: Any, args: Args, kwargs: Kwargs
) -> tuple[Any, Args, Kwargs]:
    """Guard a call as `guard(function, args, kwargs)` will get it, and return its parts."""
    fetch, guards = capture.outside.fetch, capture.guards
    guards.require(f"len(args) == {len(args)}", "the number of arguments changed")
    keys = f"tuple(kwargs) == {guards.constant(tuple(kwargs))}" if kwargs else "not kwargs"
    guards.require(keys, "the keyword arguments changed")
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = (
        code.co_varnames[isinstance(function, types.MethodType) : code.co_argcount] if code else ()
    )
    labels = [*names, *(f"argument {position}" for position in range(len(names), len(args)))]
    return (
        fetch(function, "function", ROOT),
        tuple(fetch(value, f"args[{i}]", labels[i]) for i, value in enumerate(args)),
        {name: fetch(value, f"kwargs[{name!r}]", name) for name, value in kwargs.items()},
    )
