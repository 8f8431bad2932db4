"""The order in which the rewrites run that all engines share."""

from collections.abc import Mapping

from sampan.compiler.ir.program import Node, Program, copied
from sampan.compiler.passes import (
    activations,
    arithmetic,
    common_subexpressions,
    constant_folding,
    control_flow,
    identities,
    layer_norms,
    layout,
    levels,
    markers,
    roundings,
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


def baked(program: Program, constants: Mapping[int, Array] | None = None) -> Program:
    """Return a copy for an engine to run, which can no longer be differentiated.

    The inputs at the positions in `constants` are baked in and dropped. The copy may share those
    arrays, and its outputs may be inputs, constants or each other.
    """
    program, arrays = copied(program.inputs, program.nodes, program.outputs), constants or {}
    program.nodes[:0] = [as_constant(program.inputs[at], array) for at, array in arrays.items()]
    program.inputs = [value for at, value in enumerate(program.inputs) if at not in arrays]
    # On their own, or folding would copy every baked weight that passes through a marker.
    rewrite(program, markers.RULES)
    return program


def optimize(program: Program, constants: Mapping[int, Array] | None = None) -> Program:
    """Return `baked(program, constants)` after the passes that save work on any engine."""
    program = baked(program, constants)
    _clean(program)
    recognised = activations.RULES, layer_norms.RULES, roundings.RULES
    sweep(program, *recognised, arithmetic.RULES, layout.JOINS)
    if any(node.op.name in levels.ORDER for node in program.walk()):
        # Only once the steps for the sign are gone has each step of a chain a single reader.
        sweep(program, levels.SIGNS)
        sweep(program, levels.ORDER)
    if any(map(_has_constant_weights, program.walk())):
        sweep(program, weight_folding.RULES)
    return program


def _has_constant_weights(node: Node) -> bool:
    weighted = node.op.name in ("conv", "conv_transpose", "matmul", "layer_norm")
    return weighted and constant_of(node.inputs[1]) is not None


def _clean(program: Program) -> None:
    remove_dead_code(program)
    sweep(program, control_flow.RULES, layout.RULES)
    if any(node.blocks for node in program.nodes):
        # Only now that the blocks are clean does it show what they merely pass through.
        sweep(program, control_flow.RULES)


def sweep(program: Program, *tables: Rules) -> None:
    """Apply some tables in place, with the cleaning that every sweep does."""
    rewrite(program, identities.RULES, constant_folding.RULES, *tables, common_subexpressions.RULES)
