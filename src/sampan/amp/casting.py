"""Automatic mixed precision. As in Paddle on a CPU, nothing is cast, so precision is kept."""

import contextlib
from typing import Any

from sampan.runtime.errors import invalid


def _check(level: str, dtype: Any) -> None:
    if level.upper() not in ("O0", "OD", "O1", "O2"):
        raise invalid(ValueError, f"level must be O0, OD, O1 or O2, but got {level!r}")
    if str(dtype).lower().removeprefix("paddle.") not in ("float16", "bfloat16"):
        raise invalid(ValueError, f"dtype must be float16 or bfloat16, but got {dtype!r}")


class auto_cast(contextlib.ContextDecorator):
    """A block in which a GPU build of Paddle would lower the precision of some ops."""

    def __init__(
        self,
        enable: bool = True,
        custom_white_list: Any = None,
        custom_black_list: Any = None,
        level: str = "O1",
        dtype: Any = "float16",
        use_promote: bool = True,
    ) -> None:
        if enable:
            _check(level, dtype)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


def autocast(
    device_type: str | None = None,
    dtype: Any = None,
    enabled: bool = True,
    cache_enabled: bool = True,
) -> auto_cast:
    """`auto_cast` with PyTorch's arguments."""
    return auto_cast(enabled, dtype=dtype or "float16")


def amp_state() -> None:
    """Return the settings of the mixed precision in force, of which there is none."""


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: Any = "float16",
    master_weight: bool | None = None,
    save_dtype: str | None = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """Return the models, and the optimizers if given, with their precision unchanged."""
    _check(level, dtype)
    if save_dtype not in (None, "float32"):
        raise invalid(
            NotImplementedError, f"save_dtype={save_dtype!r}: cast the state dict instead"
        )
    return models if optimizers is None else (models, optimizers)


def is_float16_supported(device: Any = None) -> bool:
    """Whether the device computes in float16 natively."""
    return False


def is_bfloat16_supported(device: Any = None) -> bool:
    """Whether the device can compute with bfloat16 tensors."""
    return True


def is_autocast_enabled(device_type: Any = None) -> bool:
    """Whether ops are being cast to a lower precision."""
    return False


def get_autocast_dtype(device_type: Any = None) -> str:
    """Return the default dtype of `auto_cast`."""
    return "float16"


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype
