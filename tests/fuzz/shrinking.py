"""Makes a failing case smaller for as long as it fails in the same way."""

import ast
import copy

MAX_ATTEMPTS = 300


def shrink(case, fails):
    """Return the smallest case found for which `fails(case)` holds."""
    tried = {case}
    while True:
        for smaller in _smaller(case):
            if smaller not in tried:
                tried.add(smaller)
                if len(tried) > MAX_ATTEMPTS:
                    return case
                if fails(smaller):
                    case = smaller
                    break
        else:
            return case


def _smaller(case):
    tree = ast.parse(case.source)
    for call in range(len(case.shapes) * (len(case.shapes) > 1)):
        yield case._replace(shapes=case.shapes[:call] + case.shapes[call + 1 :])
    for edits in (_fewer_statements, _simpler_expressions):
        for edited in edits(tree):
            if _is_closed(edited):
                yield case._replace(source=ast.unparse(edited) + "\n")
    for name in ("gradients", "special", "signs", "declared"):
        yield case._replace(**{name: case._field_defaults[name]})
    for axis in range(len(case.shapes[0])):
        for reduce in (lambda n: min(n, 1), lambda n: min(n, 2), lambda n: (n + 1) // 2):
            shapes = ((*x[:axis], reduce(x[axis]), *x[axis + 1 :]) for x in case.shapes)
            yield case._replace(shapes=tuple(shapes))


def _is_closed(tree):
    """Whether all the program's own variables are set somewhere, and it has its function."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    known = {name.id for name in names if isinstance(name.ctx, ast.Store)} | functions
    used = {name.id for name in names if name.id[-1].isdigit()}
    try:
        compile(ast.unparse(tree), "<candidate>", "exec")
    except SyntaxError:
        return False
    return "f" in functions and used <= known


def _edited(tree, position, field, value):
    """Return a copy of `tree` in which a field of the node at a position has another value."""
    tree = copy.deepcopy(tree)
    setattr(list(ast.walk(tree))[position], field, value)
    return tree


def _fewer_statements(tree):
    for position, node in enumerate(ast.walk(tree)):
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            for at in reversed(range(len(block) if isinstance(block, list) else 0)):
                for rest in _replacements(block[at], block[at + 1 :]):
                    if (kept := block[:at] + rest) or field == "orelse":
                        yield _edited(tree, position, field, kept)


def _replacements(statement, following):
    """Yield what could stand for a statement and those that follow it."""
    if isinstance(statement, ast.Return):
        return
    yield following
    if isinstance(statement, (ast.If, ast.For, ast.While)):
        yield statement.body + following
        yield statement.orelse + following
    elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        if following and isinstance(following[-1], ast.Return):
            yield [ast.Return(statement.value)]


def _simpler_expressions(tree):
    for position, node in enumerate(ast.walk(tree)):
        for field, value in ast.iter_fields(node):
            if field in ("targets", "target", "func"):
                continue
            if isinstance(value, ast.expr):
                for part in _parts(value):
                    yield _edited(tree, position, field, part)
            elif field in ("args", "elts") and isinstance(value, list):
                for at, item in enumerate(value):
                    for part in _parts(item):
                        yield _edited(tree, position, field, [*value[:at], part, *value[at + 1 :]])


def _parts(node):
    """Return the operands that could take the place of an expression."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("paddle" | "F")) | ast.Name(), args):
            parts = args[:2]
        case ast.Call(ast.Attribute(owner)) | ast.Subscript(owner) | ast.UnaryOp(_, owner):
            parts = [owner]
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            parts = [left, right]
        case ast.BoolOp(_, parts) | ast.Tuple(parts, ast.Load()):
            pass
        case ast.Name(name, ast.Load()) if name.startswith("v"):
            parts = [ast.Name("x", ast.Load())]
        case _:
            parts = []
    lists = [part for part in parts if isinstance(part, ast.List)]
    parts = [*parts, *(item for part in lists for item in part.elts)]
    return [part for part in parts if not isinstance(part, (ast.Constant, ast.List, ast.Starred))]
