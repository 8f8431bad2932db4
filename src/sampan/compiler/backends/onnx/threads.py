"""Whether a graph gains from threads."""

import math
from typing import Any

from sampan.compiler.ir.program import Node, Program
from sampan.runtime import symbolic

# A graph with no step of this many elements' work is done before a second thread has woken.
_WORTH_SHARING = 50_000
# What an open size is taken to be, at least.
_OPEN_SIZE = 64
# Multiply-adds of a matrix product that take as long as one element of a plain op.
_PRODUCT_SPEED = 16


def gains_from_threads(program: Program) -> bool:
    """Whether some step of a program is likely to be large enough to share out."""
    return any(_work(node) >= _WORTH_SHARING for node in program.walk())


def _elements(shape: Any) -> int:
    def guess(size: Any) -> int:
        return max(size.hint or 0, _OPEN_SIZE) if isinstance(size, symbolic.Sym) else size  # type: ignore[no-any-return]

    return math.prod(map(guess, shape))


def _work(node: Node) -> int:
    name, inputs = node.op.name, node.inputs
    if name in ("constant", "reshape") or node.blocks or not node.outputs:
        return 0
    made = _elements(node.outputs[0].shape)
    if name == "matmul":
        return made * _elements(inputs[0].shape[-1:]) // _PRODUCT_SPEED + _elements(inputs[1].shape)
    if name in ("conv", "conv_transpose", "recurrent"):
        return made * (1 + _elements(inputs[1].shape[1:]) // _PRODUCT_SPEED)
    return (
        made if name in ("gather", "index") else max([made, *(_elements(x.shape) for x in inputs)])
    )
