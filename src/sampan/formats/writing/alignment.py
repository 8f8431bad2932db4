"""Writing the alignment losses. Their slopes serve Sampan's own gradient, so a file has none."""

from collections.abc import Callable
from typing import Any

from sampan.compiler.ir import Node
from sampan.compiler.ir.scanning import scan
from sampan.formats.writing.writer import Rule, Writer
from sampan.runtime import dtypes, ops
from sampan.runtime.dispatch import apply
from sampan.runtime.op import OPS, TensorType
from sampan.runtime.tensor import Tensor

# The logarithm of 0, but for the NaN that a difference of infinities would give.
_NEVER = -1e30


def _log_total(scores: Tensor) -> Tensor:
    top = ops.reduce_max(scores, -1, True)
    return ops.drop_dims(top + ops.log(ops.reduce_sum(ops.exp(scores - top), -1, True)), -1)


def _ctc(emissions: Tensor, states: Tensor, lengths: Tensor, label_lengths: Tensor) -> list[Tensor]:
    """Paddle's op takes the logits of all classes, which the primitive does not have."""
    batch, steps, width = emissions.dims
    places = ops.iota(width)
    never, start = ops.full((batch, width), _NEVER, emissions.dtype), places == 0
    skips = (states != states[:, ops.maximum(places - 2, 0)]) & (places > 1)

    def step(time: Any, scores: Tensor) -> list[Tensor]:
        one, two = (scores[:, ops.maximum(places - back, 0)] for back in (1, 2))
        ways = ops.stack([scores, ops.where(start, never, one), ops.where(skips, two, never)], -1)
        return [ops.where((lengths > time)[:, None], _log_total(ways) + emissions[:, time], scores)]

    scores = scan(step, [ops.where(start, 0, never)], steps)[0][-1]
    left = 2 * label_lengths[:, None] - places
    likelihood = _log_total(ops.where((left == 0) | (left == 1), scores, never))
    return [ops.where(likelihood < _NEVER / 2, 0, -likelihood), ops.zeros_like(emissions)]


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


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {"ctc": _ctc, "transducer": _as_two_classes}
RULES: dict[str, Rule] = {"transducer": _transducer}
