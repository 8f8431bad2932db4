"""Adds gradients to a static program."""

from collections.abc import Iterable, Sequence
from typing import Any

from sampan.runtime.context import static_program
from sampan.runtime.tensor import Tensor
from sampan.static.program import default_main_program

Variables = Tensor | Sequence[Tensor]


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, (list, tuple, set)) else [items]


def _extending(variable: Tensor, api: str) -> Any:
    if not static_program():
        raise RuntimeError(f"paddle.static.{api} needs static mode; eager code has paddle.grad")
    return static_program().extending(variable, None)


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
    with _extending(outputs[0], "gradients"):
        blocked = list(no_grad_set or ())
        return list(static_program().gradients(outputs, sources, seeds, blocked, again=True))


def append_backward(
    loss: Tensor,
    parameter_list: Sequence[Tensor | str] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
) -> list[tuple[Tensor, Tensor]]:
    """Return (parameter, gradient) for each trainable parameter that `loss` depends on."""
    with _extending(loss, "append_backward"):
        program = default_main_program()
        given = parameter_list or program.all_parameters()
        chosen = [program.var(each) if isinstance(each, str) else each for each in given]
        program._recorder.contents.loss = loss
        pairs = zip(chosen, gradients(loss, chosen, None, no_grad_set))
    return [(parameter, gradient) for parameter, gradient in pairs if gradient is not None]
