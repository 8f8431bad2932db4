"""The machine as a built-in function of Python's, which is called in a fifth of ctypes's time."""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any

from sampan.compiler.backends.native.code.compiling import compiled, generator
from sampan.compiler.backends.native.code.loops import I64, Kernel

# The flag of a C function that takes its `self` and one object.
_METH_O = 8
_PYTHON_CALLS = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyLong_FromLongLong")
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


@generator
def entrance(k: Kernel) -> None:
    """Be a method of a `bytes` with five addresses, and run the machine on the tuple `k.item`."""
    # A kernel's arguments are the words at its first operand, so the object's header comes first.
    for word in range(bytes.__basicsize__ // 8):
        k[f"header {word}"]
    machine, registers, release, acquire, boxed = (k[f"address {n}"] for n in range(5))
    thread = k.call(release)
    status = k.call(machine, registers, 0, k.item)
    k.call(acquire, thread)
    k.finish(k.call(boxed, status.to(I64)))


@functools.cache
def _definition() -> int:
    """Return the address of C's `PyMethodDef`, which is never freed, as functions point to it."""
    code, name = compiled(entrance()), ctypes.create_string_buffer(b"machine")
    definition = (ctypes.c_int64 * 4)(ctypes.addressof(name), code.address, _METH_O, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((definition, name, code)))
    return ctypes.addressof(definition)


def entry_to(machine: int, registers: int) -> Callable[[tuple[Any, ...]], int]:
    """Return the function that runs a machine on some registers and a tuple of arrays."""
    calls = [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in _PYTHON_CALLS]
    addresses = struct.pack("5q", machine, registers, *calls)
    return _new_function(_definition(), addresses, None)  # type: ignore[no-any-return]
