"""Lets the engine run a function of several ops as one eager step."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sampan.runtime import backward, ops
from sampan.runtime.context import context
from sampan.runtime.fusion import LARGE, hook
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.op import Array, Op
from sampan.runtime.tensor import Tensor, is_dense, payload, tape, wrap

F = TypeVar("F", bound=Callable[..., Any])
_NO_ATTRS: dict[str, Any] = {}


def fused(
    name: str,
    gradient: Any,
    saves: Any = "inputs",
    effort: int = 25,
    multiple: bool = False,
    moving: Callable[..., list[Array] | None] | None = None,
) -> Callable[[F], F]:
    """Make `function(*tensors, **attrs)` one step of the tape, with the fields of an `Op`.

    The function gives new tensors, and depends on its arguments alone. The gradient may read what
    it `saves`, and every result but the first. A function that only moves elements keeps no result,
    and has a NumPy kernel for `moving` them, which gives new arrays in C's order or declines.
    """

    def decorate(composite: F) -> F:
        op = Op(name, NotImplemented, composite, gradient, saves, multiple, fuses=True)
        settings = (op,)

        @functools.wraps(composite)
        def call(*inputs: Any, **attrs: Any) -> Any:
            if context.recorder is not None:
                return composite(*inputs, **attrs)
            arrays, tracked, found = [], False, None
            for x in inputs:
                arrays.append(x._storage.data if x._view is None else payload(x))
                if not x._stop_gradient:
                    tracked = True
            if moving is None:
                is_offered = hook.is_awake or hook.is_worth_asking(arrays, effort)
            elif type(first := arrays[0]) is np.ndarray:
                is_offered = first.size >= LARGE and not first.flags.c_contiguous
            else:
                return composite(*inputs, **attrs)
            if is_offered and (run := hook.find(_composed, settings, arrays, attrs, effort)):
                found = run(arrays)
            if found is None and moving and (found := moving(*arrays, **attrs)) is None:
                return composite(*inputs, **attrs)
            enabled = context.grad_enabled
            if found is None:
                try:
                    context.grad_enabled = False
                    result = composite(*inputs, **attrs)
                finally:
                    context.grad_enabled = enabled
            else:
                result = list(map(wrap, found)) if multiple else wrap(found[0])
                if context.journal is not None:
                    context.journal.note(call, inputs, attrs, result)
            if tracked and enabled:
                tape(op, attrs, inputs, result if multiple else [result], math.inf if moving else 1)
            return result

        return call  # type: ignore[return-value]

    return decorate


def _composed(op: Op, /, *inputs: Tensor, **attrs: Any) -> Any:
    return op.kernel(*inputs, **attrs)


def fusible(effort: int, keeps: int | None = None, is_product: bool = False) -> Callable[[F], F]:
    """Have the engine take whole calls of a function of tensors and plain values, once they recur.

    The function gives a tensor or a list of several, and depends on its arguments alone. A call
    that needs a gradient goes op by op, unless it is told how many of its first arguments those ops
    would read for their own gradients. Then the tape `keeps` those of them that need one, and
    copies of the others, and the gradient starts from them again. So a write that the ops allow
    before the backward pass is allowed here too. If the function `is_product` of its first two
    arguments, both are kept, and each is read only for the gradient of the other.
    """

    def decorate(function: F) -> F:
        def spelled(
            *inputs: Tensor, form: tuple[Any, ...], names: tuple[str, ...], text: str = ""
        ) -> Any:
            given = iter(inputs)
            values = [next(given) if x is Tensor else x for x in form]
            count = len(values) - len(names)
            return function(*values[:count], **dict(zip(names, values[count:], strict=True)))

        def expand(*inputs: Tensor, **attrs: Any) -> list[Tensor]:
            result = spelled(*inputs, **attrs)
            return result if type(result) is list else [result]

        def expand_product(*inputs: Tensor, **attrs: Any) -> list[Tensor]:
            return expand(*_factors(inputs, [not x._stop_gradient for x in inputs]), **attrs)

        rule = functools.partial(_through, expand, is_product)
        again = expand_product if is_product else expand
        name = function.__name__.lstrip("_")
        op = Op(name, NotImplemented, spelled, rule, "inputs", expand=again, fuses=True)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if context.recorder is not None or context.journal is not None:
                return function(*args, **kwargs)
            form: list[Any] = []
            inputs, arrays, tracked, text = [], [], False, ""
            for x in (*args, *kwargs.values()) if kwargs else args:
                if isinstance(x, Tensor):
                    arrays.append(x._storage.data if x._view is None else payload(x))
                    if not x._stop_gradient and context.grad_enabled:
                        if keeps is None:
                            return function(*args, **kwargs)
                        tracked = True
                    inputs.append(x)
                    x = Tensor
                elif x is not None and type(x) is not int and type(x) is not str:
                    # As keys, 1, 1.0 and True are the same, and so are the two zeros.
                    x = tuple(x) if type(x) is list else x
                    text += f"{len(form)}:{x!r}"
                form.append(x)
            if not (hook.is_awake or hook.is_worth_asking(arrays, effort)):
                return function(*args, **kwargs)
            settings = op, tuple(form), tuple(kwargs), text
            run = hook.find(_spelled, settings, arrays, _NO_ATTRS, effort)
            if run is None or (found := run(arrays)) is None:
                return function(*args, **kwargs)
            outputs = list(map(wrap, found)) if len(found) > 1 else [wrap(found[0])]
            if tracked:
                tape(op, {"form": settings[1], "names": settings[2], "text": text}, inputs, outputs)
                _keep_copies(outputs, arrays, form[:keeps].count(Tensor), is_product)
            return outputs if len(outputs) > 1 else outputs[0]

        return call  # type: ignore[return-value]

    return decorate


def _keep_copies(outputs: list[Tensor], arrays: list[Array], kept: int, is_product: bool) -> None:
    """Have the step that made `outputs` keep copies of the inputs that may be overwritten."""
    if edge := outputs[0]._edge:
        saved = edge[0].inputs
        for position, parent in enumerate(edge[0].parents):
            if position < kept and (parent or is_product):
                continue
            # What a hook has packed is out of the tape's hands.
            if saved[position][2] is not None:
                copy = wrap(arrays[position].copy("K"))._storage
                saved[position] = *saved[position][:2], copy, None, 0


def _spelled(
    op: Op, form: tuple[Any, ...], names: tuple[str, ...], text: str, /, *inputs: Tensor
) -> Any:
    result = op.kernel(*inputs, form=form, names=names)
    for y in result if type(result) is list else [result]:
        if not (isinstance(y, Tensor) and is_dense(y)) or any(
            y._storage is x._storage for x in inputs
        ):
            raise LookupError("a new array cannot stand for a view or a tuple")
    return result


def _factors(inputs: Sequence[Tensor], needed: Sequence[bool]) -> list[Tensor]:
    """Put zeros, with its history, in the place of a factor that no needed gradient reads."""
    found = list(inputs)
    for position, x in enumerate(inputs[:2]):
        if not needed[1 - position]:
            zeros = found[position] = ops.full(x.dims, 0, x.dtype)
            zeros._edge, zeros._stop_gradient = x._edge, x._stop_gradient
    return found


def _through(
    function: Callable[..., list[Tensor]],
    is_product: bool,
    grads: list[Tensor | None],
    outputs: list[Tensor],
    inputs: list[Tensor],
    needed: Sequence[bool],
    **attrs: Any,
) -> list[Tensor | None]:
    """Take a first derivative by calling a function again. The tape expands it for a second."""
    leaves = list(map(ops.copy, _factors(inputs, needed) if is_product else inputs))
    for leaf, wanted in zip(leaves, needed, strict=True):
        leaf.stop_gradient = not wanted
    with set_grad_enabled(True):
        results = function(*leaves, **attrs)
    used = [result for result, grad in zip(results, grads, strict=True) if grad is not None]
    return backward.gradients(used, leaves, [grad for grad in grads if grad is not None])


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
