"""ONNX Runtime's own passes, and the nodes that it takes whole."""

from sampan.compiler.backends.onnx import attention
from sampan.compiler.backends.onnx.table import LOWERINGS
from sampan.compiler.ir.program import Node, Program
from sampan.compiler.passes import channel_gates, layout, upsampled_convolutions, weight_folding
from sampan.compiler.passes.pipeline import sweep
from sampan.runtime import dtypes
from sampan.runtime.symbolic import Sym

# The engine has these for float32 alone, or takes their attributes as float32.
_SINGLE_ONLY = ("leaky_relu", "hardsigmoid", "hardswish", "layer_norm", "batch_norm")


def claims(node: Node) -> bool:
    """Whether a node has a lowering. An `elu` has none, as the engine rounds small results to 0."""
    name = node.op.name
    if name not in _SINGLE_ONLY:
        return name in LOWERINGS
    if node.inputs[0].dtype is dtypes.float64:
        return False
    if name == "leaky_relu":
        return not isinstance(alpha := node.attrs["alpha"], Sym) and 0 < alpha <= 1
    return name != "layer_norm" or bool(node.inputs[1].shape)


def passes(program: Program) -> None:
    """Run the passes that suit ONNX Runtime, in place."""
    if any(node.op.name == "softmax" for node in program.walk()):
        sweep(program, attention.RULES, layout.JOINS)
    if any(map(weight_folding.has_constant_weights, program.walk())):
        sweep(program, channel_gates.RULES, weight_folding.RULES)
    if any(map(upsampled_convolutions.pays, program.walk())):
        sweep(program, upsampled_convolutions.RULES, layout.JOINS)
