"""The engines, and which one a program goes to. None is imported until a graph is to run on it."""

import functools
import importlib
import importlib.util
import os
from typing import NamedTuple

from sampan.compiler.backends.engine import Engine


class _Registration(NamedTuple):
    folder: str
    # The package that it needs, and how to get that.
    package: str
    advice: str


ENGINES = {
    "native": _Registration("native", "llvmlite", "llvmlite, which has no wheel for this platform"),
    "onnxruntime": _Registration("onnx", "onnxruntime", "ONNX Runtime: pip install onnxruntime"),
    "xla": _Registration("xla", "jax", 'JAX: pip install "sampan[xla]"'),
    "numpy": _Registration("reference", "numpy", "NumPy"),
}
BACKENDS = ("auto", *ENGINES)
SETTING = "SAMPAN_BACKEND"
# The others run on the CPU whatever the device.
GPU_BACKENDS = ("auto", "xla")


def is_installed(backend: str) -> bool:
    """Whether an engine has what it needs."""
    return importlib.util.find_spec(ENGINES[backend].package) is not None


@functools.cache
def default_backend() -> str:
    """Return the engine that "auto" stands for: the one that SAMPAN_BACKEND names, if any."""
    backend = os.environ.get(SETTING, "").strip().lower() or "auto"
    if backend not in BACKENDS:
        raise ValueError(f"{SETTING} must be one of {', '.join(BACKENDS)}, but is {backend!r}")
    if backend != "auto":
        check_backend(backend)
        return backend
    return "native" if is_installed("native") else "onnxruntime"


def resolved(backend: str) -> str:
    """Return an engine's name, with the default in the place of "auto"."""
    return default_backend() if backend == "auto" else backend


def check_backend(backend: str) -> None:
    """Raise unless `backend` names an engine that is installed."""
    if backend not in BACKENDS:
        raise ValueError(f"the back end must be one of {', '.join(BACKENDS)}, but got {backend!r}")
    if backend != "auto" and not is_installed(backend):
        _, package, advice = ENGINES[backend]
        raise ImportError(f'the back end "{backend}" needs {advice}', name=package)


def engine_named(backend: str) -> Engine:
    """Import an engine."""
    folder = ENGINES[resolved(backend)].folder
    return importlib.import_module(f"sampan.compiler.backends.{folder}.engine")


def has_bfloat16() -> bool:
    """Whether the default engine can make use of `Options.bfloat16` on this processor."""
    if default_backend() != "native":
        return False
    from sampan.compiler.backends.native.code.target import target

    return target().bfloat16
