"""The engines that run programs: ONNX Runtime, and NumPy for whatever that lacks."""

from sampan.compiler.backends.executable import BACKENDS, Executable, compile_program, to_onnx
from sampan.compiler.backends.threads import thread_count

__all__ = ["BACKENDS", "Executable", "compile_program", "thread_count", "to_onnx"]
