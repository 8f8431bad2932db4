"""Runs the converters over a function and compiles the result."""

import __future__

import ast
import inspect
import pickle
import types
import weakref
from typing import NamedTuple

from sampan.compiler.capture.source import syntax
from sampan.compiler.capture.source.control import Control
from sampan.compiler.capture.source.expressions import GLOBALS, Expressions
from sampan.compiler.capture.source.jumps import lower_jumps
from sampan.compiler.capture.source.locate import Definition, find_definition
from sampan.compiler.capture.source.simplify import Simplify, declared, mangle
from sampan.compiler.capture.source.syntax import OURS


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
    """Return the rewritten form of a function, or None if it has no source."""
    code = function.__code__
    if id(code) not in _converted:
        definition = find_definition(function)
        _converted[id(code)] = definition and _convert(definition, code)
        weakref.finalize(code, _converted.pop, id(code), None).atexit = False
    return _converted[id(code)]


def _convert(definition: Definition, code: types.CodeType) -> Converted | None:
    # Several times faster than a deep copy.
    node = pickle.loads(pickle.dumps(definition.node))
    if definition.class_name:
        mangle(node, definition.class_name)
    body = (
        node.body
        if isinstance(node.body, list)
        else [syntax.located(ast.Return(node.body), node.body)]
    )
    arguments = [arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)]
    for argument in arguments:
        argument.annotation = None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    parameters = {argument.arg for argument in arguments}
    outer, global_names = declared(body, ast.Nonlocal), declared(body, ast.Global)
    if global_names & syntax.bound_names(
        x for x in syntax.own_nodes(body) if isinstance(x, (*syntax.SCOPES, ast.alias, ast.pattern))
    ):
        return None
    own = (syntax.bound_names(body) | parameters) - outer - global_names
    enclosed = {
        x.id
        for scope in syntax.own_nodes(body)
        if isinstance(scope, (*syntax.SCOPES, ast.GeneratorExp))
        for x in ast.walk(scope)
        if isinstance(x, ast.Name)
    }
    transient = set() if syntax.has(body, ast.Try, ast.With) else own - enclosed

    positional = [*node.args.posonlyargs, *node.args.args]
    in_class = positional and "__class__" in code.co_freevars
    body = Simplify(positional[0].arg if in_class else None).block(body)
    if not code.co_flags & inspect.CO_GENERATOR:
        body = lower_jumps(body)
    body = Expressions(own | set(code.co_freevars)).block(body)
    # An annotation makes a name local without binding it, so nested blocks can share it.
    local = sorted((syntax.bound_names(body) | own) - outer - parameters)
    header: list[ast.stmt] = [ast.Nonlocal(sorted(outer))] if outer else []
    header += [ast.AnnAssign(syntax.store(name), ast.Constant(...), None, 1) for name in local]
    tree = syntax.define(code.co_name, node.args, header + Control(transient).block(body))
    syntax.located(tree, node)

    hidden: list[ast.stmt] = (
        [] if code.co_name in code.co_freevars else [ast.Global([code.co_name])]
    )
    factory = syntax.define(
        f"{OURS}_factory", syntax.parameters(OURS, GLOBALS, *code.co_freevars), [*hidden, tree]
    )
    module = ast.fix_missing_locations(ast.Module([factory], []))
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    return Converted(_only_code(_only_code(compiled)), tree)


def _only_code(code: types.CodeType) -> types.CodeType:
    return next(item for item in code.co_consts if isinstance(item, types.CodeType))
