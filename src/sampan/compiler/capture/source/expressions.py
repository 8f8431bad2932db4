"""Turns each load, store, call and operator into a call of the matching run-time operator."""

import ast
import itertools
from typing import Any

from sampan.compiler.capture.source import syntax
from sampan.compiler.capture.source.syntax import OURS, Converter, call, load, suspends, thunk

GLOBALS = f"{OURS}_globals"

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.BitAnd: "and",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}
# These take every item of a generator at once.
_DRAINING = {"sum", "list", "min", "max"}


class Expressions(Converter):
    """Every name is a global but `variables`: the parameters, locals and free variables."""

    def __init__(self, variables: set[str]) -> None:
        self.variables, self.numbers = variables, itertools.count(1)

    def test(self, node: ast.expr) -> ast.expr:
        """Convert an expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and not suspends(node):
            return self._short_circuit(node, list(map(self.test, node.values)))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return call("negate", self.test(node.operand))
        return syntax.located(call("truth", self.visit(node)), node)  # type: ignore[no-any-return]

    def _short_circuit(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        return call(
            "and_" if isinstance(node.op, ast.And) else "or_", values[0], *map(thunk, values[1:])
        )

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == OURS:
            return node
        if node.id not in self.variables and not node.id.startswith(OURS):
            return ast.Subscript(load(GLOBALS), ast.Constant(node.id), node.ctx)
        return call("load", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if isinstance(node.value, ast.Name) and node.value.id == OURS:
            return node
        return ast.Subscript(
            call("attributes", self.visit(node.value)), ast.Constant(node.attr), node.ctx
        )

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return ast.Subscript(
            call("items", self.visit(node.value)), self.visit(node.slice), node.ctx
        )

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        value = self.visit(node.value)
        return ast.Starred(
            call("iterate", value) if isinstance(node.ctx, ast.Load) else value, node.ctx
        )

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        value = self.visit(node.value)
        return ast.keyword(node.arg, value if node.arg else call("mapping", value))

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        keys = [key and call("key", self.visit(key)) for key in node.keys]
        values = [
            self.visit(v) if k else call("mapping", self.visit(v))
            for k, v in zip(node.keys, node.values)
        ]
        return ast.Dict(keys, values)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if isinstance(node.func, ast.Name) and node.func.id == "locals" and not node.args:
            every = ast.Tuple(list(map(load, sorted(self.variables))), ast.Load())
            return call("variables", thunk(every))
        first, name = node.args[0] if node.args else None, getattr(node.func, "id", None)
        drained = name in _DRAINING and name not in self.variables
        if drained and isinstance(first, ast.GeneratorExp) and first.generators[0].ifs:
            # A generator cannot wait on a tensor's test, but a list can grow by one.
            node.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        args = [self.visit(node.func), *map(self.visit, node.args)]
        return ast.Call(syntax.operator("call"), args, list(map(self.visit, node.keywords)))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return call(
            "binary", _OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right)
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return self.test(node)
        if isinstance(node.operand, ast.Constant):
            return node
        return call("unary", _OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        (name, right), *later = [
            (_OPERATORS[type(op)], self.visit(x)) for op, x in zip(node.ops, node.comparators)
        ]
        chain = [
            ast.Tuple([ast.Constant(name), thunk(operand)], ast.Load()) for name, operand in later
        ]
        return call("compare", name, self.visit(node.left), right, *chain)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        values = list(map(self.visit, node.values))
        return (
            ast.BoolOp(node.op, [call("whole", x) for x in values])
            if suspends(node)
            else self._short_circuit(node, values)
        )

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        native = suspends(node.body, node.orelse)
        test, body, orelse = self.test(node.test), self.visit(node.body), self.visit(node.orelse)
        return (
            ast.IfExp(test, body, orelse)
            if native
            else call("branch", test, thunk(body), thunk(orelse))
        )

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        # The assignment may end up inside a lambda, so it goes through the variable's cell.
        name, value = node.target.id, self.visit(node.value)
        if name in self.variables:
            return call("bind", thunk(load(name)), value)
        return call("bind_global", load(GLOBALS), name, value)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return call("join", *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        conversion = chr(node.conversion) if node.conversion > 0 else ""
        return call(
            "field",
            self.visit(node.value),
            conversion,
            self.visit(node.format_spec) if node.format_spec else "",
        )

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.YieldFrom(call("iterate", self.visit(node.value)))

    def _comprehension(self, node: Any) -> ast.expr:
        first, outer = node.generators[0], self.variables
        names = [getattr(x, "id", "") for x in getattr(first.target, "elts", [first.target])]
        simple = isinstance(node, ast.ListComp) and len(node.generators) == 1
        simple = simple and all(names) and len(set(names)) == len(names)
        simple = simple and not syntax.has([node], ast.Lambda, ast.GeneratorExp, ast.NamedExpr)
        iterable = self.visit(first.iter)
        targets = (name for g in node.generators for name in ast.walk(g.target))
        self.variables = outer | {
            x.id for x in targets if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)
        }
        for generator in node.generators:
            generator.iter = call(
                "iterate", iterable if generator is first else self.visit(generator.iter)
            )
            generator.target = self.visit(generator.target)
            generator.ifs = list(map(self.test, generator.ifs))
        for field in {"elt", "key", "value"} & set(node._fields):
            part = self.visit(getattr(node, field))
            setattr(node, field, call("key", part) if field == "key" else part)
        self.variables = outer
        if not simple:
            return node  # type: ignore[no-any-return]
        keep = call("and_", True, *map(thunk, first.ifs))
        count = None if isinstance(first.target, ast.Name) else len(names)
        steps = thunk(keep, *names), thunk(node.elt, *names)
        return call("collect", iterable, *steps, ast.Constant(count))

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _definition(self, node: Any) -> Any:
        """Convert what a nested function's header evaluates now."""
        arguments = node.args
        arguments.defaults = list(map(self.visit, arguments.defaults))
        arguments.kw_defaults = [
            default and self.visit(default) for default in arguments.kw_defaults
        ]
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = [call("caller", self.visit(x)) for x in node.decorator_list]
        return node

    visit_Lambda = visit_FunctionDef = _definition

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        unpacks = len(node.targets) == 1 and isinstance(node.targets[0], (ast.Tuple, ast.List))
        literal = isinstance(node.value, (ast.Tuple, ast.List))
        nested = any(
            isinstance(inner, (ast.Tuple, ast.List))
            for target in node.targets
            for inner in getattr(target, "elts", ())
        )
        value = self.visit(node.value)
        if nested or (
            not unpacks and any(isinstance(x, (ast.Tuple, ast.List)) for x in node.targets)
        ):
            value = call("whole", value)
        elif unpacks and not literal:
            value = call("iterate", value)
        return ast.Assign(list(map(self.visit, node.targets)), value)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        name, target = f"i{_OPERATORS[type(node.op)]}", self.visit(node.target)
        if isinstance(target, ast.Name):
            return ast.Assign(
                [target], call("binary", name, self.visit(load(target.id)), self.visit(node.value))
            )
        key = ast.Subscript(syntax.operator("KEY"), target.slice, ast.Load())
        return (
            ast.Expr(call("update", target.value, key, name, thunk(self.visit(node.value))))
            if not suspends(node.value)
            else ast.AugAssign(target, node.op, self.visit(node.value))
        )

    def visit_If(self, node: ast.If | ast.While) -> ast.stmt:
        node.test, node.body, node.orelse = (
            self.test(node.test),
            self.block(node.body),
            self.block(node.orelse),
        )
        return node

    visit_While = visit_If

    def visit_For(self, node: ast.For) -> ast.stmt:
        if not isinstance(node.target, ast.Name):
            item = f"{OURS}_item{next(self.numbers)}"
            node.body.insert(0, syntax.located(ast.Assign([node.target], load(item)), node))
            node.target = syntax.store(item)
        self.generic_visit(node)
        return node

    def visit_withitem(self, node: ast.withitem) -> ast.withitem:
        self.generic_visit(node)
        return ast.withitem(call("manager", node.context_expr), node.optional_vars)

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        node.subject = call("whole", self.visit(node.subject), True)
        for case in node.cases:
            case.guard, case.body = case.guard and self.test(case.guard), self.block(case.body)
        return node
