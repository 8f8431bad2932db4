"""Captures a function or a layer from its InputSpec alone, for saving to a file."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.compiler.capture.calls import Transparent
from sampan.compiler.capture.objects import ABSENT
from sampan.compiler.capture.operations import narrowed
from sampan.compiler.capture.source.route import SourceCapture
from sampan.compiler.capture.uncertain import Uncertain
from sampan.compiler.errors import CaptureError
from sampan.compiler.ir import Program
from sampan.compiler.ir.builder import USE_BYTECODE
from sampan.framework.input_spec import InputSpec
from sampan.nn import Layer
from sampan.runtime import ops, symbolic
from sampan.runtime.grad_mode import enable_grad
from sampan.runtime.op import TensorType
from sampan.runtime.tensor import Tensor

_ONE_GRAPH = "A saved model cannot run Python: use tensor ops here, or move this out of the model."


class Exported(NamedTuple):
    """A program whose first inputs are the user's, and whose others are `parameters`."""

    program: Program
    parameters: dict[int, Tensor]
    input_names: list[str]


def trace_for_export(target: Any, input_spec: Sequence[Any] | None = None) -> Exported:
    """Capture `target` as one graph. The spec defaults to that of `to_static` or its last call."""
    function: Any = target.forward if isinstance(target, Layer) else target
    if input_spec is None and isinstance(function, Transparent):
        input_spec = vars(function)["_input_spec"] or vars(function)["_route"].latest_call
    if input_spec is None:
        raise ValueError("saving needs an input_spec, or a compiled function that has been called")
    capture, names = SourceCapture(), list[str]()
    capture.opens = False

    def place(spec: Any) -> Any:
        if spec is ABSENT:
            raise ValueError("saving needs an input_spec, since the last call had an object in it")
        spec = InputSpec(spec.shape, spec.dtype) if isinstance(spec, (Tensor, TensorType)) else spec
        if not isinstance(spec, InputSpec):
            return spec
        names.append(spec.name or f"x{len(names) or ''}")
        shape = tuple(symbolic.open_size() if size == -1 else size for size in spec.shape)
        return ops.copy(capture.add_input(TensorType(shape, spec.dtype), True, names[-1]))

    try:
        with enable_grad(), capture:
            args = _mapped(place, list(input_spec))
            result = capture.call(capture.outside.fetch(target, "function", "self"), *args)
            outputs: list[Tensor] = []
            capture.outside.read(result)
            _mapped(lambda leaf: outputs.extend(_output(leaf)), result)
            program = capture.finish(outputs)
            if capture.refusal is not None:
                raise capture.refusal
            lost = [x for x in capture.lifted.values() if x.written]
            if capture.effects or any(x.tensor.persistable for x in lost):
                reason = "the code prints or updates a buffer, which a model file cannot do"
                raise CaptureError("side-effect", reason, "Call eval(), and remove the prints.")
    except CaptureError as error:
        error.hint = error.hint.replace(USE_BYTECODE, _ONE_GRAPH)
        raise error.with_traceback(None) from None
    finally:
        capture.close()
    positions = {value: position for position, value in enumerate(capture.top.inputs)}
    parameters = {positions[value]: tensor for tensor, _, value in capture.lifted.values()}
    return Exported(program, parameters, names)


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _mapped(function, item) for key, item in nest.items()}
    if isinstance(nest, (list, tuple)):
        items = [_mapped(function, item) for item in nest]
        return items if isinstance(nest, list) else tuple(items)
    return function(nest)


def _output(leaf: Any) -> list[Tensor]:
    leaf = narrowed(leaf)
    if isinstance(leaf, Uncertain):
        raise CaptureError("output", f"a model file cannot return {leaf.what}")
    return [] if leaf is None else [ops.as_tensor(leaf)]
