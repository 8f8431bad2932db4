"""Adds gradients to a static program."""

from collections.abc import Iterable, Sequence
from typing import Any

from sampan.compiler.errors import CaptureError
from sampan.runtime import backward
from sampan.runtime.tensor import Tensor
from sampan.static.program import default_main_program

Variables = Tensor | Sequence[Tensor]


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, (list, tuple, set)) else [items]


def _resolved(items: Iterable[Tensor | str]) -> list[Tensor]:
    return [default_main_program().var(item) if isinstance(item, str) else item for item in items]


def gradients(
    targets: Variables,
    inputs: Variables,
    target_gradients: Variables | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[Tensor | None]:
    """Return the gradient of the sum of `targets` for each input, or None where there is none."""
    outputs, sources = _listed(targets), _listed(inputs)
    seeds = [None] * len(outputs) if target_gradients is None else _listed(target_gradients)
    if len(seeds) != len(outputs):
        raise ValueError(f"{len(seeds)} target_gradients were given for {len(outputs)} targets")
    options: dict[str, Any] = {"retain_graph": True, "blocked": _resolved(no_grad_set or ())}
    try:
        found = backward.gradients(outputs, sources, seeds, create_graph=True, **options)
    except CaptureError as error:
        # A loop has a first derivative, but that cannot be differentiated again.
        if error.kind != "loop-gradient":
            raise
        found = backward.gradients(outputs, sources, seeds, **options)
    for source, gradient in zip(sources, found):
        if gradient is not None:
            gradient.name = f"{source.name}@GRAD"
    return list(found)


def append_backward(
    loss: Tensor,
    parameter_list: Sequence[Tensor | str] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[tuple[Tensor, Tensor]]:
    """Return (parameter, gradient) for each trainable parameter that `loss` depends on."""
    chosen = _resolved(parameter_list or default_main_program().all_parameters())
    chosen = [parameter for parameter in chosen if not parameter.stop_gradient]
    pairs = zip(chosen, gradients(loss, chosen, None, no_grad_set))
    return [(parameter, gradient) for parameter, gradient in pairs if gradient is not None]
