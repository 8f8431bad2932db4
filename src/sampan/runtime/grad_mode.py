"""Switching the tape on and off, for a block or a function."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self

from sampan.runtime.context import context


class _GradMode:
    enabled: bool

    def __init__(self) -> None:
        self._outer: tuple[bool, ...] = ()

    def __enter__(self) -> None:
        self._outer = (*self._outer, context.grad_enabled)
        context.grad_enabled = self.enabled

    def __exit__(self, *error: object) -> None:
        context.grad_enabled, self._outer = self._outer[-1], self._outer[:-1]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _under_mode(function, self.enabled)


def _under_mode(function: Callable[..., Any], enabled: bool) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        # The outer block changes nothing, unless Ctrl-C comes at an end of the inner one.
        with set_grad_enabled(context.grad_enabled), set_grad_enabled(enabled):
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator, sent = function(*args, **kwargs), None
        while True:
            try:
                with set_grad_enabled(enabled):
                    item = generator.send(sent)
            except StopIteration as stop:
                return stop.value
            sent = yield item

    return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class _FixedMode(_GradMode):
    def __new__(cls, func: Callable[..., Any] | None = None) -> Self:
        # Paddle also accepts the decorator without parentheses.
        if func is not None:
            return _under_mode(func, cls.enabled)  # type: ignore[return-value]
        return super().__new__(cls)

    def __init__(self, func: Callable[..., Any] | None = None) -> None:
        super().__init__()


class no_grad(_FixedMode):
    """A context manager and decorator under which no op is taped."""

    enabled = False


class enable_grad(_FixedMode):
    """A context manager and decorator that turns the tape back on."""

    enabled = True


class set_grad_enabled(_GradMode):
    """Turn the tape on or off at once; as a context manager, until the block ends."""

    def __init__(self, mode: bool) -> None:
        self.enabled, self._outer = bool(mode), (context.grad_enabled,)
        context.grad_enabled = self.enabled

    def __enter__(self) -> None:
        context.grad_enabled = self.enabled

    def __exit__(self, *error: object) -> None:
        context.grad_enabled = self._outer[0]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops are being taped."""
    return context.grad_enabled
