"""Decodes CPython bytecode into our instructions. No other module knows the Python version."""

import builtins
import dis
import inspect
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from sampan.compiler.capture.interpreter import actions as a
from sampan.compiler.capture.interpreter.instructions import (
    JUMPS,
    NULL,
    Handler,
    Instruction,
    Routine,
)

VERSION = sys.version_info[:2]
SUPPORTED = sys.implementation.name == "cpython" and (3, 11) <= VERSION <= (3, 14)

Steps = list[tuple[Any, ...]]
# Code that looks at its own frame must have a real one.
_INTROSPECTION = {
    "LOAD_GLOBAL": ("eval", "exec", "breakpoint", "currentframe"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), ("_getframe", "currentframe", "set_trace")),
}
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE

# It handles a stray StopIteration, which our generators do by being real ones.
_STOP_ERROR = "INTRINSIC_STOPITERATION_ERROR"


class Undecodable(Exception):
    """The code uses something that the interpreter lacks."""


class _Ahead(int):
    """A jump target that counts our own instructions, where others are CPython's offsets."""


def _compute(action: a.Action, count: int) -> tuple[Any, ...]:
    return "compute", (action, count)


def _do(action: a.Action, count: int) -> tuple[Any, ...]:
    return "do", (action, count)


def _into(action: a.Action, depth: int) -> Steps:
    """Apply a method of the container that lies `depth` below the top value to that value."""
    return [("copy", depth + 1), ("swap", 2), _do(action, 2)]


def _attribute(name: str, method: bool) -> Steps:
    return [("push", name), _compute(a.GET_ATTRIBUTE, 2), *[("push", NULL)] * method]


def _load_global(i: Any) -> Steps:
    load: Steps = [("globals",), ("push", i.argval), _compute(a.GET_GLOBAL, 2)]
    null: Steps = [("push", NULL)] * (i.arg & 1)
    return load + null if VERSION >= (3, 13) else null + load


def _compare(i: Any) -> Steps:
    coerces = VERSION >= (3, 13) and bool(i.arg & 16)
    return [_compute(a.BINARY[i.argval], 2), *[_compute(a.TRUTH, 1)] * coerces]


def _format_value(i: Any) -> Steps:
    steps: Steps = [] if i.arg & 4 else [("push", "")]
    convert = [("swap", 2), _compute(a.CONVERT[i.arg & 3], 1), ("swap", 2)] if i.arg & 3 else []
    return [*steps, *convert, _compute(a.FORMAT, 2)]


def _make_function(i: Any) -> Steps:
    steps: Steps = [("globals",), _compute(a.FUNCTION, 2)]
    for flag in (8, 4, 2, 1):
        steps += _function_part(flag) if (i.arg or 0) & flag else []
    return steps


def _function_part(flag: int) -> Steps:
    return [("push", flag), _compute(a.FUNCTION_PART, 3)]


def _for_iter(i: Any) -> Steps:
    # From 3.12 the target pops the iterator and one more value; in 3.11 the jump itself does.
    advance = [("copy", 1), _compute(a.NEXT, 1)]
    if VERSION >= (3, 12):
        return [*advance, ("jump_absent", i.argval)]
    return [
        *advance,
        ("jump_absent", _Ahead(2)),
        ("jump", _Ahead(4)),
        ("pop",),
        ("pop",),
        ("jump", i.argval),
    ]


def _send(i: Any) -> Steps:
    steps: Steps = [("copy", 2), ("swap", 2), ("spread", (a.SEND, 2))]
    if VERSION >= (3, 12):
        return [*steps, ("jump_if", i.argval)]
    return [*steps, ("jump_unless", _Ahead(4)), ("swap", 2), ("pop",), ("jump", i.argval)]


def _raise(i: Any) -> Steps:
    return [_compute(a.EXCEPTION, i.arg), ("raise",)] if i.arg else [("handled",), ("reraise",)]


def _intrinsic(i: Any) -> Steps:
    known: dict[str, Steps] = {
        "INTRINSIC_UNARY_POSITIVE": [_compute(a.UNARY["pos"], 1)],
        "INTRINSIC_LIST_TO_TUPLE": [_compute(a.AS_TUPLE, 1)],
        _STOP_ERROR: [],
    }
    if i.argrepr not in known:
        raise Undecodable(i.argrepr)
    return known[i.argrepr]


def _conditional_jump(name: str, target: int) -> Steps:
    if name.endswith("_OR_POP"):
        return [("copy", 1), *_conditional_jump(name.removesuffix("_OR_POP"), target), ("pop",)]
    # From 3.13 the operand of a test is a bool already.
    test: Steps = [] if VERSION >= (3, 13) else [_compute(a.TRUTH, 1)]
    if name.endswith("NONE"):
        test = [("push", None), _compute(a.BINARY["is"], 2)]
    return [*test, ("jump_unless" if name.endswith(("FALSE", "NOT_NONE")) else "jump_if", target)]


def _special(name: str) -> Steps:
    return [("push", name), _compute(a.SPECIAL, 2)]


_CALL_NOTHING: Steps = [("push", NULL), ("push", ()), ("call", 0)]
_COMMON_CONSTANTS = (AssertionError, NotImplementedError, tuple, all, any)
_SIMPLE: dict[str, Steps] = {
    "NOP RESUME EXTENDED_ARG PRECALL NOT_TAKEN COPY_FREE_VARS KW_NAMES": [],
    "POP_TOP POP_ITER": [("pop",)],
    "END_FOR": [("pop",)] * (2 if VERSION == (3, 12) else 1),
    "END_SEND": [("swap", 2), ("pop",)],
    "PUSH_NULL": [("push", NULL)],
    "RETURN_VALUE": [("return",)],
    "RETURN_GENERATOR": [("push", None)],
    "RERAISE CLEANUP_THROW": [("reraise",)],
    "PUSH_EXC_INFO": [("enter_handler",)],
    "POP_EXCEPT": [("leave_handler",)],
    "CHECK_EXC_MATCH": [("copy", 2), ("swap", 2), _compute(a.CATCHES, 2)],
    "LOAD_ASSERTION_ERROR": [("push", AssertionError)],
    "LOAD_BUILD_CLASS": [("push", builtins.__build_class__)],
    "BEFORE_WITH": [
        ("copy", 1),
        *_special("__enter__"),
        ("swap", 2),
        *_special("__exit__"),
        ("swap", 2),
        *_CALL_NOTHING,
    ],
    "WITH_EXCEPT_START": [
        ("copy", 1),
        ("copy", 6 if VERSION >= (3, 14) else 5),
        _compute(a.EXIT_WITH, 2),
    ],
    "BINARY_SUBSCR": [_compute(a.BINARY["[]"], 2)],
    "BINARY_SLICE": [_compute(a.SLICE, 2), _compute(a.BINARY["[]"], 2)],
    "STORE_SUBSCR": [_do(a.SET_ITEM, 3)],
    "STORE_SLICE": [_compute(a.SLICE, 2), _do(a.SET_ITEM, 3)],
    "DELETE_SUBSCR": [_do(a.DELETE_ITEM, 2)],
    "UNARY_NEGATIVE": [_compute(a.UNARY["neg"], 1)],
    "UNARY_POSITIVE": [_compute(a.UNARY["pos"], 1)],
    "UNARY_INVERT": [_compute(a.UNARY["invert"], 1)],
    "UNARY_NOT": [_compute(a.NOT, 1)],
    "TO_BOOL": [_compute(a.TRUTH, 1)],
    "GET_ITER GET_YIELD_FROM_ITER": [_compute(a.ITERATE, 1)],
    "GET_LEN": [("copy", 1), _compute(a.LENGTH, 1)],
    "LIST_TO_TUPLE": [_compute(a.AS_TUPLE, 1)],
    "FORMAT_SIMPLE": [("push", ""), _compute(a.FORMAT, 2)],
    "FORMAT_WITH_SPEC": [_compute(a.FORMAT, 2)],
    "MATCH_SEQUENCE": [("copy", 1), _compute(a.IS_SEQUENCE, 1)],
    "MATCH_MAPPING": [("copy", 1), _compute(a.IS_MAPPING, 1)],
    "MATCH_KEYS": [("copy", 2), ("copy", 2), _compute(a.MATCH_KEYS, 2)],
}
_WITH_ARGUMENT: dict[str, Callable[[Any], Steps]] = {
    "LOAD_CONST LOAD_SMALL_INT": lambda i: [("push", i.argval)],
    "RETURN_CONST": lambda i: [("push", i.argval), ("return",)],
    "LOAD_COMMON_CONSTANT": lambda i: [("push", _COMMON_CONSTANTS[i.arg])],
    "COPY SWAP": lambda i: [(i.opname.lower(), i.arg)],
    "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_CLOSURE": lambda i: [("load", i.arg)],
    "LOAD_FAST_AND_CLEAR": lambda i: [("take", i.arg)],
    "STORE_FAST": lambda i: [("store", i.arg)],
    "DELETE_FAST": lambda i: [("clear", i.arg)],
    "LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW": lambda i: [
        ("load", i.arg >> 4),
        ("load", i.arg & 15),
    ],
    "STORE_FAST_LOAD_FAST": lambda i: [("store", i.arg >> 4), ("load", i.arg & 15)],
    "STORE_FAST_STORE_FAST": lambda i: [("store", i.arg >> 4), ("store", i.arg & 15)],
    "MAKE_CELL": lambda i: [("make_cell", i.arg)],
    "LOAD_DEREF": lambda i: [("load_cell", i.arg)],
    "STORE_DEREF": lambda i: [("store_cell", i.arg)],
    "DELETE_DEREF": lambda i: [("clear_cell", i.arg)],
    "LOAD_GLOBAL": _load_global,
    "STORE_GLOBAL": lambda i: [("globals",), ("push", i.argval), _do(a.SET_GLOBAL, 3)],
    "DELETE_GLOBAL": lambda i: [("globals",), ("push", i.argval), _do(a.DELETE_GLOBAL, 2)],
    "LOAD_ATTR": lambda i: _attribute(i.argval, VERSION >= (3, 12) and bool(i.arg & 1)),
    "LOAD_METHOD": lambda i: _attribute(i.argval, True),
    "LOAD_SUPER_ATTR": lambda i: [
        ("push", i.argval),
        _compute(a.SUPER_ATTRIBUTE, 4),
        *[("push", NULL)] * (i.arg & 1),
    ],
    "LOAD_SPECIAL": lambda i: [*_special(i.argrepr), ("push", NULL)],
    "STORE_ATTR": lambda i: [("push", i.argval), _do(a.SET_ATTRIBUTE, 3)],
    "DELETE_ATTR": lambda i: [("push", i.argval), _do(a.DELETE_ATTRIBUTE, 2)],
    "BINARY_OP": lambda i: [_compute(a.BINARY[i.argrepr], 2)],
    "COMPARE_OP": _compare,
    "IS_OP": lambda i: [_compute(a.BINARY["is"], 2), *[_compute(a.NOT, 1)] * i.arg],
    "CONTAINS_OP": lambda i: [_compute(a.BINARY["in"], 2), *[_compute(a.NOT, 1)] * i.arg],
    "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT": lambda i: [("jump", i.argval)],
    "BUILD_TUPLE": lambda i: [_compute(a.TUPLE, i.arg)],
    "BUILD_LIST": lambda i: [_compute(a.LIST, i.arg)],
    "BUILD_SET": lambda i: [_compute(a.SET, i.arg)],
    "BUILD_SLICE": lambda i: [_compute(a.SLICE, i.arg)],
    "BUILD_STRING": lambda i: [_compute(a.JOIN, i.arg)],
    "BUILD_MAP": lambda i: [_compute(a.DICT, 2 * i.arg)],
    "BUILD_CONST_KEY_MAP": lambda i: [_compute(a.KEYED_DICT, i.arg + 1)],
    "LIST_APPEND": lambda i: _into(a.APPEND, i.arg),
    "LIST_EXTEND": lambda i: _into(a.EXTEND, i.arg),
    "SET_ADD": lambda i: _into(a.ADD, i.arg),
    "SET_UPDATE": lambda i: _into(a.UPDATE, i.arg),
    "DICT_UPDATE": lambda i: _into(a.UPDATE_DICT, i.arg),
    "DICT_MERGE": lambda i: _into(a.MERGE, i.arg),
    "MAP_ADD": lambda i: [("copy", i.arg + 2), ("swap", 3), ("swap", 2), _do(a.PUT, 3)],
    "UNPACK_SEQUENCE": lambda i: [("spread", (a.unpacking(i.arg), 1))],
    "UNPACK_EX": lambda i: [("spread", (a.unpacking(i.arg & 255, i.arg >> 8), 1))],
    "FORMAT_VALUE": _format_value,
    "CONVERT_VALUE": lambda i: [_compute(a.CONVERT[i.arg], 1)],
    "FOR_ITER": _for_iter,
    "SEND": _send,
    "CALL_KW": lambda i: [("call", i.arg)],
    "CALL_FUNCTION_EX": lambda i: [
        *[("push", NULL)] * (VERSION < (3, 14) and not i.arg & 1),
        ("call_packed",),
    ],
    "CALL_INTRINSIC_1": _intrinsic,
    "MAKE_FUNCTION": _make_function,
    "SET_FUNCTION_ATTRIBUTE": lambda i: _function_part(i.arg),
    "RAISE_VARARGS": _raise,
    "IMPORT_NAME": lambda i: [("globals",), ("push", i.argval), _compute(a.IMPORT, 4)],
    "IMPORT_FROM": lambda i: [("copy", 1), ("push", i.argval), _compute(a.IMPORT_FROM, 2)],
    "MATCH_CLASS": lambda i: [("push", i.arg), _compute(a.MATCH_CLASS, 4)],
}
_RULES: dict[str, Any] = {
    name: rule for names, rule in {**_SIMPLE, **_WITH_ARGUMENT}.items() for name in names.split()
}

# By id, since code objects from different files can be equal.
_routines: dict[int, Routine | str] = {}


def decode(code: types.CodeType) -> Routine:
    """Return the routine for a code object, or raise Undecodable."""
    if id(code) not in _routines:
        try:
            # The routine holds a copy, so that it does not keep its own key alive.
            _routines[id(code)] = _decode(code.replace())
        except Undecodable as error:
            _routines[id(code)] = str(error)
        weakref.finalize(code, _routines.pop, id(code), None).atexit = False
    routine = _routines[id(code)]
    if isinstance(routine, str):
        raise Undecodable(routine)
    return routine


def _translate(i: Any, previous: Any, code: types.CodeType) -> Steps:
    """Return our steps for an instruction. `previous` is the last one that is no mere prefix."""
    if i.opname == "CALL":
        keywords = code.co_consts[previous.arg] if previous.opname == "KW_NAMES" else ()
        return [("push", keywords), ("call", i.arg)]
    if i.opname == "YIELD_VALUE":
        return [("yield", previous.opname == "SEND")]
    if "JUMP" in i.opname and "_IF_" in i.opname:
        return _conditional_jump(i.opname, i.argval)
    if i.opname not in _RULES:
        raise Undecodable(f"the instruction {i.opname}")
    rule = _RULES[i.opname]
    return rule(i) if callable(rule) else rule


def _introspects(i: Any, previous: Any) -> bool:
    if i.opname == "CALL" and i.arg == 0 and previous.opname == "LOAD_GLOBAL":
        return previous.argval in ("vars", "dir")
    return i.opname in _INTROSPECTION and i.argval in _INTROSPECTION[i.opname]


def _decode(code: types.CodeType) -> Routine:
    if not SUPPORTED:
        raise Undecodable(f"the bytecode of Python {sys.version.split()[0]}")
    if code.co_flags & _ASYNC:
        raise Undecodable("async")
    bytecode: Any = dis.Bytecode(code)
    originals = {i.offset: i for i in bytecode}
    starts: dict[int, int] = {}
    steps: list[tuple[tuple[Any, ...], dis.Instruction]] = []
    previous, introspects = None, False
    for offset, i in originals.items():
        starts[offset] = len(steps)
        steps += [(step, i) for step in _translate(i, previous, code)]
        introspects |= _introspects(i, previous)
        previous = previous if i.opname in ("PRECALL", "EXTENDED_ARG") else i
    handlers = {
        offset: Handler(starts[entry.target], entry.depth, entry.lasti)
        for entry in bytecode.exception_entries
        if originals[entry.target].argrepr != _STOP_ERROR
        for offset in range(entry.start, entry.end)
    }
    instructions, line = [], code.co_firstlineno
    for index, ((op, *rest), i) in enumerate(steps):
        argument: Any = rest[0] if rest else None
        if op in JUMPS:
            argument = index + argument if isinstance(argument, _Ahead) else starts[argument]
        line = (i.positions and i.positions.lineno) or line
        instructions.append(Instruction(op, argument, line, handlers.get(i.offset)))
    cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    return Routine(code, instructions, (*code.co_varnames, *cells, *code.co_freevars), introspects)
