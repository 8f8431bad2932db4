"""What libraries ask of their environment: imports, versions, deprecations, a self-check."""

import functools
import importlib
import re
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from sampan import version
from sampan.tensor import ones


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import a module, or raise an ImportError that says to install it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        advice = f"the module {module_name!r} could not be imported ({error}); install its package"
        raise ImportError(err_msg or advice, name=module_name) from error


def _release(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+(\.\d+){0,3}", text):
        raise ValueError(f"expected a version such as '2.5.0', but got {text!r}")
    return (*map(int, text.split(".")), 0, 0, 0)[:4]


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the Paddle release that Sampan follows lies in this range."""
    own = _release(version.full_version)
    if own < _release(min_version) or (max_version is not None and own > _release(max_version)):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(
            f"Paddle {wanted} is required, but Sampan follows {version.full_version}"
        )


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Mark a function as deprecated: in its docstring, by a warning (level 1) or an error (2)."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        message = f"{function.__qualname__} is deprecated" + (since and f" since {since}")
        message += (update_to and f"; use {update_to}") + (reason and f": {reason}")

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            if level == 1:
                warnings.warn(message, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        call.__doc__ = f"{message}\n\n{function.__doc__ or ''}"
        return call

    return decorate


def run_check() -> None:
    """Differentiate a small product, and say that the installation works."""
    x = ones([2, 2], requires_grad=True)
    (x @ x).sum().backward()
    if x.grad is None or x.grad.tolist() != [[4, 4], [4, 4]]:
        raise RuntimeError(
            f"the installation is faulty: expected a gradient of 4s, but got {x.grad}"
        )
    print(f"Sampan {version.sampan_version} works on the CPU, as Paddle {version.full_version}.")
