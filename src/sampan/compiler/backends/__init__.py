"""The engines that run programs: ONNX Runtime, and NumPy for whatever that lacks."""

from sampan.compiler.backends.executable import BACKENDS, Executable, compile_program

__all__ = ["BACKENDS", "Executable", "compile_program"]
