"""Says, without running a call, whether Sampan has its API, its arguments and its dtypes."""

import inspect
import sys
from functools import lru_cache
from typing import Any

from sampan.api_tracer.catalog import resolve
from sampan.api_tracer.parsing import Call, DtypeSpec, TensorSpec


@lru_cache(maxsize=4096)
def sampan_api(api: str) -> Any:
    """Sampan's function or class of this name. None if it has none, or only a placeholder."""
    found = resolve(sys.modules["sampan"], api)
    return found if callable(found) and not getattr(found, "is_placeholder", False) else None


def what_is_missing(call: Call) -> str | None:
    """Why Sampan cannot take `call`, or None if it can."""
    if sampan_api(call.api) is None:
        return "Sampan has no such API"
    for leaf in call.leaves():
        if isinstance(leaf, TensorSpec) and not leaf.is_array and not _has_dtype(leaf.dtype):
            return f"Sampan has no dtype {leaf.dtype}"
        if isinstance(leaf, DtypeSpec) and not _has_dtype(leaf.name):
            return f"Sampan has no dtype {leaf.name}"
    return _misfit(call)


def declared_keyword(function: Any, keyword: str) -> str:
    """The parameter that a keyword stands for, as `dim` does for `axis`."""
    return getattr(function, "keyword_aliases", {}).get(keyword, keyword)


def _misfit(call: Call) -> str | None:
    function, args = sampan_api(call.api), call.args
    start = getattr(function, "spread_from", None)
    if start is not None and all(isinstance(arg, int | TensorSpec) for arg in args[start:]):
        args = args[: start + 1]  # x.reshape(3, 2) passes one list
    keywords = [declared_keyword(function, keyword) for keyword in call.kwargs]
    try:
        if signature := _signature(call.api):
            signature.bind(*args, **dict.fromkeys(keywords))
    except TypeError as error:
        return f"the arguments do not fit: {error}"
    return None


@lru_cache(maxsize=256)
def _has_dtype(name: str) -> bool:
    sampan = sys.modules["sampan"]
    return isinstance(resolve(sampan, f"paddle.{name}"), type(sampan.float32))


@lru_cache(maxsize=4096)
def _signature(api: str) -> inspect.Signature | None:
    try:
        return inspect.signature(sampan_api(api))
    except ValueError:
        return None
