"""Errors for bad arguments, which name the API that the user called."""

import sys
from types import FrameType
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

_INTERNAL = ("sampan.runtime.ops", "sampan.runtime.dispatch", "sampan.runtime.errors")
_COMPILED_CALL = "sampan.jit.static_function"
_PREFIXES = {"sampan.nn.functional": "paddle.nn.functional", "sampan.tensor": "paddle"}


def invalid(kind: type[E], message: str) -> E:
    """Build an error whose message starts with the API that the user called."""
    api = _called_api(sys._getframe(1))
    return kind(f"{api}: {message}" if api else message)


def _called_api(frame: FrameType | None) -> str:
    # Reading the stack costs nothing until something fails, and spares every API from
    # handing its name down to the ops that it is composed of.
    api = ""
    while frame is not None:
        module, qualified = frame.f_globals.get("__name__", ""), frame.f_code.co_qualname
        name = qualified.rpartition(".")[2]
        if not module.startswith("sampan.") or name == "forward" or module == _COMPILED_CALL:
            break
        if module.startswith("sampan.compiler"):
            if api:
                break
        # A wrapper bears the name of its function, but lives in another module.
        elif not module.startswith(_INTERNAL) and not api.endswith(f".{name}"):
            api = _public_name(module, qualified) or api
        frame = frame.f_back
    return api


def _public_name(module: str, qualified: str) -> str:
    name = qualified.rpartition(".")[2]
    if "<" in qualified or (name.startswith("_") and not name.endswith("__")):
        return ""
    if qualified.startswith("Tensor") and module.startswith(("sampan.runtime", "sampan.tensor")):
        return f"paddle.Tensor.{name}"
    if module.startswith("sampan.runtime"):
        return ""
    for package, prefix in _PREFIXES.items():
        if module.startswith(package):
            return f"{prefix}.{qualified}"
    return f"paddle.{module.split('.')[1]}.{qualified.removesuffix('.__init__')}"
