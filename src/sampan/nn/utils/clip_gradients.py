"""Clipping the gradients of parameters in place."""

import math
from collections.abc import Iterable

from sampan import tensor
from sampan.runtime import mutation, ops
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter.grad for parameter in listed if parameter.grad is not None]


def _norm(x: Tensor, order: float) -> Tensor:
    if order == math.inf:
        return x.abs().max()
    return (x != 0).astype(x.dtype).sum() if order == 0 else (x.abs() ** order).sum() ** (1 / order)


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    gradients, order = _gradients(parameters), float(norm_type)
    if not gradients:
        return ops.as_tensor(0.0)
    total = _norm(tensor.stack([_norm(gradient, order) for gradient in gradients]), order)
    if error_if_nonfinite and not total.isfinite():
        raise invalid(RuntimeError, f"the norm of the gradients is {float(total)}")
    factor = (max_norm / (total + 1e-6)).clip(max=1.0)
    for gradient in gradients:
        mutation.assign(gradient, gradient * factor)
    return total


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to the range from -clip_value to clip_value."""
    for gradient in _gradients(parameters):
        mutation.write(gradient, gradient.clip(-clip_value, clip_value))
