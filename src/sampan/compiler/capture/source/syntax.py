"""Small tools for reading and writing syntax trees, shared by the converters."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

# The prefix of every name that the converters introduce, and the name of the operators' module.
OURS = "_sampan"
FACTORY = f"{OURS}_factory_"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_ENDS = (*SCOPES, ast.Name, ast.Constant)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield nodes and their descendants, without entering nested functions and classes."""
    stack = list(nodes)
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, _ENDS):
            stack += ast.iter_child_nodes(node)


def has(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    """Whether any of the `own_nodes` is of one of these kinds."""
    return any(isinstance(node, kinds) for node in own_nodes(nodes))


def suspends(*nodes: ast.AST) -> bool:
    """Whether the code yields or awaits, and so cannot move into a nested function."""
    return has(nodes, ast.Yield, ast.YieldFrom, ast.Await)


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that statements bind or delete in their own function."""
    found: set[str] = set()
    private: set[int] = set()
    for node in own_nodes(nodes):
        match node:
            case ast.comprehension():
                private.update(map(id, ast.walk(node.target)))
            case ast.Name(ctx=ast.Store() | ast.Del()) if id(node) not in private:
                found.add(node.id)
            case ast.alias():
                found.add(node.asname or node.name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                found.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                found.add(node.name)
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
            ):
                found.add(name)
            case ast.Call(
                func=ast.Attribute(value=ast.Name(id="_sampan"), attr="bind"),
                args=[ast.Lambda(body=ast.Name(id=name)), _],
            ):
                found.add(name)
    return found


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def assign(name: str, value: Any) -> ast.Assign:
    return ast.Assign([store(name)], expression(value))


def expression(value: Any) -> ast.expr:
    return value if isinstance(value, ast.expr) else ast.Constant(value)


def operator(name: str) -> ast.Attribute:
    """Return a reference to something in the operators' module."""
    return ast.Attribute(load(OURS), name, ast.Load())


def call(name: str, *args: Any) -> ast.Call:
    """Return a call of an operator. Arguments that are no nodes become constants."""
    return ast.Call(operator(name), list(map(expression, args)), [])


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(body: ast.expr, *names: str) -> ast.Lambda:
    return ast.Lambda(parameters(*names), body)


def define(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    node = ast.parse("def _(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.body = name, arguments, body or [ast.Pass()]
    return node


def located(nodes: Any, origin: ast.AST) -> Any:
    """Give new nodes the line of the one that they replace."""
    for node in nodes if isinstance(nodes, list) else [nodes]:
        if hasattr(origin, "lineno"):
            ast.copy_location(node, origin)
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
    return nodes


class Converter(ast.NodeTransformer):
    """Rewrites one function's own code. Nested functions are converted when they are called."""

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        for new in result if isinstance(result, list) else [result]:
            if not hasattr(new, "lineno"):
                located(new, node)
        return result

    def generic_visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, SCOPES) else super().generic_visit(node)

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        results = (self.visit(statement) for statement in statements)
        return [
            x for result in results for x in (result if isinstance(result, list) else [result]) if x
        ]
