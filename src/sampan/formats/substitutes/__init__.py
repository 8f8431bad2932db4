"""Primitives that a file format lacks, spelled in those that every format has.

A substitute takes the op's inputs and attributes, and gives its result, or None where it cannot.
An engine would leave these ops to NumPy, which a file cannot do.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sampan.compiler.ir import Builder, Program, Value, replay
from sampan.formats.substitutes import algebra, bits, scans, suppression
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.op import Op
from sampan.runtime.tensor import Tensor

SUBSTITUTES: dict[str, Callable[..., Any]] = {
    **algebra.SUBSTITUTES,
    **bits.SUBSTITUTES,
    **scans.SUBSTITUTES,
    **suppression.SUBSTITUTES,
}


class _Substituter(Builder):
    def locate(self) -> None:
        return None

    def record(self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Value]:
        is_real = not any(x.dtype.is_complex for x in inputs)
        result = (
            SUBSTITUTES[op.name](*inputs, **attrs) if op.name in SUBSTITUTES and is_real else None
        )
        if result is None:
            return super().record(op, inputs, attrs)
        return [self.value_of(x) for x in (result if op.multiple else [result])]


def substituted(program: Program) -> Program:
    """Return the program with every substitute for real numbers in its op's place."""
    with _Substituter() as builder, no_grad():
        return builder.finish(replay(program, [builder.add_input(x.type) for x in program.inputs]))
