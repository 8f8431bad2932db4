"""Finds the syntax tree of a function."""

import ast
import copy
import functools
import inspect
import itertools
import linecache
import os
import time
import tokenize
import types
import warnings
from collections.abc import Iterator
from typing import Any

from sampan.compiler.capture.source.syntax import FACTORY

_STARTED = time.time()


def find_definition(function: types.FunctionType) -> ast.FunctionDef | ast.Lambda | None:
    """Return a new tree for a function, or None if its source is gone or has changed."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    try:
        with warnings.catch_warnings(action="ignore"):
            if code.co_firstlineno > len(lines) or _is_outdated(code, lines):
                return None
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


def _is_outdated(code: types.CodeType, lines: list[str]) -> bool:
    """Whether the file has been edited, so that it no longer says what the function does."""
    if not os.path.exists(code.co_filename) or os.path.getmtime(code.co_filename) < _STARTED:
        return False
    # A function nested in a converted one was compiled from the file when that one was checked.
    return FACTORY not in code.co_qualname and _fingerprint(code) not in _fingerprints(
        "".join(lines)
    )


def _fingerprint(code: types.CodeType) -> tuple[Any, ...]:
    constants = [repr(x) for x in code.co_consts if not isinstance(x, (types.CodeType, frozenset))]
    return code.co_firstlineno, code.co_code, code.co_names, *constants


@functools.lru_cache(maxsize=8)
def _fingerprints(text: str) -> set[tuple[Any, ...]]:
    def nested(code: types.CodeType) -> Iterator[types.CodeType]:
        yield code
        for item in code.co_consts:
            yield from nested(item) if isinstance(item, types.CodeType) else ()

    return set(map(_fingerprint, nested(compile(text, "", "exec", dont_inherit=True))))
