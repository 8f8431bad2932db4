"""Recurrent layers. A thread takes its own sequences of the batch through all the steps.

The rows of a launch are the sequences. A tensor NAME over time has the strides "NAME.0" and
"NAME.1", and one without time "NAME.0"; each row holds parts of "hidden" adjacent elements. The
states "h" and "c", or their gradients, are changed in place. A step's product with the weights "w"
goes to "held", whose rows are whole panels.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.arithmetic import ROWS
from sampan.compiler.backends.native.kernels.contraction import Block
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector
from sampan.compiler.backends.native.kernels.tiles import Tile, tile

Vectors = Sequence[Expr]


class Cell(NamedTuple):
    """The arithmetic of one step."""

    # From the input's and the state's shares of the gates, and the states: the new states, and
    # what the gradient needs beside the old h, in the order of the NumPy kernel.
    step: Callable[..., tuple[Vectors, Vectors]]
    # From the old h with what was kept, and the new states' gradients: those of the two shares,
    # and those of the old states apart from what goes through the product.
    pullback: Callable[..., tuple[Vectors, Vectors, Sequence[Any]]]
    gates: int
    kept: int
    states: tuple[str, ...] = ("h",)
    # Whether the two shares have different gradients.
    is_split: bool = False


def _applying(name: str) -> Callable[[Expr], Expr]:
    return lambda x: ROWS[name].compute(x.kernel, x)


_sigmoid, _tanh, _relu = map(_applying, ("sigmoid", "tanh", "relu"))


def _lstm(fed: Vectors, held: Vectors, h: Expr, c: Expr) -> tuple[Vectors, Vectors]:
    functions = _sigmoid, _sigmoid, _tanh, _sigmoid
    i, f, g, o = (function(a + b) for function, a, b in zip(functions, fed, held))
    shown = _tanh(new := f * c + i * g)
    return [o * shown, new], [i, f, g, o, c, shown]


def _lstm_pullback(kept: Vectors, for_h: Expr, for_c: Expr) -> Any:
    _, i, f, g, o, c, shown = kept
    for_c += for_h * (o * (1 - shown * shown))
    slopes = (1 - i) * i * g, (1 - f) * f * c, (1 - g * g) * i
    gates = [*(slope * for_c for slope in slopes), (1 - o) * o * shown * for_h]
    return gates, gates, [0, for_c * f]


def _gru(fed: Vectors, held: Vectors, h: Expr) -> tuple[Vectors, Vectors]:
    r, z = (_sigmoid(a + b) for a, b in zip(fed[:2], held))
    new = _tanh(fed[2] + r * held[2])
    return [(h - new) * z + new], [r, z, new, held[2]]


def _gru_pullback(kept: Vectors, for_h: Expr) -> Any:
    h, r, z, new, held = kept
    slope = (1 - z) * (1 - new * new)
    shared = slope * r * held * (1 - r) * for_h, (h - new) * z * (1 - z) * for_h
    return [*shared, slope * for_h], [*shared, slope * r * for_h], [for_h * z]


def _simple(function: Callable[[Expr], Expr], slope: Callable[[Expr], Expr]) -> Cell:
    def step(fed: Vectors, held: Vectors, h: Expr) -> tuple[Vectors, Vectors]:
        new = [function(fed[0] + held[0])]
        return new, new

    def pullback(kept: Vectors, for_h: Expr) -> Any:
        gates = [slope(kept[1]) * for_h]
        return gates, gates, [0]

    return Cell(step, pullback, 1, 2)


CELLS = {
    "lstm": Cell(_lstm, _lstm_pullback, 4, 7, ("h", "c")),
    "gru": Cell(_gru, _gru_pullback, 3, 5, is_split=True),
    "tanh": _simple(_tanh, lambda y: 1 - y * y),
    "relu": _simple(_relu, lambda y: (y > 0).to(y.type)),
}


class Layer(NamedTuple):
    """What the loops depend on."""

    cell: str
    block: Block
    # The vectors of the cell's arithmetic, and whether a part may end inside one.
    type: Type
    ragged: bool
    has_lengths: bool


class _Place:
    """Some lanes of one sequence at one time."""

    def __init__(self, k: Kernel, layer: Layer, time: Expr, row: Expr, lanes: Lanes) -> None:
        self._k, self._layer, self._time, self._row, self._lanes = k, layer, time, row, lanes

    def _addresses(self, name: str, count: int) -> list[Expr]:
        k, size = self._k, self._layer.type.size
        index = [self._row] if name in ("h", "c", "held", "bias") else [self._time, self._row]
        start = sum((i * k[f"{name}.{axis}"] for axis, i in enumerate(index)), k[name])
        return [start + (self._lanes.first + k["hidden"] * part) * size for part in range(count)]

    def load(self, name: str, count: int = 1) -> list[Expr]:
        type, mask = self._layer.type, self._lanes.mask
        return [self._k.load(type, address, mask) for address in self._addresses(name, count)]

    def store(self, name: str, parts: Vectors) -> None:
        for part, address in zip(parts, self._addresses(name, len(parts))):
            self._k.store(part, address, self._lanes.mask)

    def if_live(self, then: Any, otherwise: Any) -> Expr:
        """Choose by whether the sequence takes this step."""
        k, type = self._k, self._layer.type
        then, otherwise = k.lift(then, type), k.lift(otherwise, type)
        if not self._layer.has_lengths:
            return then  # type: ignore[no-any-return]
        length = k.load(I64, k["lengths"] + self._row * k["lengths.0"])
        return (self._time < length).where(then, otherwise)  # type: ignore[no-any-return]


def _each_place(
    k: Kernel, layer: Layer, bounds: Tile, time: Expr, body: Callable[[_Place], None]
) -> None:
    with k.loop(bounds.first_row, bounds.end_row) as row:
        each_vector(
            k,
            0,
            k["hidden"],
            layer.type.lanes,
            layer.ragged,
            lambda lanes: body(_Place(k, layer, time, row, lanes)),
        )


def _multiply(k: Kernel, block: Block, bounds: Tile, source: Expr, stride: Expr) -> None:
    """Write the product of the tile's rows at `source` with the weights to "held"."""
    type, line = block.type, block.width * block.type.size
    places = range(0, line, type.lanes * type.size)
    with (
        k.loop(0, k["panels"]) as panel,
        k.loop(bounds.first_row, bounds.end_row, block.rows) as row,
    ):
        weights = k["w"] + panel * k["depth"] * line
        for last in k.cases((bounds.end_row - row).at_most(block.rows) - 1, block.rows):
            sums = [[k.variable(0, type) for _ in places] for _ in range(last + 1)]
            starts = [source + (row + n) * stride for n in range(last + 1)]
            with k.loop(0, k["depth"], tight=True) as depth:
                factors = [k.load(type, weights + depth * line + place) for place in places]
                for start, totals in zip(starts, sums):
                    x = k.load(type.times(1), start + depth * type.size).spread(type.lanes)
                    for total, factor in zip(totals, factors):
                        total.value = k.fma(x, factor, total.value)
            for n, totals in enumerate(sums):
                target = k["held"] + (row + n) * k["held.0"] + panel * line
                for total, place in zip(totals, places):
                    k.store(total.value, target + place)


def _time(k: Kernel, turn: Expr) -> Expr:
    return k["descends"].equals(0).where(turn, k["steps"] - 1 - turn)


@generator
def steps_forward(k: Kernel, layer: Layer, keeps: bool) -> None:
    """Write the outputs "y" from the input's shares "fed", and if it `keeps` also "kept"."""
    bounds, cell = tile(k), CELLS[layer.cell]

    def advance(at: _Place) -> None:
        held = [a + b for a, b in zip(at.load("held", cell.gates), at.load("bias", cell.gates))]
        old = [at.load(name)[0] for name in cell.states]
        new, kept = cell.step(at.load("fed", cell.gates), held, *old)
        at.store("y", [at.if_live(new[0], 0)])
        for name, after, before in zip(cell.states, new, old):
            at.store(name, [at.if_live(after, before)])
        if keeps:
            at.store("kept", [old[0], *kept])

    with k.loop(0, k["steps"]) as turn:
        _multiply(k, layer.block, bounds, k["h"], k["h.0"])
        _each_place(k, layer, bounds, _time(k, turn), advance)


@generator
def steps_backward(k: Kernel, layer: Layer) -> None:
    """Write the gradients of the shares, "for fed" and "for held", from "kept" and "for y"."""
    bounds, cell = tile(k), CELLS[layer.cell]

    def retreat(at: _Place) -> None:
        later = [at.load(name)[0] for name in cell.states]
        arriving = [at.if_live(x, 0) for x in (later[0] + at.load("for y")[0], *later[1:])]
        for_fed, for_held, passed = cell.pullback(at.load("kept", cell.kept), *arriving)
        at.store("for held", for_held)
        if cell.is_split:
            at.store("for fed", for_fed)
        for name, new, old in zip(cell.states, passed, later):
            at.store(name, [at.if_live(new, old)])

    def add_product(at: _Place) -> None:
        (old,), (product,) = at.load("h"), at.load("held")
        at.store("h", [at.if_live(product + old, old)])

    with k.loop(0, k["steps"]) as turn:
        time = _time(k, turn)
        _each_place(k, layer, bounds, time, retreat)
        source = k["for held"] + time * k["for held.0"]
        _multiply(k, layer.block, bounds, source, k["for held.1"])
        _each_place(k, layer, bounds, time, add_product)
