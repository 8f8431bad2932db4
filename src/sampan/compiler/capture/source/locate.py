"""Finds the syntax tree of a code object."""

import ast
import functools
import linecache
import os
import time
import types
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

_STARTED = time.time()


class Definition(NamedTuple):
    """A function's node, which must not be changed, and the class that it stands in."""

    node: ast.FunctionDef | ast.Lambda
    class_name: str | None


def find_definition(function: types.FunctionType) -> Definition | None:
    """Return the definition of a function, or None if its source is gone or has changed."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    candidates = _index(text).get((code.co_firstlineno, code.co_name), []) if text else []
    if len(candidates) > 1:
        spots = [(line, column) for line, _, column, end in code.co_positions() if end]
        candidates = [found for found in candidates if _encloses(found.node, spots, code)]
        candidates.sort(key=lambda found: found.node.col_offset)
        candidates = candidates[:1] if len(candidates) < 2 or not spots else candidates[-1:]
    if not candidates or _is_outdated(code, text):
        return None
    return candidates[0]


def _encloses(node: Any, spots: list[Any], code: types.CodeType) -> bool:
    body = node.body[0] if isinstance(node.body, list) else node.body
    start, end = (body.lineno, body.col_offset), (node.end_lineno, node.end_col_offset)
    names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
    inside = [start <= spot <= end for spot in spots]
    return names == list(code.co_varnames[: code.co_argcount]) and any(inside) and all(inside[1:])


@functools.lru_cache(maxsize=64)
def _index(text: str) -> dict[tuple[int, str], list[Definition]]:
    index: dict[tuple[int, str], list[Definition]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            stack: list[tuple[ast.AST, str | None]] = [(ast.parse(text), None)]
    except SyntaxError:
        return index
    while stack:
        node, class_name = stack.pop()
        if isinstance(node, ast.FunctionDef):
            line = min(part.lineno for part in (node, *node.decorator_list))
            index.setdefault((line, node.name), []).append(Definition(node, class_name))
        elif isinstance(node, ast.Lambda):
            index.setdefault((node.lineno, "<lambda>"), []).append(Definition(node, class_name))
        inner = node.name if isinstance(node, ast.ClassDef) else class_name
        stack += [(child, inner) for child in ast.iter_child_nodes(node)]
    return index


def _is_outdated(code: types.CodeType, text: str) -> bool:
    """Whether the file has been edited, so that it no longer says what the function does."""
    if not os.path.exists(code.co_filename) or os.path.getmtime(code.co_filename) < _STARTED:
        return False
    # A function nested in a converted one was compiled from the file when that one was checked.
    return "_sampan_factory" not in code.co_qualname and _fingerprint(code) not in _fingerprints(
        text
    )


def _fingerprint(code: types.CodeType) -> tuple[Any, ...]:
    constants = [
        repr(item) for item in code.co_consts if not isinstance(item, (types.CodeType, frozenset))
    ]
    return code.co_firstlineno, code.co_code, code.co_names, *constants


@functools.lru_cache(maxsize=8)
def _fingerprints(text: str) -> set[tuple[Any, ...]]:
    def nested(code: types.CodeType) -> Iterator[types.CodeType]:
        yield code
        for item in code.co_consts:
            yield from nested(item) if isinstance(item, types.CodeType) else ()

    with warnings.catch_warnings(action="ignore"):
        return set(map(_fingerprint, nested(compile(text, "", "exec", dont_inherit=True))))
