"""The arithmetic of the recurrent cells, on arrays whose first axis is the gate.

`fed` and `held` are the input's and the state's shares of the gates; a cell may overwrite `held`.
A cell's `step` takes those of one time, and the states. It gives the new states, and what the
gradient needs beside the old h. Its `slopes` takes the old h and those for all times, and does at
once whatever does not depend on later gradients, which leaves little to the pullback.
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
Step = tuple[list[Array], Sequence[Array]]


class Cell(NamedTuple):
    """`kept` counts the arrays that `slopes` takes."""

    step: Callable[..., Step]
    slopes: Callable[..., Slopes]
    kept: int


def where(live: Array | None, x: Array, y: Any) -> Array:
    """Take `x` for the sequences that have not ended, and `y` for the others. None means all."""
    return x if live is None else np.where(live, x, y)


def _squash(x: Array) -> None:
    np.exp(np.negative(x, x), x)
    x += 1
    np.reciprocal(x, x)


def _lstm(fed: Array, held: Array, h: Array, c: Array) -> Step:
    held += fed
    i, f, g, o = held
    _squash(held[:2])
    np.tanh(g, g)
    _squash(o)
    shown = np.tanh(new := f * c + i * g)
    return [o * shown, new], [i, f, g, o, c, shown]


def _lstm_slopes(*kept: Array) -> Slopes:
    _, i, f, g, o, c, shown = kept
    slopes = np.stack([(1 - i) * i * g, (1 - f) * f * c, (1 - g * g) * i, (1 - o) * o * shown])
    through = o * (1 - shown * shown)

    def pullback(time: int, for_h: Array, for_c: Array) -> list[Any]:
        for_c = for_c + for_h * through[time]
        slopes[:3, time] *= for_c
        slopes[3, time] *= for_h
        return [0, for_c * f[time]]

    return pullback, slopes, slopes


def _gru(fed: Array, held: Array, h: Array) -> Step:
    held[:2] += fed[:2]
    _squash(held[:2])
    r, z, share = held
    new = np.tanh(fed[2] + r * share)
    return [(h - new) * z + new], [r, z, new, share]


def _gru_slopes(h: Array, r: Array, z: Array, new: Array, share: Array) -> Slopes:
    slope = (1 - z) * (1 - new * new)
    gates = slope * r * share * (1 - r), (h - new) * z * (1 - z)
    for_fed, for_held = np.stack([*gates, slope]), np.stack([*gates, slope * r])

    def pullback(time: int, for_h: Array) -> list[Any]:
        for_fed[:, time] *= for_h
        for_held[:, time] *= for_h
        return [for_h * z[time]]

    return pullback, for_fed, for_held


def _simple(function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Cell:
    def step(fed: Array, held: Array, h: Array) -> Step:
        new = [function(fed[0] + held[0])]
        return new, new

    def slopes(h: Array, new: Array) -> Slopes:
        for_fed = slope(new)[None].astype(new.dtype, "C")

        def pullback(time: int, for_h: Array) -> list[Any]:
            for_fed[0, time] *= for_h
            return [0]

        return pullback, for_fed, for_fed

    return Cell(step, slopes, 2)


CELLS = {
    "lstm": Cell(_lstm, _lstm_slopes, 7),
    "gru": Cell(_gru, _gru_slopes, 5),
    "tanh": _simple(np.tanh, lambda y: 1 - y * y),
    "relu": _simple(lambda x: np.maximum(x, 0), lambda y: y > 0),
}
