"""Replaces the nodes that an engine picks by their decompositions."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.ir.program import Node, Program
from sampan.compiler.passes.decompositions import DECOMPOSITIONS
from sampan.compiler.passes.pipeline import sweep
from sampan.compiler.passes.rewriting import Sweep
from sampan.runtime import dtypes, ops
from sampan.runtime.tensor import wrap


def decompose_unclaimed(program: Program, claims: Callable[[Node], bool]) -> None:
    """Decompose, in place, all that an engine does not take whole."""
    # The pieces of a draw need unsigned ints, which an engine that has them picks itself.
    names = DECOMPOSITIONS.keys() - {"random"}
    decompose(program, lambda node: node.op.name in names and not claims(node))


def decompose(program: Program, picks: Callable[[Node], bool]) -> None:
    """Decompose the picked nodes in place, those that other decompositions bring included."""

    def rule(node: Node, sweep: Sweep) -> Any:
        if not picks(node):
            return None
        # The kernels round a narrow float once, and not after each piece.
        narrow = (dtypes.float16, dtypes.bfloat16)
        inputs = [wrap(x) for x in node.inputs]
        inputs = [ops.cast(x, dtypes.float32) if x.dtype in narrow else x for x in inputs]
        found = DECOMPOSITIONS[node.op.name](*inputs, **node.attrs)
        results = found if node.op.multiple else [found]
        return [ops.cast(new, old.dtype) for new, old in zip(results, node.outputs, strict=True)]

    if any(map(picks, program.walk())):
        sweep(program, dict.fromkeys(DECOMPOSITIONS, rule))
