"""The engines that run programs: ONNX Runtime or XLA, and NumPy for whatever those lack."""

from sampan.compiler.backends.choice import BACKENDS, check_backend
from sampan.compiler.backends.executable import Executable, compile_program, to_onnx
from sampan.runtime.processors import thread_count

__all__ = ["BACKENDS", "Executable", "check_backend", "compile_program", "thread_count", "to_onnx"]
