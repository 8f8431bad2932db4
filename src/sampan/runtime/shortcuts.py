"""One NumPy call in place of several ops, where dispatching those would cost more than the work."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.tensor import payload, wrap

F = TypeVar("F", bound=Callable[..., Any])


def shortcut(kernel: Callable[..., Any]) -> Callable[[F], F]:
    """Let `kernel` stand for a composite `function(*tensors, **attrs)` when nothing is recorded.

    The composite is the definition: it serves graphs and gradients, and it runs whenever the
    kernel declines by returning None or fails, so errors are always the composite's. The kernel
    returns a fresh array or a list of them.
    """

    def decorate(composite: F) -> F:
        @functools.wraps(composite)
        def call(*inputs: Any, **attrs: Any) -> Any:
            if context.recorder is not None:
                return composite(*inputs, **attrs)
            arrays = []
            for tensor in inputs:
                array = tensor._storage.data if tensor._view is None else payload(tensor)
                if not tensor._stop_gradient and context.grad_enabled:
                    return composite(*inputs, **attrs)
                arrays.append(array)
            try:
                result = quiet_context().run(kernel, *arrays, **attrs)
            except Exception:
                result = None
            if result is None:
                return composite(*inputs, **attrs)
            if type(result) is list:
                return [wrap(np.asarray(array, None, "C")) for array in result]
            return wrap(np.asarray(result, None, "C"))

        return call  # type: ignore[return-value]

    return decorate
