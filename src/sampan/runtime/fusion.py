"""Where eager calls meet the compiler, which may run a function of ops as a few fused kernels."""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.runtime.op import Shape

# A call in which no operand has this many elements is small.
LARGE = 2048


class Unread(NamedTuple):
    """An operand of which a function may use the shape and the NumPy dtype alone."""

    shape: Shape
    dtype: Any
    size: int = 0


class _Hook:
    # The engine has been loaded, so that small calls which stand for many ops are worth offering.
    is_awake = False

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
    for array in arrays:  # noqa: SIM110, since a generator takes twice as long
        if getattr(array, "size", 0) >= LARGE:
            return True
    return False
