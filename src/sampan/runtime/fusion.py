"""Where eager calls meet the compiler, which may run a function of ops as a few fused kernels."""

import functools
import importlib.util
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.runtime.op import Shape

# A call in which no operand has this many elements is small.
LARGE = 2048
# Loading LLVM pays after this many small calls that stand for many ops, about a second's worth.
WAKING_SMALL_CALLS = 30_000


class Unread(NamedTuple):
    """An operand of which a function may use the shape and the NumPy dtype alone."""

    shape: Shape
    dtype: Any
    size: int = 0


class _Hook:
    # The engine has been loaded, so that small calls which stand for many ops are worth offering.
    is_awake = False
    _small_calls = 0

    def wake(self) -> None:
        """Have the engine take calls from here on, if it is installed."""
        self.is_awake = importlib.util.find_spec("llvmlite") is not None
        self._small_calls = 0

    def sleep(self) -> None:
        """Leave small calls to NumPy until there has been enough work again."""
        self.is_awake, self._small_calls = False, 0

    def count_small_call(self) -> None:
        """Learn that NumPy answers a call at which the engine, once awake, is quicker."""
        self._small_calls += 1
        if self._small_calls >= WAKING_SMALL_CALLS:
            self.wake()

    @functools.cached_property
    def run(self) -> Callable[..., Any]:
        """`run(function, settings, arrays, attrs)`, for `function(*settings, *tensors, **attrs)`.

        The function gives tensors or None, and depends on nothing but its arguments. The answer is
        None if the caller is to compute it. Otherwise it has for each result a new array whose axes
        may lie in any order, None, or the position of the operand that it is.
        """
        return pkgutil.resolve_name("sampan.compiler.eager_kernels:run")  # type: ignore[no-any-return]


hook = _Hook()


def is_worth_offering(arrays: Sequence[Any]) -> bool:
    """Whether to ask the hook about a function of several ops."""
    if hook.is_awake:
        return True
    for array in arrays:
        if getattr(array, "size", 0) >= LARGE:
            return True
    hook.count_small_call()
    return False
