"""Tells a program that asks whether a name exists from one that needs the name.

A placeholder must be there for `from paddle.x import y` at the top of a file, and must not be there
for code that would otherwise take its own fallback. Python calls the same hook for both, so this
module looks at the instruction that asks.
"""

import dis
import functools
import itertools
import linecache
import sys
from types import CodeType, FrameType
from typing import Literal

Probe = Literal["hasattr", "import", "attribute"]  # the last two stand in a `try`

_CATCH_IMPORTS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_MACHINERY = ("importlib", "_frozen_importlib", "sampan.compat.names", "sampan.compat.alias")
_CAPTURE = "sampan.compiler.capture."
_LOOKUPS = ("IMPORT_FROM", "LOAD_ATTR", "LOAD_METHOD")


def current_probe(name: str) -> Probe | None:
    """How the code that is looking a name up is prepared for its absence, if it is."""
    frame = sys._getframe(1)
    while frame.f_back and _module(frame).startswith(_MACHINERY):
        frame = frame.f_back
    if not _module(frame).startswith(_CAPTURE):
        return _probe(frame.f_code, frame.f_lasti)
    if _probe(frame.f_code, frame.f_lasti) == "hasattr":
        return "hasattr"
    # Capture asks for a program, whose frame is further up or is one of its interpreter's.
    while frame.f_back and _module(frame).startswith(_CAPTURE):
        if interpreted := getattr(frame.f_locals.get("frame"), "routine", None):
            return _probe_on_line(interpreted.code, frame.f_locals["frame"].instruction.line, name)
        frame = frame.f_back
    return _probe(frame.f_code, frame.f_lasti)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _probe_on_line(code: CodeType, line: int, name: str) -> Probe | None:
    for step in _instructions(code):
        if step.opname in _LOOKUPS and step.argval == name and _line(step) == line:
            return _probe(code, step.offset)
    return None


def is_decorating() -> bool:
    """Whether the caller, which got one argument, was called by an `@` line."""
    frame = sys._getframe(2)
    # Such a call counts no arguments: the definition stands where a method's object would.
    asking = _up_to(frame.f_code, frame.f_lasti)[-1]
    return asking.opname in ("CALL", "PRECALL") and asking.arg == 0


def is_making_decorator() -> bool:
    """Whether the caller's call is all that follows an `@`, as in `@name(option)`."""
    frame = sys._getframe(2)
    place = _up_to(frame.f_code, frame.f_lasti)[-1].positions
    if not place or not place.lineno:
        return False
    line = linecache.getline(frame.f_code.co_filename, place.lineno, frame.f_globals)
    return line[: place.col_offset].strip() == "@"


@functools.lru_cache(maxsize=8)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _up_to(code: CodeType, offset: int) -> list[dis.Instruction]:
    return list(itertools.takewhile(lambda step: step.offset <= offset, _instructions(code)))


def _line(instruction: dis.Instruction) -> int | None:
    return instruction.positions and instruction.positions.lineno


@functools.lru_cache(maxsize=1024)
def _probe(code: CodeType, offset: int) -> Probe | None:
    *before, asking = _up_to(code, offset)
    if asking.opname in ("CALL", "PRECALL"):
        loads = (step for step in reversed(before) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        for load in loads:
            if load.argval in ("hasattr", "getattr") and _line(load) == _line(asking):
                if load.argval == "hasattr" or asking.arg == 3:
                    return "hasattr"
                break
    if asking.opname.startswith("IMPORT"):
        return "import" if _is_caught(code, offset, _CATCH_IMPORTS) else None
    return "attribute" if _is_caught(code, offset, {"AttributeError"}) else None


def _is_caught(code: CodeType, offset: int, errors: set[str]) -> bool:
    """Whether the `try` around an instruction has a clause for one of `errors` that goes on."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    target = next((entry.target for entry in entries if entry.start <= offset < entry.end), None)
    if target is None:
        return False
    start = target + 1
    while True:
        rest = [step for step in _instructions(code) if step.offset >= start]
        clause = list(itertools.takewhile(lambda step: step.opname != "POP_EXCEPT", rest))
        steps = [step.opname for step in clause]
        if not steps or steps[0] in ("WITH_EXCEPT_START", "RERAISE"):
            return False
        if steps[0] == "POP_TOP":  # a bare `except`
            return "BaseException" in errors and "RAISE_VARARGS" not in steps
        if "CHECK_EXC_MATCH" not in steps:  # a `finally`
            return False
        match = steps.index("CHECK_EXC_MATCH")
        if any(step.argval in errors for step in clause[:match] if isinstance(step.argval, str)):
            return "RAISE_VARARGS" not in steps
        start = next(step.argval for step in clause[match:] if "JUMP" in step.opname)
