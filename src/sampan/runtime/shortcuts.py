"""One eager step in place of several ops: a NumPy call for small work, or fused kernels."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sampan.runtime.context import context
from sampan.runtime.dispatch import quiet_context
from sampan.runtime.fusion import hook, is_worth_offering
from sampan.runtime.interruptions import is_interruption
from sampan.runtime.op import Op
from sampan.runtime.tensor import Tensor, payload, tape, wrap

F = TypeVar("F", bound=Callable[..., Any])
_stops_gradient = operator.attrgetter("_stop_gradient")


def shortcut(kernel: Callable[..., Any], gradient: Any = None, saves: Any = "") -> Callable[[F], F]:
    """Let `kernel` stand for a composite `function(*tensors, **attrs)` in eager calls.

    The composite is the definition: it serves graphs, and it runs whenever the kernel declines by
    returning None or fails, so errors are always the composite's. The kernel returns a fresh array
    or a list of them. `gradient` and `saves` are those of an `Op`. Without a gradient, the
    composite also serves the calls that are taped.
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
            if tracked and gradient is None and context.grad_enabled:
                return composite(*inputs, **attrs)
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
            if context.journal is not None:
                context.journal.note(call, inputs, attrs, output)
            if tracked and context.grad_enabled:
                tape(op, attrs, inputs, output if type(result) is list else [output])
            return output

        return call  # type: ignore[return-value]

    return decorate


def on_engine(
    function: Callable[..., Any],
    settings: tuple[Any, ...],
    inputs: Sequence[Tensor],
    attrs: dict[str, Any],
) -> list[Tensor] | None:
    """Give the untaped results of an eager call to the hook in `fusion`, if it takes the call."""
    arrays = [x._storage.data if x._view is None else payload(x) for x in inputs]
    results = hook.run(function, settings, arrays, attrs) if is_worth_offering(arrays) else None
    return results and [inputs[y] if type(y) is int else wrap(y) for y in results]


def fused(name: str = "", gradient: Any = None, saves: Any = "inputs") -> Callable[[F], F]:
    """Make `function(*tensors, **attrs)` one step in eager calls, which the engine may fuse.

    The composite gives a new tensor or a list of them, and depends on its arguments alone. The
    gradient is that of an `Op`, and may read what it `saves` and every result but the first.
    Without one, the results have none. Errors call the step by its `name`.
    """

    def decorate(composite: F) -> F:
        op = Op(name, NotImplemented, composite, gradient, saves, fuses=True)

        @functools.wraps(composite)
        def call(*inputs: Any, **attrs: Any) -> Any:
            if context.recorder is not None:
                return composite(*inputs, **attrs)
            outputs = on_engine(_composed, (op,), inputs, attrs)
            enabled = context.grad_enabled
            if outputs is None:
                try:
                    context.grad_enabled = False
                    result = composite(*inputs, **attrs)
                finally:
                    context.grad_enabled = enabled
                outputs = result if type(result) is list else [result]
            elif context.journal is not None:
                context.journal.note(call, inputs, attrs, outputs)
            if enabled and gradient and not all(map(_stops_gradient, inputs)):
                tape(op, attrs, inputs, outputs, kept=1)
            return outputs if len(outputs) > 1 else outputs[0]

        return call  # type: ignore[return-value]

    return decorate


def _composed(op: Op, /, *inputs: Tensor, **attrs: Any) -> Any:
    return op.kernel(*inputs, **attrs)


def are_alike(*operands: Any) -> bool:
    """Whether this is an eager call on tensors of one dtype, as a fused function takes them."""
    if context.recorder is not None:
        return False
    dtype = None
    for x in operands:
        if not isinstance(x, Tensor):
            return False
        own = (x._view or x._storage).held.dtype
        if dtype is not None and own is not dtype:
            return False
        dtype = own
    return True
