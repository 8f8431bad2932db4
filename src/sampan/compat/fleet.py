"""What models use of `paddle.distributed.fleet` when they are not split over devices."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.ir import recomputing
from sampan.runtime.context import call_user, context, static_program
from sampan.runtime.grad_mode import is_grad_enabled
from sampan.runtime.recomputing import call_forgetting
from sampan.runtime.tensor import Tensor


def recompute(
    function: Callable[..., Any],
    /,
    *args: Any,
    use_reentrant: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call `function`, and keep nothing that it computes: the backward pass does that again.

    Its ops are repeated and not its Python, with the same random draws. That serves either value
    of the two options.
    """
    if not is_grad_enabled() or static_program():
        return call_user(function, *args, **kwargs)
    if context.recorder is None:
        return call_forgetting(function, *args, **kwargs)
    token = recomputing.begin()
    result = call_user(function, *args, **kwargs)
    recomputing.finish(token, _tensors_in([args, kwargs]), _tensors_in(result))
    return result


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []
