"""Writing the alignment losses. Their slopes serve Sampan's own gradient, so a file has none."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.ir import Node
from sampan.formats.substitutes import SUBSTITUTES
from sampan.formats.writing.writer import Rule, Writer
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS, TensorType
from sampan.runtime.tensor import Tensor


def _as_two_classes(blanks: Tensor, labels: Tensor, *lengths: Tensor) -> list[Tensor]:
    """To Paddle's op, the blank is the class 0 and every label the class 1."""
    ones = ops.full((blanks.dims[0], blanks.dims[2] - 1), 1, dtypes.int32)
    counts = (ops.cast(count, dtypes.int32) for count in lengths)
    loss = apply(OPS["transducer"], blanks, labels, ops.stack([blanks, labels], -1), ones, *counts)
    return [loss[0], ops.zeros_like(blanks), ops.zeros_like(labels)]


def _transducer(writer: Writer, node: Node, blanks: str, labels: str, *inputs: str) -> list[str]:
    types: list[TensorType] = [node.outputs[0].type, node.inputs[2].type]
    return [
        writer.emit("warprnnt", types, *inputs, blank=0, fastemit_lambda=0.0)[0],
        blanks,
        labels,
    ]


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "ctc": SUBSTITUTES["ctc"],
    "transducer": _as_two_classes,
}
RULES: dict[str, Rule] = {"transducer": _transducer}
