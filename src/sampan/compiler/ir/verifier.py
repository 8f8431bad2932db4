"""Checks that a program is well formed. Tests run it after every pass."""

from sampan.compiler.ir.program import Node, Program, Value, scalars_in
from sampan.runtime import symbolic
from sampan.runtime.op import TensorType


class VerificationError(AssertionError):
    """A program breaks a rule of the IR, which is a fault in Sampan."""


def verify(program: Program, outer: frozenset[int] = frozenset()) -> None:
    """Raise unless all is defined once and before its use, and every type fits its shape rule."""
    defined: set[Value] = set()
    bound = set(outer)

    def expect(holds: bool, problem: str) -> None:
        if not holds:
            raise VerificationError(f"{problem} in\n{program}")

    def define(values: list[Value], node: Node | None) -> None:
        for value in values:
            expect(value not in defined and value.node is node, f"{value} has another producer")
            defined.add(value)
            bound.update(unknown.serial for _, unknown in value.binds)
        use([value.shape for value in values])

    def use(attrs: object) -> None:
        for scalar in scalars_in(attrs):
            unbound = [u for u in symbolic.symbols_in(scalar) if u.serial not in bound]
            expect(not unbound, "a symbol is used before a value binds it")

    define(program.inputs, None)
    for node in program.nodes:
        expect(defined.issuperset(node.inputs), f"{node.op} uses an undefined value")
        use(node.attrs)
        for block in node.blocks:
            verify(block, frozenset(bound))
        inferred = node.op.infer(*(value.type for value in node.inputs), **node.attrs)
        inferred = inferred if node.op.multiple else [inferred]
        types = [value.type for value in node.outputs]
        fits = len(types) == len(inferred) and all(map(_compatible, types, inferred))
        expect(fits, f"the results of {node.op} should be {', '.join(map(str, inferred))}")
        define(node.outputs, node)
    expect(defined.issuperset(program.outputs), "an output is undefined")


def _compatible(a: TensorType, b: TensorType) -> bool:
    unequal = any(map(symbolic.differ, a.shape, b.shape))
    return a.dtype is b.dtype and a.ndim == b.ndim and not unequal
