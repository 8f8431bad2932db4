"""Arithmetic on single elements, such as an optimizer's step sizes, which the machine does itself.

An instruction costs a small part of a launch, and needs no kernel to be compiled.
"""

from __future__ import annotations

from sampan.compiler.backends.native.lowering.fusion import Group
from sampan.compiler.backends.native.lowering.state import Lowering
from sampan.compiler.backends.native.lowering.views import View
from sampan.compiler.backends.native.running.scalars import ELEMENTS, ON_ELEMENTS
from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import number_of
from sampan.runtime.symbolic import same


def is_single(x: View) -> bool:
    """Whether a view is one element in memory, which the machine can read and write."""
    return x.dtype.label in ELEMENTS and not x.buffer.counts and all(same(n, 1) for n in x.shape)


def element(g: Lowering, x: View) -> int:
    """Return a register with the element of a tensor that has one."""
    g.launches.flush()
    register, (buffer, offset) = g.plan.fresh(), x.address
    g.plan.emit(f"load.{x.dtype.label}", register, buffer, g.plan.register(offset))
    return register


def store(g: Lowering, register: int, out: View) -> None:
    """Write a register to a buffer of one element."""
    g.plan.reserve(out.buffer)
    g.plan.emit(f"store.{out.dtype.label}", 0, out.buffer, register)


def _instruction(node: Node) -> str:
    return f"{node.op.name}.{node.outputs[0].dtype.label}"


def computed_in_registers(g: Lowering, group: Group) -> bool:
    """Lower a group without a launch, if it is plain arithmetic on single elements."""
    if not all(_instruction(node) in ON_ELEMENTS for node in group.nodes):
        return False
    read = [x for node in group.nodes for x in node.inputs if x in g.views]
    if not all(is_single(g.views[x]) for x in read):
        return False
    registers: dict[Value, int] = {}
    for value in dict.fromkeys(read):
        number = number_of(value)
        registers[value] = element(g, g.views[value]) if number is None else g.plan.register(number)
    for node in group.nodes:
        registers[node.outputs[0]] = result = g.plan.fresh()
        g.plan.emit(_instruction(node), result, *(registers[x] for x in node.inputs))
    for value in group.results:
        g.views[value] = g.new(value.shape, value.dtype)
        store(g, registers[value], g.views[value])
    return True
