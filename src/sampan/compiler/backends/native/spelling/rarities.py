"""Products of narrow integers as those of int32, and windows over many axes as those over two."""

from typing import Any

from sampan.compiler.backends.native.spelling import volumes
from sampan.compiler.ir.program import Node
from sampan.compiler.passes.rewriting import Rules, Sweep, again
from sampan.runtime import dtypes, ops
from sampan.runtime.tensor import wrap


def _narrow_product(node: Node, sweep: Sweep) -> Any:
    dtype = node.outputs[0].dtype
    if dtype.is_inexact or dtype.itemsize >= 4:
        return None
    return ops.cast(again(node, *(ops.cast(wrap(x), dtypes.int32) for x in node.inputs)), dtype)


RULES: Rules = {"matmul": _narrow_product, **volumes.RULES}
