"""The decorators of Paddle's own code, which toolkits put on theirs."""

import functools
from collections.abc import Callable
from contextlib import contextmanager as signature_safe_contextmanager
from typing import Any

from sampan.framework import in_dynamic_mode

__all__ = ["dygraph_only", "signature_safe_contextmanager", "static_only", "wrap_decorator"]

Function = Callable[..., Any]


def wrap_decorator(decorator_func: Function) -> Function:
    """Make a decorator keep the name and signature of what it decorates."""

    def decorate(function: Function) -> Function:
        decorated = decorator_func(function)
        return functools.wraps(function)(lambda *args, **kwargs: decorated(*args, **kwargs))

    return decorate


def _only(is_dynamic: bool, function: Function) -> Function:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if in_dynamic_mode() != is_dynamic:
            mode = "dynamic" if is_dynamic else "static"
            raise AssertionError(f"{function.__name__} works only in {mode} mode")
        return function(*args, **kwargs)

    return checked


dygraph_only, static_only = functools.partial(_only, True), functools.partial(_only, False)
