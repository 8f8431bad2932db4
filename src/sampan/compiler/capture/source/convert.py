"""Runs the converters over a function and compiles the result."""

import __future__

import ast
import copy
import inspect
import types
import weakref
from typing import Any, NamedTuple

from sampan.compiler.capture.source import syntax
from sampan.compiler.capture.source.control import Control
from sampan.compiler.capture.source.expressions import GLOBALS, Expressions
from sampan.compiler.capture.source.jumps import lower_jumps
from sampan.compiler.capture.source.locate import class_name_of, find_definition, pass_on, source_of
from sampan.compiler.capture.source.simplify import Simplify, declared, mangle
from sampan.compiler.capture.source.syntax import FACTORY, OURS, SCOPES


class Converted(NamedTuple):
    """A rewritten function. Its code has the operators and the globals as extra free variables."""

    code: types.CodeType
    tree: ast.FunctionDef

    @property
    def text(self) -> str:
        return ast.unparse(self.tree)


# By id, since code objects from different files can be equal.
_converted: dict[int, Converted | None] = {}


def convert(function: types.FunctionType) -> Converted | None:
    """Return the rewritten form of a function, or None if it has no source to rewrite."""
    code = function.__code__
    if id(code) not in _converted:
        lines = source_of(function) or []
        node = find_definition(code, lines) if lines else None
        tree = _rewrite(node, code) if node else None
        converted = Converted(_compile(tree, code), tree) if tree else None
        if converted:
            pass_on(lines, converted.code)
        _converted[id(code)] = converted
        weakref.finalize(code, _converted.pop, id(code), None).atexit = False
    return _converted[id(code)]


def _rewrite(node: Any, code: types.CodeType) -> ast.FunctionDef | None:
    if class_name := class_name_of(code):
        mangle(node, class_name)
    body = node.body
    if isinstance(node, ast.Lambda):
        body = [syntax.located(ast.Return(body), body)]
    parameters = _strip_parameters(node.args)
    outer, global_names = declared(body, ast.Nonlocal), declared(body, ast.Global)
    # These bind a name by other means than a Name node, which could not become a store to a global.
    binders = [
        x for x in syntax.own_nodes(body) if isinstance(x, (*SCOPES, ast.alias, ast.pattern))
    ]
    if global_names & syntax.bound_names(binders):
        return None
    own = (syntax.bound_names(body) | parameters) - outer - global_names
    transient = _transient(body, own)

    in_method = code.co_argcount and "__class__" in code.co_freevars
    body = Simplify(code.co_varnames[0] if in_method else None).block(body)
    in_generator = bool(code.co_flags & inspect.CO_GENERATOR)
    if not in_generator:
        body = lower_jumps(body)
    body = Expressions(own | set(code.co_freevars)).block(body)
    # An annotation makes a name local without binding it, so that nested blocks can share it.
    local = sorted((syntax.bound_names(body) | own) - outer - parameters)
    header: list[ast.stmt] = [ast.Nonlocal(sorted(outer))] if outer else []
    header += [ast.AnnAssign(syntax.store(name), ast.Constant(...), None, 1) for name in local]
    body = Control(transient, in_generator).block(body)
    tree = syntax.define(code.co_name, node.args, header + body)
    return syntax.located(tree, node)


def _strip_parameters(arguments: ast.arguments) -> set[str]:
    """Remove annotations and defaults, which the real function has evaluated. Return the names."""
    parameters = [arg for arg in ast.iter_child_nodes(arguments) if isinstance(arg, ast.arg)]
    for parameter in parameters:
        parameter.annotation = None
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    return {parameter.arg for parameter in parameters}


def _transient(body: list[ast.stmt], variables: set[str]) -> set[str]:
    """Return the variables that no clean-up code or closure can read after a `return`."""
    if syntax.has(body, ast.Try, ast.With):
        return set()
    closures = (x for x in syntax.own_nodes(body) if isinstance(x, (*SCOPES, ast.GeneratorExp)))
    return variables - {
        x.id for scope in closures for x in ast.walk(scope) if isinstance(x, ast.Name)
    }


def _compile(tree: ast.FunctionDef, code: types.CodeType) -> types.CodeType:
    """Compile inside a factory, whose parameters become the function's free variables."""
    # Under a name of its own, the function cannot shadow a global that nested functions use.
    tree = copy.copy(tree)
    tree.name = f"{OURS}_function"
    parameters = syntax.parameters(OURS, GLOBALS, *code.co_freevars)
    factory = syntax.define(FACTORY + (class_name_of(code) or ""), parameters, [tree])
    module = ast.fix_missing_locations(ast.Module([factory], []))
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = _only_code(_only_code(compile(module, code.co_filename, "exec", flags, True)))
    return _renamed(compiled, code.co_name)


def _renamed(code: types.CodeType, name: str) -> types.CodeType:
    """Give a function and its moved blocks the user's name, for tracebacks and locations."""
    constants = [
        _renamed(x, name) if isinstance(x, types.CodeType) and _is_moved(x) else x
        for x in code.co_consts
    ]
    return code.replace(co_name=name, co_consts=tuple(constants))


def _is_moved(code: types.CodeType) -> bool:
    return OURS in code.co_freevars or code.co_name.startswith(OURS)


def _only_code(code: types.CodeType) -> types.CodeType:
    return next(item for item in code.co_consts if isinstance(item, types.CodeType))
