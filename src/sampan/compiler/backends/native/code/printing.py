"""Prints a kernel's loop IR in Python's syntax."""

import collections
from collections.abc import Iterator

from sampan.compiler.backends.native.code.loops import Expr, Kernel

# These read or change memory or the course of the kernel, so they keep a line of their own.
_ORDERED = {"load", "atomic", "call", "variable", "for"}
_WIDTH = 60


def _walk(block: list[Expr]) -> Iterator[Expr]:
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from _walk(inner)


def show(kernel: Kernel) -> str:
    """Return the text of a kernel. A short value that is used once stands where it is used."""
    return "\n".join(_Printer(kernel).lines)


class _Printer:
    def __init__(self, kernel: Kernel) -> None:
        self._uses = collections.Counter(id(x) for s in _walk(kernel.body) for x in s.operands)
        self._texts: dict[int, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        # The readings of each variable that have not been printed yet.
        self._pending: dict[int, Expr] = {}
        self.lines = [f"def {kernel.name}(item, scratch, {', '.join(kernel.arguments)}):"]
        self._block(kernel.body, "    ")

    def _text(self, value: Expr, bare: bool = False) -> str:
        if value.op in ("literal", "parameter"):
            return f"{value.detail:.8g}" if isinstance(value.detail, float) else str(value.detail)
        self._pending.pop(id(value), None)
        text = self._texts[id(value)]
        return text[1:-1] if bare and text[0] == "(" else text

    def _named(self, value: Expr, letter: str) -> str:
        name = self._texts[id(value)] = f"{letter}{self._counts[letter]}"
        self._counts[letter] += 1
        return name

    def _settle(self, indent: str) -> None:
        """Print what was to stand at its use, since a variable that it reads may change first."""
        while self._pending:
            value = next(iter(self._pending.values()))
            text = self._text(value, bare=True)
            self.lines.append(f"{indent}{self._named(value, 'v')} = {text}")

    def _block(self, block: list[Expr], indent: str) -> None:
        for statement in block:
            if statement.op == "variable":
                self._named(statement, "r")
            elif statement.blocks:
                self._control(statement, indent)
            elif statement.op == "set":
                target, value = (self._text(x, bare=True) for x in statement.operands)
                self._settle(indent)
                self.lines.append(f"{indent}{target} = {value}")
            else:
                self._value(statement, indent)

    def _control(self, statement: Expr, indent: str) -> None:
        operands = ", ".join(self._text(x, bare=True) for x in statement.operands)
        self._settle(indent)
        if statement.op == "for":
            headers = [f"for {self._named(statement, 'i')} in range({operands}):"]
        elif statement.op == "switch":
            headers = [f"if {operands} == {case}:" for case in range(len(statement.blocks))]
        else:
            headers = [f"if {operands}:", "else:"] if operands else ["while True:"]
        for header, block in zip(headers, statement.blocks):
            self.lines.append(indent + header)
            self._block(block, indent + "    ")

    def _value(self, statement: Expr, indent: str) -> None:
        text, uses = self._spelled(statement), self._uses[id(statement)]
        self._texts[id(statement)] = text
        if uses == 1 and statement.op not in _ORDERED and len(text) < _WIDTH:
            self._pending[id(statement)] = statement
            return
        text = self._text(statement, bare=True)
        target = f"{self._named(statement, 'v')}: {statement.type} = " if uses else ""
        self.lines.append(indent + target + text)

    def _spelled(self, statement: Expr) -> str:
        op, detail = statement.op, statement.detail
        if not op.isalpha():
            return f"({f' {op} '.join(map(self._text, statement.operands))})"
        operands = [self._text(x, bare=op not in ("get", "spread")) for x in statement.operands]
        if op in ("get", "spread"):
            return operands[0]
        if op in ("break", "return"):
            return " ".join([op, *operands, *filter(None, [detail])])
        names = {"function": detail, "convert": statement.type, "bits": f"bits_as_{statement.type}"}
        extra = [] if detail is None or op == "function" else [repr(detail)]
        return f"{names.get(op, op)}({', '.join(operands + extra)})"
