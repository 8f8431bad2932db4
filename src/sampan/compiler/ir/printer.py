"""Programs as text. Values and symbols are numbered in order, so equal programs print alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.runtime import expressions, symbolic
from sampan.runtime.dtypes import DType

if TYPE_CHECKING:
    from sampan.compiler.ir.program import Program, Value


def show(program: Program) -> str:
    """Return the text of a program."""
    return "\n".join(_Printer().program("program", program, ""))


class _Printer:
    def __init__(self) -> None:
        self.values: dict[Value, str] = {}
        self.symbols: dict[int, str] = {}
        # Long expressions are named, each in a line before the first that uses it.
        self.parts: dict[int, str] = {}
        self.known: dict[int, str] = {}
        self.pending: list[str] = []

    def line(self, indent: str, text: str) -> Iterator[str]:
        yield from (f"{indent}{line}" for line in (*self.pending, text))
        self.pending = []

    def program(self, title: str, program: Program, indent: str) -> Iterator[str]:
        yield from self.line(indent, f"{title}({', '.join(map(self.define, program.inputs))}):")
        for node in program.nodes:
            blocks = {
                name: attr for name, attr in node.attrs.items() if type(attr) is type(program)
            }
            parts = [self.use(value) for value in node.inputs]
            parts += [f"{k}={self.attr(v)}" for k, v in node.attrs.items() if k not in blocks]
            results = ", ".join(map(self.define, node.outputs))
            call = f"{node.op}({', '.join(parts)})"
            yield from self.line(indent + "  ", f"{results} = {call}" if results else call)
            for name, block in blocks.items():
                yield from self.program(name, block, indent + "    ")
        yield f"{indent}  return {', '.join(map(self.use, program.outputs))}".rstrip()

    def define(self, value: Value) -> str:
        name = self.values[value] = f"%{len(self.values)}"
        element = "".join(f" as {self.attr(s)}" for axis, s in value.binds if axis is None)
        return f"{name}: {value.dtype.label}{self.attr(value.shape)}{element}"

    def use(self, value: Value) -> str:
        return self.values.get(value, "%undefined")

    def name(self, part: symbolic.Sym) -> str:
        names, stem = (self.symbols, "s") if part.op == "symbol" else (self.parts, "n")
        return names.setdefault(part.serial, f"{stem}{len(names)}")

    def attr(self, attr: Any) -> str:
        if isinstance(attr, symbolic.Sym):
            if attr.length <= expressions.READABLE:
                return expressions.source(attr, self.name)
            lines, (text,) = expressions.straight_line([attr], self.name, self.known)
            self.pending += lines
            return text
        if isinstance(attr, (tuple, list)):
            return f"[{', '.join(map(self.attr, attr))}]"
        if isinstance(attr, slice):
            bounds = (attr.start, attr.stop, attr.step)[: 2 if attr.step is None else 3]
            return ":".join("" if bound is None else self.attr(bound) for bound in bounds)
        if isinstance(attr, np.ndarray):
            return " ".join(str(attr).split()) if attr.size <= 8 else "..."
        if isinstance(attr, type):
            return attr.__name__
        return attr.label if isinstance(attr, DType) else repr(attr)
