"""Programs as text. Values and symbols are numbered in order, so equal programs print alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sampan.runtime import symbolic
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

    def program(self, title: str, program: Program, indent: str) -> Iterator[str]:
        yield f"{indent}{title}({', '.join(map(self.define, program.inputs))}):"
        for node in program.nodes:
            blocks = {
                name: attr for name, attr in node.attrs.items() if type(attr) is type(program)
            }
            parts = [self.use(value) for value in node.inputs]
            parts += [f"{k}={self.attr(v)}" for k, v in node.attrs.items() if k not in blocks]
            results = ", ".join(map(self.define, node.outputs))
            yield f"{indent}  {results}{' = ' if results else ''}{node.op}({', '.join(parts)})"
            for name, block in blocks.items():
                yield from self.program(name, block, indent + "    ")
        yield f"{indent}  return {', '.join(map(self.use, program.outputs))}".rstrip()

    def define(self, value: Value) -> str:
        name = self.values[value] = f"%{len(self.values)}"
        element = "".join(f" as {self.attr(s)}" for axis, s in value.binds if axis is None)
        return f"{name}: {value.dtype.label}{self.attr(value.shape)}{element}"

    def use(self, value: Value) -> str:
        return self.values.get(value, "%undefined")

    def symbol(self, unknown: symbolic.Sym) -> str:
        return self.symbols.setdefault(unknown.serial, f"s{len(self.symbols)}")

    def attr(self, attr: Any) -> str:
        if isinstance(attr, symbolic.Sym):
            return symbolic.source(attr, self.symbol)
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
