"""The engines that run programs: Sampan's own, ONNX Runtime, XLA, and NumPy for what they lack."""

from sampan.compiler.backends.choice import BACKENDS, check_backend, default_backend
from sampan.compiler.backends.executable import Executable, compile_program
from sampan.runtime.processors import thread_count

__all__ = [
    "BACKENDS",
    "Executable",
    "check_backend",
    "compile_program",
    "default_backend",
    "thread_count",
]
