"""Which engine a program goes to. Deciding does not import JAX."""

import importlib.util
import math

from sampan.compiler.ir.program import Program
from sampan.runtime.ops.elementwise import ELEMENTWISE

BACKENDS = ("auto", "onnxruntime", "xla", "numpy")
# The others run on the CPU whatever the device.
GPU_BACKENDS = ("auto", "xla")

# XLA wins by fusing many passes over tensors that are too large for the processor's caches.
MIN_ELEMENTS, MIN_PASSES = 1 << 21, 4
_REDUCTIONS = {"sum", "mean", "max", "min"}
_FUSED = {"constant", "scalar", "reshape", "broadcast_to", "detach", "item", "check", *_REDUCTIONS}


def _has_jax() -> bool:
    return importlib.util.find_spec("jax") is not None


def check_backend(backend: str) -> None:
    """Raise unless `backend` names an engine that is installed."""
    if backend not in BACKENDS:
        raise ValueError(f"the back end must be one of {', '.join(BACKENDS)}, but got {backend!r}")
    if backend == "xla" and not _has_jax():
        raise ImportError('the back end "xla" needs JAX: pip install "sampan[xla]"', name="jax")


def prefers_xla(program: Program) -> bool:
    """Whether "auto" takes XLA: for a long elementwise chain over large tensors of fixed sizes."""
    passes = 0
    for node in program.nodes:
        sizes = [size for value in node.outputs for size in value.shape]
        elementwise = node.op.name in ELEMENTWISE
        if not (elementwise or node.op.name in _FUSED) or any(type(n) is not int for n in sizes):
            return False
        passes += elementwise and math.prod(sizes) >= MIN_ELEMENTS
    return passes >= MIN_PASSES and _has_jax()
