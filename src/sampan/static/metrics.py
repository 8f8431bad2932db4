"""Scores that a program gathers over its runs."""

from sampan import tensor
from sampan.runtime import dtypes, mutation, ops, symbolic
from sampan.runtime.grad_mode import no_grad
from sampan.runtime.tensor import Tensor
from sampan.static.layers import create_global_var


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: Tensor | None = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Return the area under the ROC curve over all runs, and over the last `slide_steps` (0: all).

    The last column of `input` has the probabilities. The third result has the histograms of
    positives and negatives, first of the latest runs and then of all; zeros restart the count.
    """
    if curve != "ROC" or topk != 1 or ins_tag_weight is not None:
        raise NotImplementedError("auc supports only curve='ROC', topk=1 and no ins_tag_weight")
    bins = num_thresholds + 1
    shapes = [[(slide_steps + 1) * bins + 1]] * 2 + [[1, bins]] * 2
    states = [create_global_var(shape, 0, "int64", persistable=True) for shape in shapes]
    with no_grad():
        chances, positive = input[:, -1], ops.reshape(label, input.dims[:1]) != 0
        in_range = ops.item(((chances >= 0) & (chances <= 1)).all())
        symbolic.require(in_range, ValueError("auc: the probabilities must be in [0, 1]"))
        places, zeros = ops.cast(chances * num_thresholds, dtypes.int64), states[2][0] * 0
        counts = [
            tensor.index_add(zeros, places, 0, ops.cast(side, dtypes.int64))
            for side in (positive, ~positive)
        ]
        recent = [_slide(state, count, slide_steps) for state, count in zip(states, counts)]
        for state, count in zip(states[2:], counts):
            mutation.write(state, state + count)
        return _area(states[2][0], states[3][0]), _area(*recent), states


def _slide(state: Tensor, count: Tensor, steps: int) -> Tensor:
    """Put a run in the state, which has a ring of runs, their sum, and how many there have been."""
    (bins,), runs = count.dims, state[-1:]
    if steps:
        turn = ops.reshape(tensor.arange(steps) == runs % steps, (steps, 1))
        ring = ops.where(turn, count, ops.reshape(state[: steps * bins], (steps, bins)))
        parts = [ring.flatten(), total := ring.sum(0), runs + 1]
    else:
        parts = [total := state[:-1] + count, runs]
    mutation.write(state, ops.concat(parts))
    return total


def _area(positives: Tensor, negatives: Tensor) -> Tensor:
    positives, negatives = (ops.cast(x, dtypes.float64) for x in (positives, negatives))
    beaten = negatives.cumsum(0) - negatives / 2
    return (positives * beaten).sum() / (positives.sum() * negatives.sum()).clip(min=1)
