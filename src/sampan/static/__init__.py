"""`paddle.static`: programs that are built once and then run by an Executor."""

import contextlib as _contextlib
from typing import Any

from sampan.framework.input_spec import InputSpec
from sampan.metric import accuracy
from sampan.nn.parameter import create_parameter
from sampan.runtime.place import CPUPlace
from sampan.runtime.tensor import Tensor as Variable
from sampan.static import nn
from sampan.static.backward import append_backward, gradients
from sampan.static.executor import (
    BuildStrategy,
    CompiledProgram,
    Executor,
    Scope,
    global_scope,
    scope_guard,
)
from sampan.static.io import (
    load,
    load_inference_model,
    load_program_state,
    save,
    save_inference_model,
    set_program_state,
)
from sampan.static.layers import create_global_var
from sampan.static.program import (
    Program,
    data,
    default_main_program,
    default_startup_program,
    program_guard,
)

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "InputSpec",
    "Program",
    "Scope",
    "Variable",
    "accuracy",
    "append_backward",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "gradients",
    "load",
    "load_inference_model",
    "load_program_state",
    "name_scope",
    "program_guard",
    "save",
    "save_inference_model",
    "scope_guard",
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


def name_scope(prefix: str | None = None) -> Any:
    """Label the ops of a block, as Paddle does for debugging. Sampan keeps no such labels."""
    return _contextlib.nullcontext()
