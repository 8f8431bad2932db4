"""`LayerHelper`, with which toolkits add ops by their legacy names in branches for export."""

from collections.abc import Mapping
from typing import Any

from sampan.framework.mode import is_saving
from sampan.runtime import dtypes, mutation, ops
from sampan.runtime.context import context
from sampan.runtime.tensor import Tensor, adopt

# Marks a variable that awaits its op, and says whether the gradient is to stop there.
_STOPS = "_awaited_stop_gradient"


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _variable(dtype: Any, stop_gradient: bool) -> Tensor:
    """Stand for a result with an empty tensor, as Paddle leaves one that no op computes."""
    tensor = ops.full((0,), 0, dtypes.as_dtype(dtype or "float32")).clone()
    vars(tensor)[_STOPS] = stop_gradient
    return tensor


def _append(type: str, inputs: Any, outputs: Any, attrs: Any) -> None:
    if context.recorder is None:
        raise NotImplementedError("append_op works only while saving or building a program")
    # Imported late, since most programs that import this module never append an op.
    from sampan.formats.appending import apply_legacy_op

    for tensor, value in apply_legacy_op(type, inputs, outputs, attrs, is_saving()):
        if _STOPS in vars(tensor):
            adopt(tensor, (value.detach() if vars(tensor).pop(_STOPS) else value).clone())
        else:
            mutation.write(tensor, value)


class LayerHelper:
    """Adds the ops that the reader of legacy model files knows to the graph being built."""

    def __init__(self, layer_type: str, /, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs

    def multiple_input(self, input_param_name: str = "input") -> list[Tensor]:
        """Return the tensors given under a name."""
        return _listed(self.kwargs.get(input_param_name))

    def input(self, input_param_name: str = "input") -> Tensor:
        """Return the one tensor given under a name."""
        found = self.multiple_input(input_param_name)
        if len(found) != 1:
            raise ValueError(f"{self.layer_type}: {input_param_name} must be a single tensor")
        return found[0]

    def input_dtype(self, input_param_name: str = "input") -> dtypes.DType:
        """Return the dtype of the tensor, or tensors, given under a name."""
        found = {x.dtype for x in self.multiple_input(input_param_name)}
        if len(found) != 1:
            raise ValueError(f"{self.layer_type}: {input_param_name} must have a single dtype")
        return found.pop()

    def create_variable_for_type_inference(
        self, dtype: Any, stop_gradient: bool = False, shape: Any = None
    ) -> Tensor:
        """Return a tensor for `append_op` to fill. The op decides its dtype and shape."""
        return _variable(dtype, stop_gradient)

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """Apply an op, given its inputs and outputs by slot."""
        given = {slot: _listed(value) for slot, value in (inputs or {}).items()}
        wanted = {slot: _listed(value) for slot, value in (outputs or {}).items()}
        _append(type, given, wanted, dict(attrs or {}))
