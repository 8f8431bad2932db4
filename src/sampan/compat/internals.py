"""The classes and checks that model code imports from `paddle.base` and its like."""

from typing import Any

from sampan.compat.layer_helper import LayerHelper
from sampan.framework import (
    get_flags,
    in_dynamic_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    set_flags,
    use_pir_api,
)
from sampan.nn.parameter import ParamAttr
from sampan.runtime import dtypes
from sampan.runtime.dtypes import as_dtype as convert_np_dtype_to_dtype_
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.parameter import Parameter
from sampan.runtime.place import CPUPlace
from sampan.runtime.tensor import Tensor
from sampan.tensor import to_tensor

__all__ = [
    "CPUPlace",
    "EagerParamBase",
    "LayerHelper",
    "ParamAttr",
    "Parameter",
    "Tensor",
    "Variable",
    "check_dtype",
    "check_type",
    "check_variable_and_dtype",
    "convert_dtype",
    "convert_np_dtype_to_dtype_",
    "get_flags",
    "in_dygraph_mode",
    "in_dynamic_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "no_grad",
    "set_flags",
    "to_variable",
    "use_pir_api",
]

EagerParamBase, Variable, in_dygraph_mode = Parameter, Tensor, in_dynamic_mode


def convert_dtype(dtype: dtypes.DTypeLike) -> str:
    """Return the name that NumPy arrays have for a dtype, which is "uint16" for bfloat16."""
    found = dtypes.as_dtype(dtype)
    return "uint16" if found is dtypes.bfloat16 else found.label


def to_variable(
    value: Any, name: str | None = None, zero_copy: bool | None = None, dtype: Any = None
) -> Tensor:
    """Return a tensor as it is, and anything else as a new tensor."""
    return value if isinstance(value, Tensor) else to_tensor(value, dtype)


def check_type(
    input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = ""
) -> None:
    """Refuse a value of another type. Like Paddle, this checks in static mode only."""
    if not in_dynamic_mode() and not isinstance(input, expected_type):
        problem = f"{input_name} must be a {expected_type}, but got a {type(input)}"
        raise TypeError(f"{op_name}: {problem}. {extra_message}")


def check_dtype(
    input_dtype: Any, input_name: str, expected_dtype: Any, op_name: str, extra_message: str = ""
) -> None:
    """Refuse a dtype that is not listed. Like Paddle, this checks in static mode only."""
    if not in_dynamic_mode() and convert_dtype(input_dtype) not in expected_dtype:
        problem = f"{input_name} must be of {expected_dtype}, but is {convert_dtype(input_dtype)}"
        raise TypeError(f"{op_name}: {problem}. {extra_message}")


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Any, op_name: str, extra_message: str = ""
) -> None:
    """Apply `check_type` and `check_dtype` to a tensor."""
    if not in_dynamic_mode():
        check_type(input, input_name, Tensor, op_name, extra_message)
        check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)
