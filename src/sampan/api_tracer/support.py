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
    try:
        if signature := _signature(call.api):
            signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        return f"the arguments do not fit: {error}"
    return None


@lru_cache(maxsize=256)
def _has_dtype(name: str) -> bool:
    sampan = sys.modules["sampan"]
    return isinstance(resolve(sampan, f"paddle.{name}"), type(sampan.float32))


@lru_cache(maxsize=4096)
def _signature(api: str) -> inspect.Signature | None:
    # A decorator may accept more than the function below it, such as `dim=` for `axis=`.
    try:
        return inspect.signature(sampan_api(api))
    except ValueError:
        return None
