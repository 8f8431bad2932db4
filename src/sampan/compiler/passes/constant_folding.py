"""Computes ahead the nodes whose inputs are all constants."""

import math
from typing import Any

import numpy as np

from sampan.compiler.ir.program import Node, scalars_in
from sampan.compiler.passes.rewriting import ANY, Rules, Sweep, binds_symbols, constant_of
from sampan.runtime import ops
from sampan.runtime.ops.creation import CONSTANT
from sampan.runtime.symbolic import Sym

# A result may have this many elements, or else no more than its inputs have together.
MAX_ELEMENTS = 1 << 16


def _fold(node: Node, sweep: Sweep) -> Any:
    arrays = []
    for value in node.inputs:
        array = constant_of(value)
        if array is None:
            return None
        arrays.append(array)
    if node.op is CONSTANT or node.blocks or binds_symbols(node):
        return None
    if next(scalars_in(node.attrs), None) is not None:
        return None
    limit = max(MAX_ELEMENTS, sum(array.size for array in arrays))
    sizes = [math.prod(value.shape) for value in node.outputs]
    if any(isinstance(size, Sym) or size > limit for size in sizes):
        return None
    try:
        results = node.op.kernel(*arrays, **node.attrs)
    except Exception:  # the error belongs to the runs that reach this node
        return None
    results = results if node.op.multiple else [results]
    return [ops.constant(np.asarray(result, order="C")) for result in results]


RULES: Rules = {ANY: _fold}
