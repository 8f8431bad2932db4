"""Shows a static program in Paddle's ops, under the names of the active IR."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from sampan.formats.description import Block, Operation, names_in
from sampan.formats.operators import OPERATORS
from sampan.formats.writing import describe
from sampan.framework.flags import use_pir_api

if TYPE_CHECKING:
    from sampan.static.program import Program

_LEGACY_CONTROL = {"if": "conditional_block", "while": "while"}


class ShownOp(NamedTuple):
    """One op of `program.global_block().ops`. PIR code calls `name()`; legacy code reads `type`."""

    type: str

    def name(self) -> str:
        return self.type


def _name(operation: Operation) -> str:
    if not operation.kind:
        return f"sampan.{operation.spelling}"
    if use_pir_api():
        return f"pd_op.{operation.kind}"
    return (
        _LEGACY_CONTROL.get(operation.kind) or OPERATORS[operation.kind].signature.legacy_names[0]
    )


class Listing:
    """All the ops of a program, as they would be saved."""

    def __init__(self, program: Program) -> None:
        tensors, data = program._tensors(), program._feeds()
        with program._shown() as recorder:
            nodes = recorder.top.nodes
        used = {value for node in nodes for value in node.inputs}
        ends = [x for node in nodes for x in node.outputs if x not in used and x.known is None]
        ends = ends if program._interface is None else program._interface[1]
        extract = program._extract(ends, list(data))
        sources = list(enumerate(extract.sources))
        inputs = {i: data[x] for i, x in sources if x not in tensors}
        stored = {i: tensors[x].name for i, x in sources if x in tensors}
        outputs = [f"output_{position}" for position in range(len(ends))]
        self._description = describe(extract.program, inputs, stored, outputs)

    def ops(self) -> list[ShownOp]:
        """Return the ops of the outermost block. In PIR, inputs and parameters are ops too."""
        description = self._description
        sources = ["builtin.parameter"] * len(description.parameters)
        sources += ["pd_op.data"] * len(description.input_names)
        names = [*(sources if use_pir_api() else ()), *map(_name, description.body.operations)]
        return list(map(ShownOp, names))

    def text(self) -> str:
        """Return the program as text, one op a line."""
        description, lines = self._description, ["{"]
        kinds = ("builtin.parameter", "pd_op.data") if use_pir_api() else ("parameter", "data")
        for kind, names in zip(kinds, (description.parameters, description.input_names)):
            lines += [f"    {self._typed([name])} = {kind}()" for name in names]
        return "\n".join([*lines, *self._lines(description.body, "    "), "}"])

    def _typed(self, names: list[Any]) -> str:
        return ", ".join(f"{name}: {self._description.types[name]}" for name in names_in(names))

    def _lines(self, block: Block, indent: str) -> Iterator[str]:
        for operation in block.operations:
            parts = [str(operand).replace("'", "") for operand in operation.operands]
            parts += [f"{key}={value!r:.60}" for key, value in operation.attrs.items()]
            call = f"{_name(operation)}({', '.join(parts)})"
            yield f"{indent}{self._typed(operation.results)} = {call}"
            for inner in operation.blocks:
                yield f"{indent}  block({self._typed(inner.arguments)}):"
                yield from self._lines(inner, indent + "    ")
                yield f"{indent}    yield {', '.join(inner.yields)}"
