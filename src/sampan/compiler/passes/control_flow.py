"""Simplifies `if` and `while`: known conditions, constant inputs, and values that pass through."""

from typing import Any

from sampan.compiler.ir.program import Node
from sampan.compiler.passes.dead_code import block_inputs, keep_inputs
from sampan.compiler.passes.rewriting import (
    Rules,
    Sweep,
    as_constant,
    binds_symbols,
    constant_of,
    number_of,
)


def _sink_constants(node: Node, sweep: Sweep, carried: int) -> None:
    """Move constant inputs into the blocks, where they can fold."""
    inner = block_inputs(node)
    arrays = [constant_of(outer) for outer in node.inputs[1 + carried :]]
    sunk = {value: array for value, array in zip(inner[carried:], arrays) if array is not None}
    if sunk:
        for block in node.blocks:
            block.nodes[:0] = [as_constant(x, sunk[x]) for x in block.inputs if x in sunk]
        keep_inputs(node, [value not in sunk for value in inner])
        sweep.changed = True


def _if(node: Node, sweep: Sweep) -> Any:
    then, otherwise, split = (node.attrs[name] for name in ("then", "otherwise", "split"))
    test, *inputs = node.inputs
    decided = number_of(test)
    if decided is not None and not binds_symbols(node):
        block, inputs = (then, inputs[:split]) if decided else (otherwise, inputs[split:])
        sweep.changed = True
        return sweep.inline(block, inputs)
    outer = dict(zip(block_inputs(node), inputs, strict=True))
    for result, first, second in zip(node.outputs, then.outputs, otherwise.outputs, strict=True):
        source = outer.get(first)
        if source is not None and source is outer.get(second) and source.type.same(result.type):
            sweep.replace(result, source)
    _sink_constants(node, sweep, 0)
    return None


def _while(node: Node, sweep: Sweep) -> Any:
    body, count = node.attrs["body"], node.attrs["count"]
    if number_of(node.inputs[0]) is False and not binds_symbols(node):
        sweep.changed = True
        return node.inputs[1 : 1 + count]
    # A carried value that the body hands on as it came is one of those that stay.
    for position in reversed(range(count)):
        initial, result = node.inputs[1 + position], node.outputs[position]
        if body.outputs[1 + position] is body.inputs[position] and initial.type.same(result.type):
            del body.outputs[1 + position], node.outputs[position]
            body.inputs.append(body.inputs.pop(position))
            node.inputs.append(node.inputs.pop(1 + position))
            sweep.replace(result, initial)
    node.attrs["count"] = len(node.outputs)
    _sink_constants(node, sweep, len(node.outputs))
    return None


RULES: Rules = {"if": _if, "while": _while}
