"""Gradients that the user supplies, for PyLayer and its like."""

from collections.abc import Sequence
from typing import Any

from sampan.runtime import ops
from sampan.runtime.context import GradientRule, context
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.interruptions import keeps_modes
from sampan.runtime.op import Op
from sampan.runtime.tensor import Tensor, current, tape


@keeps_modes
def attach_gradient(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], rule: GradientRule[Tensor]
) -> list[Tensor]:
    """Return copies of `outputs` whose gradients `rule` maps to those of `inputs`.

    `rule` gets one gradient per output, None for an unused one, and returns a tensor or None
    per input. A capture also calls it at once, and records what it does.
    """
    if not context.grad_enabled or all(tensor.stop_gradient for tensor in inputs):
        return list(outputs)
    if context.recorder is not None:
        return context.recorder.attach_gradient(outputs, inputs, rule)
    with no_grad():
        results = [ops.copy(output) for output in outputs]
    tape_rule(rule, inputs, results)
    return results


def tape_rule(
    rule: GradientRule[Tensor], inputs: Sequence[Tensor], results: Sequence[Tensor]
) -> None:
    """Make `rule` the history of `results`, in place of any that they have."""
    tape(_CUSTOM, {"rule": rule}, [current(tensor) for tensor in inputs], list(results))


def filled(grads: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> list[Tensor]:
    """Put zeros in place of the gradients of unused outputs."""
    pairs = zip(grads, outputs, strict=True)
    return [ops.zeros_like(output) if grad is None else grad for grad, output in pairs]


def _gradient(
    grads: Any, outputs: Any, inputs: Any, needed: Any, rule: GradientRule[Tensor]
) -> Any:
    return rule(grads)


# Only ever taped, never applied.
_CUSTOM = Op("a custom gradient", NotImplemented, NotImplemented, _gradient, multiple=True)
