"""Paddle's flags. Only the choice of IR has an effect; the rest tune parts that Sampan lacks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

PIR, PIR_EXECUTOR = "FLAGS_enable_pir_api", "FLAGS_enable_pir_in_executor"

_HINTS = {
    "allocator_strategy": "auto_growth",
    **dict.fromkeys(("call_stack_level", "paddle_num_threads"), 1),
    **dict.fromkeys(("check_nan_inf_level", "embedding_deterministic"), 0),
    **dict.fromkeys(("inner_op_parallelism", "low_precision_op_list", "max_inplace_grad_add"), 0),
    "conv_workspace_size_limit": 512,
    "initial_cpu_memory_in_mb": 500,
    "eager_delete_tensor_gb": 0.0,
    "fraction_of_gpu_memory_to_use": 0.92,
    **dict.fromkeys(("fraction_of_cpu_memory_to_use", "memory_fraction_of_eager_deletion"), 1.0),
    **dict.fromkeys(("fast_eager_deletion_mode", "pir_apply_inplace_pass"), True),
    **dict.fromkeys(("use_pinned_memory", "use_stride_kernel"), True),
    **dict.fromkeys(("benchmark", "cpu_deterministic", "cudnn_deterministic"), False),
    **dict.fromkeys(("cudnn_batchnorm_spatial_persistent", "cudnn_exhaustive_search"), False),
    **dict.fromkeys(("new_executor_serial_run", "sort_sum_gradient", "use_autotune"), False),
    **dict.fromkeys(("use_cinn", "use_mkldnn", "use_onednn", "use_system_allocator"), False),
}
# These change results or raise errors in Paddle, so they can only be off.
_ALWAYS_OFF = ("FLAGS_check_nan_inf", "FLAGS_set_to_1d", "FLAGS_use_accuracy_compatible_kernel")


def _truth(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in ("1", "on", "t", "true", "y", "yes")
    return bool(value)


_values: dict[str, Any] = {
    **{f"FLAGS_{name}": value for name, value in _HINTS.items()},
    **dict.fromkeys(_ALWAYS_OFF, False),
    **dict.fromkeys((PIR, PIR_EXECUTOR), _truth(os.environ.get(PIR) or True)),
}


def _check(name: str) -> str:
    if name not in _values:
        raise ValueError(f"{name!r} is not a flag that Sampan knows")
    return name


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """Return the values of one flag or several, by name."""
    if not isinstance(flags, (str, list, tuple)):
        raise TypeError(f"get_flags takes a name or a list of names, but got {flags!r}")
    return {name: _values[_check(name)] for name in ([flags] if isinstance(flags, str) else flags)}


def set_flags(flags: Mapping[str, Any]) -> None:
    """Set flags by name. FLAGS_enable_pir_in_executor follows FLAGS_enable_pir_api unless given."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags takes a dict, but got {flags!r}")
    changes = {
        name: _truth(value) if isinstance(_values[_check(name)], bool) else value
        for name, value in flags.items()
    }
    if refused := [name for name in _ALWAYS_OFF if changes.get(name)]:
        raise NotImplementedError(f"Sampan cannot turn on {', '.join(refused)}")
    _values.update({PIR_EXECUTOR: changes[PIR]} if PIR in changes else {}, **changes)


def use_pir_api() -> bool:
    """Whether PIR is the active IR, rather than the legacy one."""
    return bool(_values[PIR])


def active_format() -> str:
    """Return the format in which models are saved: "pir" or "legacy"."""
    return "pir" if use_pir_api() else "legacy"
