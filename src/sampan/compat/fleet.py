"""What models use of `paddle.distributed.fleet` when they are not split over devices."""

from collections.abc import Callable
from typing import Any

from sampan.runtime.context import call_user


def recompute(
    function: Callable[..., Any],
    /,
    *args: Any,
    use_reentrant: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Call `function`. Results and gradients are Paddle's, but no memory is saved."""
    return call_user(function, *args, **kwargs)
