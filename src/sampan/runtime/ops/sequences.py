"""Dynamic programs over time: the alignments of CTC and of transducers, and beam search's paths.

An alignment op gives each sequence's negative log likelihood, and with it the derivatives of that
for its float inputs, since the same two passes find both.
"""

from typing import Any

import numpy as np

from sampan.runtime.dispatch import apply
from sampan.runtime.errors import invalid
from sampan.runtime.op import Array, TensorType, define, widened
from sampan.runtime.ops.creation import same_type
from sampan.runtime.ops.layout import expand_dims
from sampan.runtime.tensor import Tensor


def _check_lengths(lengths: Array, batch: int, low: int, high: int, what: str) -> None:
    if lengths.shape != (batch,) or ((lengths < low) | (lengths > high)).any():
        expected = f"{batch} numbers from {low} to {high}"
        raise invalid(ValueError, f"{what} must be {expected}, but got {lengths.tolist()}")


def _gradient(grads: Any, outputs: list[Tensor], inputs: Any, needed: Any) -> list[Tensor]:
    if any(grad is not None for grad in grads[1:]):
        raise NotImplementedError("an alignment loss has no second derivative")
    return [slopes * expand_dims(grads[0], 1, 2) for slopes in outputs[1:]]


def _advance(scores: Array, skips: Array) -> Array:
    """Sum the ways into each state: staying, stepping, and skipping a blank where allowed."""
    total = scores.copy()
    total[:, 1:] = np.logaddexp(scores[:, 1:], scores[:, :-1])
    total[:, 2:] = np.logaddexp(total[:, 2:], scores[:, :-2] + skips)
    return total


def _ctc(emissions: Array, states: Array, lengths: Array, label_lengths: Array) -> list[Array]:
    batch, steps, width = emissions.shape
    _check_lengths(lengths, batch, 0, steps, "input_lengths")
    _check_lengths(label_lengths, batch, 0, width // 2, "label_lengths")
    scores = emissions.swapaxes(0, 1).astype(np.float64)
    skips = np.where(states[:, 2:] != states[:, :-2], 0, -np.inf)
    left = 2 * label_lengths[:, None] - np.arange(width)
    final = np.where((left == 0) | (left == 1), 0, -np.inf)
    first = np.where(np.arange(width) < 2, 0, -np.inf)
    forward, backward = np.full((2, *scores.shape), -np.inf)
    for time in range(steps):
        arrived = _advance(forward[time - 1], skips) if time else first
        forward[time] = arrived + scores[time]
    ahead = np.full((batch, width), -np.inf)
    for time in range(steps)[::-1]:
        backward[time] = np.where((lengths == time + 1)[:, None], final, ahead)
        ahead = _advance((backward[time] + scores[time])[:, ::-1], skips[:, ::-1])[:, ::-1]
    paths = (forward + backward).swapaxes(0, 1)
    likelihood = np.logaddexp.reduce(paths[:, 0], 1) if steps else np.zeros(batch)
    # Like Paddle, give 0 for a label that does not fit its input.
    impossible = likelihood == -np.inf
    slopes = -np.exp(paths - np.where(impossible, 0, likelihood)[:, None, None])
    return [
        result.astype(emissions.dtype) for result in (np.where(impossible, 0, -likelihood), slopes)
    ]


CTC = define(
    "ctc",
    lambda emissions, *_: [TensorType(emissions.shape[:1], emissions.dtype), emissions],
    widened(_ctc),
    _gradient,
    "outputs",
    multiple=True,
)


def ctc(emissions: Tensor, states: Tensor, lengths: Tensor, label_lengths: Tensor) -> Tensor:
    """Align [batch, time, state] log probabilities, whose `states` are labels between blanks."""
    return apply(CTC, emissions, states, lengths, label_lengths)[0]  # type: ignore[no-any-return]


def _transducer(blanks: Array, labels: Array, lengths: Array, label_lengths: Array) -> list[Array]:
    batch, steps, width = blanks.shape
    _check_lengths(lengths, batch, 1, steps, "input_lengths")
    _check_lengths(label_lengths, batch, 0, width - 1, "label_lengths")
    live = (np.arange(steps) < lengths[:, None])[:, :, None]
    stay, emit = (np.where(live, scores.astype(np.float64), -np.inf) for scores in (blanks, labels))
    forward, backward = np.full((2, batch, steps + 1, width + 1), -np.inf)
    forward[:, 0, 0] = backward[np.arange(batch), lengths, label_lengths] = 0
    cells = list(np.ndindex(steps, width))
    for t, u in cells:
        forward[:, t + 1, u] = forward[:, t, u] + stay[:, t, u]
        forward[:, t, u + 1] = np.logaddexp(forward[:, t, u + 1], forward[:, t, u] + emit[:, t, u])
    for t, u in reversed(cells):
        onward = np.logaddexp(
            backward[:, t + 1, u] + stay[:, t, u], backward[:, t, u + 1] + emit[:, t, u]
        )
        backward[:, t, u] = np.logaddexp(backward[:, t, u], onward)
    before = forward[:, :-1, :-1] - backward[:, :1, :1]
    slopes = [
        np.exp(before + stay + backward[:, 1:, :-1]),
        np.exp(before + emit + backward[:, :-1, 1:]),
    ]
    return [(-result).astype(blanks.dtype) for result in (backward[:, 0, 0], *slopes)]


TRANSDUCER = define(
    "transducer",
    lambda blanks, labels, *_: [TensorType(blanks.shape[:1], blanks.dtype), blanks, labels],
    widened(_transducer),
    _gradient,
    "outputs",
    multiple=True,
)


def transducer(blanks: Tensor, labels: Tensor, lengths: Tensor, label_lengths: Tensor) -> Tensor:
    """Align by the log probabilities of a blank and the next label at [batch, time, label]."""
    return apply(TRANSDUCER, blanks, labels, lengths, label_lengths)[0]  # type: ignore[no-any-return]


def _backtrack(ids: Array, parents: Array) -> Array:
    if ((parents < 0) | (parents >= ids.shape[2])).any():
        raise invalid(ValueError, f"parents must be beams from 0 to {ids.shape[2] - 1}")
    result, beams = np.empty_like(ids), np.arange(ids.shape[2])[None]
    for time in range(len(ids))[::-1]:
        result[time], beams = (np.take_along_axis(x[time], beams, 1) for x in (ids, parents))
    return result


BACKTRACK = define("gather_tree", same_type, _backtrack)


def backtrack(ids: Tensor, parents: Tensor) -> Tensor:
    """Follow each final beam of [time, batch, beam] back through its parents."""
    return apply(BACKTRACK, ids, parents)
