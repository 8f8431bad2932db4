"""The first converter: spells out what depends on the function or class that code stands in."""

import ast
from typing import Any

from sampan.compiler.capture.source.syntax import Converter, load, located, own_nodes


def mangle(function: ast.AST, class_name: str) -> None:
    """Give private names (`self.__x`) the form that they have inside their class."""
    prefix, stack = f"_{class_name.lstrip('_')}", [function]
    while stack:
        node = stack.pop()
        for field in {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(
            type(node), ""
        ).split():
            name = getattr(node, field)
            if name.startswith("__") and not name.endswith("__"):
                setattr(node, field, prefix + name)
        stack += [] if isinstance(node, ast.ClassDef) else ast.iter_child_nodes(node)


def declared(body: list[ast.stmt], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    """Return the names that a function declares `global` or `nonlocal`."""
    return {name for node in own_nodes(body) if isinstance(node, kind) for name in node.names}


class Simplify(Converter):
    """Drops annotations and declarations, and rewrites `assert` and a bare `super()`."""

    def __init__(self, first_parameter: str | None) -> None:
        self.first_parameter = first_parameter

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return (
            ast.Assign([self.visit(node.target)], self.visit(node.value))
            if node.value
            else ast.Pass()
        )

    def visit_Assert(self, node: ast.Assert) -> Any:
        error = ast.Call(load("AssertionError"), [self.visit(node.msg)] if node.msg else [], [])
        failure = located(ast.Raise(error, None), node)
        return ast.If(self.visit(node.test), [ast.Pass()], [failure]) if __debug__ else ast.Pass()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        bare = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if bare and self.first_parameter:
            node.args = [load("__class__"), load(self.first_parameter)]
        return self.generic_visit(node)
