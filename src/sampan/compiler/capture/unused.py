"""Keeps the ops that can fail although nothing uses their results, since eager code would raise."""

import math

from sampan.compiler.ir import Builder, Program, Value
from sampan.compiler.ir.control import IF, WHILE
from sampan.compiler.ir.markers import CHECK
from sampan.compiler.ir.program import Node, scalars_in
from sampan.compiler.passes.dead_code import unneeded
from sampan.runtime import dtypes, ops, symbolic
from sampan.runtime.dispatch import apply
from sampan.runtime.symbolic import Sym

_FAIL_ON_ELEMENTS = {"cholesky", "solve", "svd", "eig", "eigh", "row_order", "gather_tree"}
_FAIL_ON_ELEMENTS |= {
    "gather",
    "scatter",
    "scatter_product",
    "take_along_axis",
    "ctc",
    "transducer",
}
# These have one input, and need it to be long enough.
_FAIL_ON_SIZES = {"max", "min", "argmax", "argmin", "top_positions", "broadcast_to", "resize"}
_FAIL_ON_SIZES |= {"max_pool", "max_pool_indices", "avg_pool"}


def may_fail(node: Node) -> bool:
    """Whether an op can raise for elements, or for open sizes, that its shape rule never saw."""
    name = node.op.name
    if not node.inputs or not node.outputs or node.outputs[0].known is not None or node.blocks:
        return False
    first, result = node.inputs[0], node.outputs[0]
    if name in _FAIL_ON_ELEMENTS:
        return True
    if name in ("floor_divide", "remainder") and result.dtype.is_integer:
        divisor = node.inputs[1].known
        if divisor is None or divisor.dtype == object or not divisor.all():
            return True
    sizes = (size for value in node.inputs for size in value.shape)
    if not any(isinstance(size, Sym) for size in sizes) and not any(
        True for _ in scalars_in(node.attrs)
    ):
        return False
    if len(node.inputs) > 1:
        return name == "matmul" or not all(_broadcasts(x, result) for x in node.inputs)
    if name == "reshape":
        return not symbolic.same(math.prod(first.shape), math.prod(result.shape))
    if name == "index":
        return len(result.shape) < len(first.shape)
    return name in _FAIL_ON_SIZES and not (name == "broadcast_to" and _broadcasts(first, result))


def _broadcasts(value: Value, result: Value) -> bool:
    pairs = zip(value.shape[::-1], result.shape[::-1], strict=False)
    return all(symbolic.same(own, 1) or symbolic.same(own, size) for own, size in pairs)


def check_unused(program: Program) -> None:
    """Let a check depend on each node that `insists` on running and that nothing else needs."""
    places = dict(_insisting(program))
    for node in program.walk():
        node.insists = False
    for node in unneeded(program, list(places)[::-1]) if places else ():
        nodes = places[node].nodes
        after = nodes.index(node) + 1
        nodes[after:after] = _check_of(node.outputs[0])


def _insisting(program: Program) -> list[tuple[Node, Program]]:
    found = []
    for node in program.nodes:
        found += [(node, program)] * node.insists
        for block in node.blocks if node.op in (IF, WHILE) else ():
            found += _insisting(block)
    return found


def _check_of(value: Value) -> list[Node]:
    """Return nodes that read at most one element of `value`, and end in a check that holds."""
    with Builder() as builder:
        builder.assume_bound([x for size in value.shape for x in symbolic.symbols_in(size)])
        first = ops.reshape(builder.add_input(value.type), (math.prod(value.shape),))[:1]
        flag = ops.reduce_any(ops.cast(first, dtypes.bool_))
        apply(CHECK, ops.equal(flag, flag), error=RuntimeError, message="an unused op failed")
        check = builder.finish([])
    for node in check.nodes:
        node.inputs = [value if x is check.inputs[0] else x for x in node.inputs]
    return check.nodes
