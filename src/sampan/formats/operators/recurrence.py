"""The op that stands for a whole recurrent layer."""

from typing import Any

from sampan.formats.operators.table import add_rows
from sampan.nn import functional
from sampan.runtime import ops
from sampan.runtime.ops.recurrent import MODES, recurrent
from sampan.runtime.tensor import Tensor


def _rnn(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    *_: Any,
    mode: str,
    num_layers: int = 1,
    is_bidirec: bool = False,
    dropout_prob: float = 0.0,
    is_test: bool = True,
    **sizes: int,
) -> tuple[Tensor, None, list[Tensor]]:
    directions, last = 1 + is_bidirec, []
    # All pairs of weights come first, and then all pairs of biases.
    half = 2 * num_layers * directions
    for layer in range(num_layers):
        x = functional.dropout(x, dropout_prob) if layer and dropout_prob and not is_test else x
        outputs = []
        for row in range(layer * directions, (layer + 1) * directions):
            pair = weights[2 * row : 2 * row + 2]
            biases = weights[half + 2 * row : half + 2 * row + 2]
            biases = biases or [ops.full(pair[0].dims[:1], 0, x.dtype)] * 2
            initial = [ops.index(state, (row,)) for state in states]
            inputs: list[Any] = [x, *pair, *biases, initial, lengths]
            y, *final = recurrent(*inputs, cell=MODES[mode], reverse=row % directions > 0)
            outputs.append(y)
            last.append(final)
        x = ops.concat(outputs, 2) if is_bidirec else outputs[0]
    return x, None, [ops.stack(rows) for rows in zip(*last)]


add_rows(
    {
        "rnn(Input PreState* WeightList* SequenceLength :byte<; dropout_prob is_bidirec input_size"
        " hidden_size num_layers mode seed is_test) -> Out DropoutState State* Reserve": _rnn
    }
)
