"""What generated epilogues call to repeat effects and to make objects again."""

import types
from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.outside import objects
from sampan.runtime import held_gradient, mutation
from sampan.runtime.anatomy import mark_written, set_history, storage_of
from sampan.runtime.context import context
from sampan.runtime.op import Op
from sampan.runtime.tape import Step
from sampan.runtime.tensor import Tensor


def commit(target: Tensor, value: Tensor, taped: bool) -> None:
    """Give a real tensor the elements that the graph computed for it."""
    if storage_of(value).held is storage_of(target).held and not taped:
        # The graph has written them in place.
        mark_written(target)
        return
    enabled, context.grad_enabled = context.grad_enabled, taped
    try:
        mutation.write(target, value, donate=True)
    finally:
        context.grad_enabled = enabled


def commit_gradient(target: Tensor, state: Any) -> None:
    """Give a real tensor the `.grad` that the captured code left."""
    if state is held_gradient.Cleared.IF_HELD:
        held_gradient.clear(target)
    else:
        target._grad = state


def perform(effects: Any) -> None:
    """Make the calls in a nest of tuples, in which a call is (function, args, keyword items)."""
    if effects and not isinstance(effects[0], tuple):
        effects[0](*effects[1], **dict(effects[2]))
    else:
        for inner in effects:
            perform(inner)


def make_function(
    code: types.CodeType, names: Any, defaults: Any, named: Any, cells: Any, attributes: Any
) -> Any:
    """Make a function again from its parts."""
    function = types.FunctionType(code, names, None, defaults, cells)
    function.__kwdefaults__ = named
    for name, value in attributes.items():
        setattr(function, name, value)
    return function


def present_entries(items: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Make a dict of the entries that this run has set."""
    return {key: value for key, value in items if value is not objects.ABSENT}


def resume_iterator(factory: Callable[..., Any], args: Any, state: Any = None) -> Any:
    """Make an iterator again from what `__reduce__` gave."""
    iterator = factory(*args)
    if state is not None:
        iterator.__setstate__(state)
    return iterator


def _used_up(*args: Any, **attrs: Any) -> Any:
    raise RuntimeError(
        "a backward pass inside the compiled function has freed this history; "
        "pass retain_graph=True to that one"
    )


_SPENT = Op("a spent history", _used_up, _used_up, _used_up)


def mark_spent(tensor: Tensor) -> None:
    """Give a result the history of one that a backward pass has already been through."""
    step = Step(_SPENT, {}, [], [], [(tensor.dims, tensor.dtype, None, None, 0)])
    set_history(tensor, (step, 0), False)


# Not those of dicts and sets, whose copies would miss later changes to the container.
