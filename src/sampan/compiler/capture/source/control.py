"""Moves the blocks of `if`, `while` and `for` into nested functions, which operators then drive."""

import ast
import itertools
from typing import Any

from sampan.compiler.capture.source import syntax
from sampan.compiler.capture.source.jumps import JUMPS, RETURNED
from sampan.compiler.capture.source.syntax import OURS, Converter, call, load, thunk


class Control(Converter):
    """`transient` are the variables that nothing can read once the function has returned."""

    def __init__(self, transient: set[str], in_generator: bool) -> None:
        self.transient, self.in_generator = transient, in_generator
        self.numbers = itertools.count(1)

    def _function(self, role: str, body: list[ast.stmt], *parameters: str) -> ast.FunctionDef:
        names = sorted(syntax.bound_names(body))
        declaration: list[ast.stmt] = [ast.Nonlocal(names)] if names else []
        name = f"{OURS}_{role}{next(self.numbers)}"
        return syntax.define(name, syntax.parameters(*parameters), declaration + self.block(body))

    def _stays(self, node: Any) -> bool:
        # A generator keeps its jumps, and so every statement that has one or yields.
        if not self.in_generator:
            return False
        loop_else = not isinstance(node, ast.If) and bool(node.orelse)
        return loop_else or syntax.suspends(node) or syntax.has([node], *JUMPS)

    def visit_If(self, node: ast.If) -> Any:
        if self._stays(node):
            return self.generic_visit(node)
        assigned = syntax.bound_names(node.body + node.orelse)
        dying = " ".join(sorted(assigned & self.transient)) if RETURNED in assigned else ""
        sides = [self._function("then", node.body), self._function("else", node.orelse)]
        statement = ast.Expr(
            call("if_", node.test, *(load(side.name) for side in sides), *filter(None, [dying]))
        )
        return syntax.located([*sides, statement], node)

    def _stop(self, node: ast.stmt) -> Any:
        flag = vars(node).get("stop_flag")
        return flag and thunk(load(flag))

    def visit_While(self, node: ast.While) -> Any:
        if self._stays(node):
            return self.generic_visit(node)
        body = self._function("body", node.body)
        statement = ast.Expr(call("while_", thunk(node.test), load(body.name), self._stop(node)))
        return syntax.located([body, statement], node)

    def visit_For(self, node: ast.For) -> Any:
        if self._stays(node):
            node.iter = call("iterate", node.iter)
            return self.generic_visit(node)
        item = f"{OURS}_item"
        first = syntax.located(ast.Assign([node.target], load(item)), node)
        body = self._function("body", [first, *node.body], item)
        statement = ast.Expr(call("for_", node.iter, load(body.name), self._stop(node)))
        return syntax.located([body, statement], node)
