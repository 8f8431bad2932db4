"""What a tensor holds as `.grad`. A cleared gradient gets its zeros only when someone looks.

So a training step neither writes zeros nor adds to them, and one graph serves it whether the
gradients start as None or cleared.
"""

import enum
from collections.abc import Callable, Sequence

from sampan.runtime import ops, symbolic
from sampan.runtime.context import context
from sampan.runtime.locks import shared_state
from sampan.runtime.tensor import Tensor, current


class Cleared(enum.Enum):
    """What `_grad` holds in place of zeros that have the type of the tensor."""

    ZEROS = enum.auto()
    # Under capture only: zeros, or None if the tensor had no gradient when the call began.
    IF_HELD = enum.auto()


def read(tensor: Tensor) -> Tensor | None:
    """Return `.grad`."""
    if context.recorder is not None:
        return context.recorder.read_grad(current(tensor))
    if tensor._grad is Cleared.ZEROS:
        with shared_state:
            if tensor._grad is Cleared.ZEROS:
                tensor._grad = ops.zeros_like(tensor)
    return tensor._grad  # type: ignore[no-any-return]


def is_blank(tensor: Tensor) -> bool:
    """Whether `.grad` is None, or cleared and not looked at since."""
    return not isinstance(tensor._grad, Tensor)


def clears_lazily(tensor: Tensor) -> bool:
    """Whether `Cleared.ZEROS` can stand for the zeros of the present gradient."""
    held = tensor._grad
    if not isinstance(held, Tensor):
        return True
    return held.dtype is tensor.dtype and symbolic.same_shape(held.dims, tensor.dims)


def add(tensor: Tensor, gradient: Tensor, donate: bool = False) -> None:
    """Accumulate a gradient. With `donate`, nothing else has that tensor or its memory."""
    if (recorder := context.recorder) is not None:
        tensor.grad = _sum(recorder.accumulated_grad(current(tensor)), gradient, donate)
        return
    with shared_state:
        tensor._grad = _sum(tensor._grad, gradient, donate)


def _sum(held: Tensor | Cleared | None, gradient: Tensor, donate: bool) -> Tensor:
    if isinstance(held, Tensor):
        return ops.add(held, gradient)
    return gradient if donate else ops.copy(gradient)


def paired(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], found: Sequence[Tensor | None]
) -> list[tuple[Tensor, Tensor]]:
    """Pair inputs with their gradients, for code that tells None from zeros as no graph does."""
    pairs = [(x, gradient) for x, gradient in zip(inputs, found) if gradient is not None]
    if context.recorder is not None:
        context.recorder.before_returning(outputs, pairs)
    return pairs


def on_each_path(tensors: Sequence[Tensor], function: Callable[[], None]) -> None:
    """Call `function`. A capture follows it for each choice of the tensors that have a gradient."""
    function()


def clear(tensor: Tensor) -> None:
    """Reset `.grad` to zeros, unless it is None."""
    recorder = context.recorder
    if recorder is None and clears_lazily(tensor):
        with shared_state:
            tensor._grad = None if tensor._grad is None else Cleared.ZEROS
    elif recorder is None or not recorder.clear_grad(current(tensor)):
        held = read(tensor)
        tensor.grad = None if held is None else ops.zeros_like(held)
