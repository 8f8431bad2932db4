"""Removes the ops that only steer gradients, from a program that will not be differentiated."""

from sampan.compiler.ir.program import Node, Value
from sampan.compiler.passes.rewriting import Rules, Sweep


def _leading_inputs(node: Node, sweep: Sweep) -> list[Value]:
    return node.inputs[: len(node.outputs)]


RULES: Rules = dict.fromkeys(("detach", "redirect", "custom_gradient"), _leading_inputs)
