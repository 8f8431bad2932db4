"""The arithmetic of the recurrent cells, on arrays whose first axis is the gate.

`fed` and `held` are the input's and the state's shares of the gates; a cell may overwrite `held`.
A cell's `step` takes those of one time, and the states. Its `slopes` takes those of all times, and
does at once whatever does not depend on later gradients, which leaves little to the pullback.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.runtime.op import Array

# Given a time and the gradients of its new states, this gives those of the old states, apart from
# what goes through `held`. It writes that time's gradients of `fed` and `held`.
Pullback = Callable[..., list[Any]]
# With the arrays that the pullback writes to.
Slopes = tuple[Pullback, Array, Array]


class Cell(NamedTuple):
    """`slopes` takes `fed`, `held`, each time's old h, the first states, and which steps count."""

    step: Callable[..., list[Array]]
    slopes: Callable[[Array, Array, Array, Sequence[Array], Sequence[Any]], Slopes]


def where(live: Array | None, x: Array, y: Any) -> Array:
    """Take `x` for the sequences that have not ended, and `y` for the others. None means all."""
    return x if live is None else np.where(live, x, y)


def _squash(x: Array) -> None:
    np.exp(np.negative(x, x), x)
    x += 1
    np.reciprocal(x, x)


def _lstm_gates(fed: Array, held: Array) -> Array:
    held += fed
    _squash(held[:2])
    np.tanh(held[2], held[2])
    _squash(held[3])
    return held


def _lstm(fed: Array, held: Array, h: Array, c: Array) -> list[Array]:
    i, f, g, o = _lstm_gates(fed, held)
    c = f * c + i * g
    return [o * np.tanh(c), c]


def _lstm_slopes(
    fed: Array, held: Array, old: Array, states: Sequence[Array], lives: Sequence[Any]
) -> Slopes:
    i, f, g, o = _lstm_gates(fed, held)
    memory = np.concatenate([states[1][None], i * g])
    for time, live in enumerate(lives):
        memory[time + 1] = where(live, memory[time + 1] + f[time] * memory[time], memory[time])
    slopes = np.subtract(1, held, fed)
    slopes *= held
    shown = np.tanh(memory[1:])
    slopes[0] *= g
    slopes[1] *= memory[:-1]
    np.multiply(1 - g * g, i, slopes[2])
    slopes[3] *= shown
    through = o * (1 - shown * shown)

    def pullback(time: int, for_h: Array, for_c: Array) -> list[Any]:
        for_c = for_c + for_h * through[time]
        slopes[:3, time] *= for_c
        slopes[3, time] *= for_h
        return [0, for_c * f[time]]

    return pullback, slopes, slopes


def _gru_gates(fed: Array, held: Array) -> tuple[Array, Array, Array]:
    held[:2] += fed[:2]
    _squash(held[:2])
    return held[0], held[1], np.tanh(fed[2] + held[0] * held[2])


def _gru(fed: Array, held: Array, h: Array) -> list[Array]:
    _, z, new = _gru_gates(fed, held)
    return [(h - new) * z + new]


def _gru_slopes(fed: Array, held: Array, old: Array, *_: Any) -> Slopes:
    r, z, new = _gru_gates(fed, held)
    for_held, rest = np.empty_like(held), 1 - z
    np.multiply(rest, 1 - new * new, fed[2])
    np.multiply(fed[2], r, for_held[2])
    for_held[0] = fed[0] = for_held[2] * held[2] * (1 - r)
    for_held[1] = fed[1] = (old - new) * z * rest

    def pullback(time: int, for_h: Array) -> list[Any]:
        fed[:, time] *= for_h
        for_held[:, time] *= for_h
        return [for_h * z[time]]

    return pullback, fed, for_held


def _simple(function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Cell:
    def slopes(fed: Array, held: Array, *_: Any) -> Slopes:
        fed[:] = slope(function(fed + held))

        def pullback(time: int, for_h: Array) -> list[Any]:
            fed[0, time] *= for_h
            return [0]

        return pullback, fed, fed

    return Cell(lambda fed, held, h: [function(fed[0] + held[0])], slopes)


CELLS = {
    "lstm": Cell(_lstm, _lstm_slopes),
    "gru": Cell(_gru, _gru_slopes),
    "tanh": _simple(np.tanh, lambda y: 1 - y * y),
    "relu": _simple(lambda x: np.maximum(x, 0), lambda y: y > 0),
}
