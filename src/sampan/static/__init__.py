"""`paddle.static`: programs that are built once and then run by an Executor."""

import contextlib as _contextlib
from typing import Any

from sampan.framework.input_spec import InputSpec
from sampan.metric import accuracy
from sampan.nn.parameter import create_parameter
from sampan.runtime.place import CPUPlace
from sampan.runtime.tensor import Tensor as Variable
from sampan.static import nn
from sampan.static.averaging import ExponentialMovingAverage
from sampan.static.backward import append_backward, gradients
from sampan.static.executor import BuildStrategy, CompiledProgram, Executor
from sampan.static.host import Print, py_func
from sampan.static.inference import (
    deserialize_persistables,
    deserialize_program,
    load_inference_model,
    normalize_program,
    save_inference_model,
    serialize_persistables,
    serialize_program,
)
from sampan.static.io import (
    load,
    load_from_file,
    load_program_state,
    save,
    save_to_file,
    set_program_state,
)
from sampan.static.layers import create_global_var
from sampan.static.metrics import auc
from sampan.static.program import (
    Program,
    data,
    default_main_program,
    default_startup_program,
    program_guard,
)
from sampan.static.scope import Scope, global_scope, scope_guard

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "ExponentialMovingAverage",
    "InputSpec",
    "Print",
    "Program",
    "Scope",
    "Variable",
    "accuracy",
    "append_backward",
    "auc",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "deserialize_persistables",
    "deserialize_program",
    "device_guard",
    "global_scope",
    "gradients",
    "load",
    "load_from_file",
    "load_inference_model",
    "load_program_state",
    "name_scope",
    "normalize_program",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
    "save_to_file",
    "scope_guard",
    "serialize_persistables",
    "serialize_program",
    "set_program_state",
    "setitem",
]


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """Return the CPU, `device_count` times."""
    return [CPUPlace()] * (device_count or 1)


def setitem(x: Variable, index: Any, value: Any) -> Variable:
    """Carry out `x[index] = value`, and return `x`."""
    x[index] = value
    return x


def device_guard(device: str | None = None) -> Any:
    """Ask for a device for the ops of a block. A program runs as one graph, on its executor's."""
    kind, _, number = (device or "cpu").partition(":")
    if kind not in ("cpu", "gpu", "xpu") or (number and (kind == "cpu" or not number.isdigit())):
        raise ValueError(f"device_guard takes 'cpu', 'gpu', 'gpu:0' or None, but got {device!r}")
    return _contextlib.nullcontext()


def name_scope(prefix: str | None = None) -> Any:
    """Label the ops of a block, as Paddle does for debugging. Sampan keeps no such labels."""
    return _contextlib.nullcontext()
