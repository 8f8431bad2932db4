"""Ops that exist only between the native engine's rewrites and its lowering."""

from collections.abc import Callable
from typing import Any, NoReturn

from sampan.runtime.op import Op


def own_op(name: str, infer: Callable[..., Any], multiple: bool = False) -> Op:
    """Return an op that is not registered, has no gradient, and is never folded."""

    def kernel(*arrays: Any, **attrs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} runs only as machine code")

    return Op(name, infer, kernel, multiple=multiple)
