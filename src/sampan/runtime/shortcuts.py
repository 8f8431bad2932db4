"""One NumPy call in place of several ops, where dispatching those would cost more than the work."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.op import Op
from sampan.runtime.tensor import payload, tape, wrap

F = TypeVar("F", bound=Callable[..., Any])


def shortcut(kernel: Callable[..., Any], gradient: Any = None, saves: Any = "") -> Callable[[F], F]:
    """Let `kernel` stand for a composite `function(*tensors, **attrs)` in eager calls.

    The composite is the definition: it serves graphs, and it runs whenever the kernel declines by
    returning None or fails, so errors are always the composite's. The kernel returns a fresh array
    or a list of them. `gradient` and `saves` are those of an `Op`.
    """

    def decorate(composite: F) -> F:
        # It is only ever on the tape, so it needs no shape rule and no row in any engine.
        op = Op(composite.__name__.lstrip("_"), kernel, kernel, gradient, saves)

        @functools.wraps(composite)
        def call(*inputs: Any, **attrs: Any) -> Any:
            if context.recorder is not None:
                return composite(*inputs, **attrs)
            arrays, tracked = [], False
            for tensor in inputs:
                arrays.append(tensor._storage.data if tensor._view is None else payload(tensor))
                tracked = tracked or not tensor._stop_gradient
            try:
                result = quiet_context().run(kernel, *arrays, **attrs)
            except Exception as error:
                if is_interruption(error):
                    raise
                result = None
            if result is None:
                return composite(*inputs, **attrs)
            if type(result) is list:
                output: Any = [wrap(np.asarray(array, None, "C")) for array in result]
            else:
                output = wrap(np.asarray(result, None, "C"))
            if tracked and context.grad_enabled and gradient is not None:
                tape(op, attrs, inputs, output if type(result) is list else [output])
            return output

        return call  # type: ignore[return-value]

    return decorate
