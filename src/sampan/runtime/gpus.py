"""The GPUs that JAX finds, and transfers to and from them. JAX is imported only if it has any."""

import functools
import importlib.util
import os
import pkgutil
from typing import Any, NamedTuple

import numpy as np

from sampan.runtime.op import Array

_INSTALL = 'pip install "sampan[xla]" "jax[cuda13]"'


class Found(NamedTuple):
    """JAX's devices, the process that may use them, and why there are none, if so."""

    devices: list[Any]
    process: int
    why_none: str = ""


def _has_cuda_plugin() -> bool:
    spec = importlib.util.find_spec("jax_plugins")
    plugins = pkgutil.iter_modules(spec.submodule_search_locations or []) if spec else ()
    return any("cuda" in plugin.name for plugin in plugins)


@functools.cache
def find() -> Found:
    """Look for GPUs."""
    if importlib.util.find_spec("jax") is None:
        return Found([], os.getpid(), f"a GPU needs JAX, which is not installed ({_INSTALL})")
    if not _has_cuda_plugin():
        return Found([], os.getpid(), f"JAX is installed without its CUDA plugin ({_INSTALL})")
    import jax

    try:
        return Found(jax.local_devices(backend="cuda"), os.getpid())
    except RuntimeError as error:
        return Found([], os.getpid(), f"JAX's CUDA plugin finds no GPU ({error})")


def why_absent(index: int) -> str:
    """Say why there is no GPU of this number, or return "" if there is one."""
    found = find()
    if 0 <= index < len(found.devices):
        return ""
    return found.why_none or f"JAX finds {len(found.devices)} GPU(s), numbered from 0"


def device(index: int) -> Any:
    """Return JAX's device for the GPU of this number."""
    found = find()
    if found.process != os.getpid():
        raise RuntimeError(
            "a GPU cannot be used in a forked child; call cpu() on its tensors before the fork"
        )
    return found.devices[index]


def upload(array: Array, index: int) -> Any:
    """Return a buffer on a GPU with the present elements of `array`."""
    import jax

    # JAX may go on reading what it is given after it has returned, and the caller may write to it.
    with jax.enable_x64(True):
        return jax.device_put(array.copy(), device(index))


def download(buffer: Any, index: int) -> Array:
    """Return a new array with the elements of a buffer on the GPU of this number."""
    device(index)
    return np.array(buffer, order="C")


def any_nonzero(buffer: Any) -> bool:
    """Whether a buffer has an element other than 0. Only the answer leaves the GPU."""
    import jax

    with jax.enable_x64(True):
        return bool(buffer.any())
