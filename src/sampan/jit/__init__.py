"""Compiling Python code, and saving and loading models."""

import typing as _typing

from sampan.compiler.errors import CaptureError
from sampan.jit.controls import (
    enable_to_static,
    ignore_module,
    not_to_static,
    set_code_level,
    set_verbosity,
)
from sampan.jit.static_function import StaticFunction, report, to_static

__all__ = [
    "CaptureError",
    "StaticFunction",
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "profile",
    "report",
    "save",
    "set_code_level",
    "set_verbosity",
    "to_static",
]

# The file formats take longer to import than a small function takes to compile.
_LAZY = {
    "TranslatedLayer": "sampan.jit.translated_layer:TranslatedLayer",
    "load": "sampan.jit.serialization:load",
    "profile": "sampan.jit.profiling:profile",
    "save": "sampan.jit.serialization:save",
    "sot": "sampan.jit.sot",
}

if _typing.TYPE_CHECKING:
    from sampan.jit import sot
    from sampan.jit.profiling import profile
    from sampan.jit.serialization import load, save
    from sampan.jit.translated_layer import TranslatedLayer


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
