"""Where eager calls meet the compiler, which may run a function of ops as a few fused kernels.

A call's *effort* is about the microseconds that the engine saves on it when its operands are small.
"""

import functools
import importlib.util
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.runtime.op import Shape

# A call in which no operand has this many elements is small.
LARGE = 2048
# Loading the engine pays once small calls have taken this much effort.
WAKING_EFFORT = 100_000

# Takes the operands. It gives None if the caller is to compute the call after all. Otherwise it has
# for each result a new array whose axes may lie in any order, None, or the position of the operand
# that the result is.
Call = Callable[[Sequence[Any]], list[Any] | None]


class Unread(NamedTuple):
    """An operand of which a function may use the shape and the NumPy dtype alone."""

    shape: Shape
    dtype: Any
    size: int = 0
    strides: None = None


class _Hook:
    def __init__(self) -> None:
        self.sleep()

    def wake(self) -> None:
        """Have the engine take calls from here on, if it is installed."""
        self.is_awake, self._effort = importlib.util.find_spec("llvmlite") is not None, 0

    def sleep(self) -> None:
        """Leave small calls to NumPy until there has been enough work again."""
        self.is_awake, self._effort = False, 0

    def count(self, effort: int) -> None:
        """Learn that NumPy answers a small call at which the engine, once awake, is quicker."""
        self._effort += effort
        if self._effort >= WAKING_EFFORT:
            self.wake()

    def is_worth_asking(self, arrays: Sequence[Any], effort: int) -> bool:
        """Whether to offer a call while the engine sleeps."""
        for array in arrays:
            if getattr(array, "size", 0) >= LARGE:
                return True
        self.count(effort)
        return False

    @functools.cached_property
    def find(self) -> Callable[..., Call | None]:
        """`find(function, settings, arrays, attrs, effort)` gives the `Call` for such operands.

        It computes `function(*settings, *tensors, **attrs)`, which gives tensors or None, and
        depends on nothing but its arguments. The results of `overwriting.overwritten` are written
        over its first operands instead, all of them or none.
        """
        return pkgutil.resolve_name("sampan.compiler.eager_kernels:find")  # type: ignore[no-any-return]


hook = _Hook()
