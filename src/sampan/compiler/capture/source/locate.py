"""Finds the syntax tree of a function."""

import ast
import copy
import functools
import importlib.machinery
import inspect
import itertools
import linecache
import os
import tokenize
import types
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

from sampan.compiler.capture.source.syntax import FACTORY
from sampan.runtime import IMPORTED_AT

# The lines behind each function that is nested in a converted one, by the id of its code.
_inherited: dict[int, list[str]] = {}


def source_of(function: types.FunctionType) -> list[str] | None:
    """Return the lines of a function's file, or None if they are gone or say something else."""
    code, names = function.__code__, function.__globals__
    if id(code) in _inherited:
        return _inherited[id(code)]
    for _ in range(2):
        lines = linecache.getlines(code.co_filename, names)
        if code.co_firstlineno <= len(lines) and _is_current(code, names, lines):
            return lines
        # The module may have been loaded again since these lines were read.
        if os.path.exists(code.co_filename):
            linecache.cache.pop(code.co_filename, None)
    return None


def pass_on(lines: list[str], converted: types.CodeType) -> None:
    """Keep the lines for the functions within converted code, whatever becomes of the file."""
    for code in _nested(converted):
        _inherited[id(code)] = lines
        weakref.finalize(code, _inherited.pop, id(code), None).atexit = False


def find_definition(code: types.CodeType, lines: list[str]) -> ast.FunctionDef | ast.Lambda | None:
    """Return a new tree for a function, or None if the lines have none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return (_find_lambda if code.co_name == "<lambda>" else _find_def)(code, lines)
    except (SyntaxError, tokenize.TokenError):
        return None


def class_name_of(code: types.CodeType) -> str | None:
    """Return the innermost class that code stands in, which decides how private names are spelt."""
    parts = code.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(parts) if "<locals>" not in (a, b)]
    # Code nested in a converted function has lost its place, but the factory's name tells it.
    return (
        classes[-1] if classes else parts[0].removeprefix(FACTORY) if FACTORY in parts[0] else None
    )


def _find_def(code: types.CodeType, lines: list[str]) -> ast.FunctionDef | None:
    # Parsing this block alone is much quicker than parsing a model's whole file.
    block = inspect.getblock(lines[code.co_firstlineno - 1 :])
    indented = block[0][:1].isspace()
    text = "\n" * (code.co_firstlineno - 1 - indented) + "if 1:\n" * indented + "".join(block)
    node: Any = ast.parse(text).body[0]
    node = node.body[0] if indented else node
    return node if isinstance(node, ast.FunctionDef) and node.name == code.co_name else None


def _find_lambda(code: types.CodeType, lines: list[str]) -> ast.Lambda | None:
    spots = [(line, column) for line, _, column, end in code.co_positions() if end]
    candidates = [
        node
        for node in _lambdas("".join(lines))
        if node.lineno == code.co_firstlineno and _encloses(node, spots, code)
    ]
    # Of lambdas inside each other, the innermost is the one.
    return copy.deepcopy(max(candidates, key=lambda node: node.col_offset)) if candidates else None


def _encloses(node: Any, spots: list[Any], code: types.CodeType) -> bool:
    start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
    names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
    inside = [start <= spot <= end for spot in spots]
    return names == list(code.co_varnames[: code.co_argcount]) and any(inside) and all(inside[1:])


@functools.lru_cache(maxsize=32)
def _lambdas(text: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]


def _is_current(code: types.CodeType, names: dict[str, Any], lines: list[str]) -> bool:
    """Whether the lines say what the function does. A file's times prove no such thing."""
    if not os.path.exists(code.co_filename):
        # A notebook's cell keeps the text that it was compiled from.
        return True
    # Import hooks such as pytest's change the code. Sampan's own files are spared the compilation.
    hooked = type(names.get("__loader__")) not in _PLAIN_LOADERS
    if hooked or str(names.get("__name__")).startswith("sampan."):
        status = os.stat(code.co_filename)
        if max(status.st_mtime, status.st_ctime) < IMPORTED_AT:
            return True
    return _fingerprint(code) in _fingerprints("".join(lines))


_PLAIN_LOADERS = (types.NoneType, importlib.machinery.SourceFileLoader)


def _fingerprint(value: Any) -> Any:
    if type(value) is frozenset:
        return frozenset(map(repr, value))
    if type(value) is not types.CodeType:
        return repr(value)
    counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
    names = value.co_names, value.co_varnames, value.co_freevars
    constants = tuple(map(_fingerprint, value.co_consts))
    # Lambdas that share a line are told apart by their columns.
    spots = tuple(value.co_positions()) if value.co_name == "<lambda>" else value.co_firstlineno
    return spots, value.co_code, value.co_exceptiontable, counts, names, constants


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for item in code.co_consts:
        yield from _nested(item) if isinstance(item, types.CodeType) else ()


@functools.lru_cache(maxsize=32)
def _fingerprints(text: str) -> set[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return set(map(_fingerprint, _nested(compile(text, "", "exec", dont_inherit=True))))
    except (SyntaxError, ValueError):
        return set()
