"""Replaces `break`, `continue` and `return` by flags, which tensor branches can set."""

import ast
import itertools
from typing import NamedTuple

from sampan.compiler.capture.source.syntax import OURS, SCOPES, assign, has, load, located, operator

RETURNED, RESULT = f"{OURS}_returned", f"{OURS}_result"
JUMPS = (ast.Return, ast.Break, ast.Continue)


class _Loop(NamedTuple):
    stopped: str
    skipped: str


def lower_jumps(body: list[ast.stmt]) -> list[ast.stmt]:
    """Return the body with a single `return` at its end. Each loop gets a `stop_flag` attribute."""
    if not has(
        (statement for statement in body if not isinstance(statement, JUMPS)),
        *JUMPS,
        ast.For,
        ast.While,
    ):
        return body
    if not _always_leaves(body):
        body = [*body, located(ast.Return(None), body[-1])]
    start = located([assign(RETURNED, False), assign(RESULT, operator("DEAD"))], body[0])
    return [*start, *_Lowering().block(body, []), located(ast.Return(load(RESULT)), body[-1])]


def _always_leaves(body: list[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    return isinstance(last, (*JUMPS, ast.Raise))


def _jumps_out(statement: ast.stmt) -> bool:
    """Whether control may leave a statement other than by its end or an exception."""
    if isinstance(statement, (ast.For, ast.While)):
        return has(statement.body, ast.Return) or any(map(_jumps_out, statement.orelse))
    if isinstance(statement, SCOPES):
        return False
    return isinstance(statement, JUMPS) or any(
        _jumps_out(inner) for owner, field in _blocks(statement) for inner in getattr(owner, field)
    )


def _blocks(statement: ast.stmt) -> list[tuple[ast.AST, str]]:
    owners = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    fields = ("body", "orelse", "finalbody")
    return [(owner, field) for owner in owners for field in fields if getattr(owner, field, None)]


def _unless(flag: str, body: list[ast.stmt]) -> ast.stmt:
    return located(ast.If(ast.UnaryOp(ast.Not(), load(flag)), body, []), body[0])  # type: ignore[no-any-return]


class _Lowering:
    def __init__(self) -> None:
        self.numbers = itertools.count(1)

    def block(self, body: list[ast.stmt], loops: list[_Loop]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for position, statement in enumerate(body):
            rest, leaves = body[position + 1 :], _jumps_out(statement)
            if rest and leaves and isinstance(statement, ast.If):
                # What follows belongs to the side that does not leave, which spares a second `if`.
                for side, other in (("body", "orelse"), ("orelse", "body")):
                    if rest and _always_leaves(getattr(statement, side)):
                        setattr(statement, other, getattr(statement, other) + rest)
                        rest = []
            result += self.statement(statement, loops)
            if leaves:
                if rest and not isinstance(statement, JUMPS):
                    result.append(_unless(_left(loops), self.block(rest, loops)))
                break
        return result

    def statement(self, node: ast.stmt, loops: list[_Loop]) -> list[ast.stmt]:
        if isinstance(node, JUMPS):
            flags = (
                [RETURNED, *itertools.chain(*loops)]
                if isinstance(node, ast.Return)
                else loops[-1][isinstance(node, ast.Continue) :]
            )
            value = [assign(RESULT, node.value)] if isinstance(node, ast.Return) else []
            return located([*value, *(assign(flag, True) for flag in flags)], node)  # type: ignore[no-any-return]
        if isinstance(node, (ast.For, ast.While)):
            return self.loop(node, loops)
        if isinstance(node, SCOPES):
            return [node]
        skips_else = isinstance(node, ast.Try) and any(map(_jumps_out, node.body))
        for owner, field in _blocks(node):
            lowered = self.block(getattr(owner, field), loops)
            if field == "orelse" and skips_else:
                lowered = [_unless(_left(loops), lowered)]
            setattr(owner, field, lowered)
        return [node]

    def loop(self, node: ast.For | ast.While, loops: list[_Loop]) -> list[ast.stmt]:
        orelse, node.orelse = self.block(node.orelse, loops), []
        if not any(map(_jumps_out, node.body)):
            node.body = self.block(node.body, loops)
            return [node, *orelse]
        number = next(self.numbers)
        own = _Loop(f"{OURS}_stopped{number}", f"{OURS}_skipped{number}")
        node.body = [
            located(assign(own.skipped, False), node),
            *self.block(node.body, [*loops, own]),
        ]
        vars(node)["stop_flag"] = own.stopped
        start = located([assign(flag, False) for flag in own], node)
        return [*start, node, *([_unless(own.stopped, orelse)] if orelse else [])]


def _left(loops: list[_Loop]) -> str:
    return loops[-1].skipped if loops else RETURNED
