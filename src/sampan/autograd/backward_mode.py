"""`paddle.grad` and `paddle.autograd.backward`."""

from typing import Any

from sampan.runtime import backward as backward_pass
from sampan.runtime import held_gradient, ops
from sampan.runtime.errors import invalid
from sampan.runtime.grad_mode import set_grad_enabled
from sampan.runtime.tensor import Tensor


def _listed(value: Any, argument: str, *, gaps: bool = False) -> list[Any]:
    items = list(value) if isinstance(value, (list, tuple, set)) else [value]
    for item in items:
        if not isinstance(item, Tensor) and not (gaps and item is None):
            raise invalid(TypeError, f"{argument} must be tensors, but got {type(item).__name__}")
    return items


def _seeds(given: Any, outputs: list[Tensor], argument: str) -> list[Tensor | None]:
    if not outputs:
        raise invalid(ValueError, "expected at least one tensor to differentiate, but got none")
    seeds = [] if given is None else _listed(given, argument, gaps=True)
    if seeds and len(seeds) != len(outputs):
        raise invalid(ValueError, f"got {len(seeds)} {argument} for {len(outputs)} outputs")
    return seeds or [None] * len(outputs)


def _refuse_dump(path: str | None) -> None:
    if path is not None:
        raise invalid(NotImplementedError, "dump_backward_graph_path is not supported")


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: str | None = None,
) -> None:
    """Add the gradients of several tensors to `.grad` of the leaves that they depend on."""
    _refuse_dump(dump_backward_graph_path)
    outputs = _listed(tensors, "tensors")
    backward_pass.backward(outputs, _seeds(grad_tensors, outputs, "grad_tensors"), retain_graph)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Any = None,
    *,
    dump_backward_graph_path: str | None = None,
) -> list[Any]:
    """Return the gradient of the sum of `outputs` for each input, leaving `.grad` alone.

    With `create_graph` the gradients can be differentiated in their turn.
    """
    _refuse_dump(dump_backward_graph_path)
    if not only_inputs:
        raise invalid(NotImplementedError, "only_inputs=False is not supported; use backward()")
    outputs, inputs = _listed(outputs, "outputs"), _listed(inputs, "inputs")
    found = backward_pass.gradients(
        outputs,
        inputs,
        _seeds(grad_outputs, outputs, "grad_outputs"),
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
        blocked=[] if no_grad_vars is None else _listed(no_grad_vars, "no_grad_vars"),
    )
    held_gradient.paired(outputs, inputs, found)
    for position, gradient in enumerate(found):
        if gradient is None and not allow_unused:
            raise invalid(
                ValueError,
                f"the outputs do not depend on input {position}, or it has stop_gradient=True; "
                "pass allow_unused=True to get None for it",
            )
    # The walk may hand one tensor to several inputs, or return a seed itself.
    with set_grad_enabled(create_graph):
        return [None if gradient is None else ops.copy(gradient) for gradient in found]
