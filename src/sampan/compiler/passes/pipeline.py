"""The order in which the rewrites run."""

from collections.abc import Mapping

from sampan.compiler.ir.program import Node, Program, copied
from sampan.compiler.passes import (
    activations,
    arithmetic,
    attention,
    batch_last,
    channel_gates,
    common_subexpressions,
    constant_folding,
    control_flow,
    identities,
    layer_norms,
    layout,
    markers,
    unfolding,
    upsampled_convolutions,
    weight_folding,
)
from sampan.compiler.passes.dead_code import remove_dead_code
from sampan.compiler.passes.rewriting import Rules, as_constant, constant_of, rewrite
from sampan.runtime.op import Array


def simplify(program: Program) -> Program:
    """Return a leaner copy with the same inputs, results and gradients."""
    program = copied(program.inputs, program.nodes, program.outputs)
    _clean(program)
    return program


def optimize(
    program: Program, constants: Mapping[int, Array] | None = None, fusing: bool = False
) -> Program:
    """Return a faster copy for an engine to run, which can no longer be differentiated.

    The inputs at the positions in `constants` are baked in and dropped. The copy may share those
    arrays, and its outputs may be inputs, constants or each other. An engine that is `fusing` makes
    its own kernels, and is spared the rewrites that suit those of ONNX Runtime.
    """
    program = copied(program.inputs, program.nodes, program.outputs)
    baked = constants or {}
    program.nodes[:0] = [as_constant(program.inputs[at], array) for at, array in baked.items()]
    program.inputs = [value for at, value in enumerate(program.inputs) if at not in baked]
    # On their own, or folding would copy every baked weight that passes through a marker.
    rewrite(program, markers.RULES)
    _clean(program)
    _sweep(
        program,
        activations.RULES,
        layer_norms.RULES,
        arithmetic.RULES,
        {} if fusing else attention.RULES,
        layout.JOINS,
    )
    weighted = {node.op.name for node in program.walk() if _has_constant_weights(node)}
    if weighted:
        _sweep(program, weight_folding.RULES)
    if fusing:
        return program
    if "conv" in weighted:
        _sweep(program, channel_gates.RULES, weight_folding.RULES)
    if any(map(upsampled_convolutions.pays, program.walk())):
        _sweep(program, upsampled_convolutions.RULES, layout.JOINS)
    if any(map(unfolding.pays, program.walk())):
        _sweep(program, unfolding.RULES, batch_last.rules(), layout.JOINS)
    return program


def _has_constant_weights(node: Node) -> bool:
    weighted = node.op.name in ("conv", "conv_transpose", "matmul", "layer_norm")
    return weighted and constant_of(node.inputs[1]) is not None


def _clean(program: Program) -> None:
    remove_dead_code(program)
    _sweep(program, control_flow.RULES, layout.RULES)
    if any(node.blocks for node in program.nodes):
        # Only now that the blocks are clean does it show what they merely pass through.
        _sweep(program, control_flow.RULES)


def _sweep(program: Program, *tables: Rules) -> None:
    rewrite(program, identities.RULES, constant_folding.RULES, *tables, common_subexpressions.RULES)
