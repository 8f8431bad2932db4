"""The lowering of a recurrent layer."""

import math
from collections.abc import Sequence

import numpy as np

from sampan.compiler.backends.onnx.emitter import Emitter, Wire, constant
from sampan.compiler.backends.onnx.table import SINGLE, lowers
from sampan.runtime import dtypes, symbolic
from sampan.runtime.ops.recurrent import state_count

# For each cell: ONNX's op, which of our gates it takes in turn, and its attributes.
_CELLS = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "tanh": ("RNN", [0], {"activations": ["Tanh"]}),
    "relu": ("RNN", [0], {"activations": ["Relu"]}),
}


def _with_nan(
    g: Emitter, results: list[Wire], x: Wire, state: Wire, lengths: Sequence[Wire], reverse: bool
) -> list[Wire]:
    """Put NaN in the results of each sequence from the step on that reads one."""
    steps, first = (g("ReduceMax", g.nan_marks(z), [-1]) for z in (x, state))
    # Several infinities meet weights of both signs, and so give NaN too.
    infinities = g("ReduceSum", g.cast(g("Equal", g("Abs", x), math.inf), x.dtype), [-1])
    steps = g("Max", steps, g("Sub", infinities, 1))
    taken = g.wire(1, x.dtype)
    if lengths:
        times = g("Unsqueeze", g.range(g.node.inputs[0].shape[0]), [1, 2])
        taken = g.cast(g("Less", times, g("Unsqueeze", lengths[0], [1])), x.dtype)
    steps = g("Mul", g("Add", steps, first), taken)
    so_far = g("Mul", g("CumSum", steps, g.scalar(0), reverse=reverse), taken)
    ever = g("ReduceSum", steps, [0], keepdims=0)
    return [g.nan_where(so_far, results[0]), *(g.nan_where(ever, z) for z in results[1:])]


@lowers("recurrent", only=SINGLE)
def _recurrent(g: Emitter, x: Wire, *rest: Wire, cell: str, reverse: bool) -> list[Wire]:
    op, order, attrs = _CELLS[cell]
    end, hidden = 4 + state_count(cell), rest[1].shape[1]
    weight_ih, weight_hh, *biases = (
        g.reshape(g("Gather", g.reshape(w, (len(order), -1)), order), (1, *w.shape))
        for w in rest[:4]
    )
    # An empty input can kill the process, so a check beside the op is too late: this one feeds it.
    g.require(hidden > 0)
    if not all((size > 0) is True for size in x.shape):
        g.require(math.prod(x.shape) > 0)
        x = g.reshape(x, [symbolic.maximum(size, 1) for size in x.shape])
    # The engine's gates saturate on NaN.
    for operand in (x, *rest[:end]):
        g.leave_non_finite_to_numpy(operand)
    lengths = None
    if rest[end:]:
        lengths = g.cast(g("Max", g("Min", rest[end], x.shape[0]), 1), dtypes.int32)
    states = [g("Unsqueeze", state, [0]) for state in rest[4:end]]
    y, *last = g.emit(
        op,
        [x, weight_ih, weight_hh, g("Concat", *biases, axis=1), lengths, *states],
        [x.dtype] * (1 + len(states)),
        hidden_size=hidden,
        direction="reverse" if reverse else "forward",
        **attrs,  # type: ignore[arg-type]
    )
    results = [g("Squeeze", y, [1]), *(g("Squeeze", state, [0]) for state in last)]
    if g.model.portable and cell != "tanh":
        results = _with_nan(g, results, x, rest[4], rest[end:], reverse)
    if lengths is None:
        return results
    # The engine forgets the state of a sequence that has no steps, so it was given one to discard.
    empty = g("Unsqueeze", g("Less", rest[end], 1), [1])
    untouched = [constant(np.zeros((), np.float32)), *rest[4:end]]
    return [g.select(empty, old, new) for old, new in zip(untouched, results)]
