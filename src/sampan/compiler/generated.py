"""Turns generated Python source into functions that tracebacks and debuggers can show."""

import itertools
import linecache
import weakref
from collections.abc import Callable
from typing import Any

_serials = itertools.count()


def load_function(name: str, source: str, namespace: dict[str, Any]) -> Callable[..., Any]:
    """Return the function `name` that `source` defines over `namespace`.

    Users' values reach generated code through the namespace, and their text through `repr`.
    """
    file = f"<sampan {name} {next(_serials)}>"
    namespace["__name__"] = "sampan.compiler.generated"
    exec(compile(source, file, "exec"), namespace)
    function: Callable[..., Any] = namespace.pop(name)
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    weakref.finalize(function, linecache.cache.pop, file, None).atexit = False
    return function
