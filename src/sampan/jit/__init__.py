"""Compiling Python code, and saving and loading models."""

from sampan.compiler.errors import CaptureError
from sampan.jit import sot
from sampan.jit.controls import (
    enable_to_static,
    ignore_module,
    not_to_static,
    set_code_level,
    set_verbosity,
)
from sampan.jit.profiling import profile
from sampan.jit.serialization import load, save
from sampan.jit.static_function import StaticFunction, report, to_static
from sampan.jit.translated_layer import TranslatedLayer
