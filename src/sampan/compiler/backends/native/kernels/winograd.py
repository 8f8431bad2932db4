"""Winograd's transforms for 3x3 convolutions (Lavin and Gray, 2015), around a grouped contraction.

A square of 4x4 results takes 36 products for each pair of channels where the direct way takes 144,
one of 3x3 takes 25 for 81, and one of 2x2 takes 16 for 36. The rows of a launch are the squares of
[image, y, x]. Between the stages each has a [position, channel].
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.arithmetic import is_finite
from sampan.compiler.backends.native.kernels.formulas import Evaluator, Formula
from sampan.compiler.backends.native.kernels.operands import Access, Lanes, Operand, segments
from sampan.compiler.backends.native.kernels.tiles import PRIVATE, tile
from sampan.compiler.backends.native.kernels.windows import channel_vectors
from sampan.runtime.op import Array

# The polynomials are evaluated at 0, at plus and minus each of these, and at infinity. With 1 and 2
# the larger square would lose several times as many digits.
_NEAR, _FAR = 0.625, 1.5
_POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 0.5), 4: (0, _NEAR, -_NEAR, _FAR, -_FAR)}


def filter_matrix(side: int) -> Array:
    """Return the matrix from a filter's three taps along an axis to its positions."""
    points = _POINTS[side]
    rows = [np.power(p, [0, 1, 2]) / np.prod([p - q for q in points if q != p]) for p in points]
    return np.array([*rows, [0, 0, 1]])


def result_matrix(side: int) -> Array:
    """Return the matrix from the positions along an axis to the results."""
    return np.column_stack([np.vander(_POINTS[side], side, True).T, np.eye(side)[-1]])


def _forward(k: Kernel, d: Sequence[Expr]) -> list[Expr]:
    """Each result has the coefficients of the product of `x - point` over the other points."""
    if len(d) == 4:
        return [d[2] - d[0], d[1] + d[2], d[2] - d[1], d[3] - d[1]]
    if len(d) == 5:
        ends = [k.fma(d[i] - d[i + 2], 0.5, d[i + 3] - d[i + 1]) for i in (0, 1)]
        low, high = k.fma(d[1], -0.5, d[2]), k.fma(d[2], -0.5, d[3])
        return [ends[0], high + low, high - low, d[3] - d[1], ends[1]]
    near, far = _NEAR**2, _FAR**2
    ends = [k.fma(d[i], near * far, k.fma(d[i + 2], -near - far, d[i + 4])) for i in (0, 1)]
    middle = []
    for point, other in ((_NEAR, far), (_FAR, near)):
        even, odd = k.fma(d[2], -other, d[4]), k.fma(d[1], -other, d[3])
        middle += [k.fma(odd, point, even), k.fma(-odd, point, even)]
    return [ends[0], *middle, ends[1]]


def _backward(k: Kernel, m: Sequence[Expr]) -> list[Expr]:
    """Result n weighs each position by its point to the power n."""
    if len(m) == 4:
        return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]
    if len(m) == 5:
        both = m[1] + m[2]
        return [m[0] + both + m[3], k.fma(m[3], 0.5, m[1] - m[2]), k.fma(m[3], 0.25, both + m[4])]
    sums, differences = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    return [
        m[0] + sums[0] + sums[1],
        k.fma(differences[0], _NEAR, differences[1] * _FAR),
        k.fma(sums[0], _NEAR**2, sums[1] * _FAR**2),
        k.fma(differences[0], _NEAR**3, k.fma(differences[1], _FAR**3, m[5])),
    ]


def _stepped(start: Expr, step: Any, count: int) -> list[Expr]:
    addresses = [start]
    while len(addresses) < count:
        addresses.append(addresses[-1] + step)
    return addresses


@generator
def winograd_input(k: Kernel, side: int, type: Type) -> None:
    """Transform the pixels around each square. "position" has the bytes between two positions."""
    bounds, reach, vector = tile(k), side + 2, type.lanes * type.size
    out = Operand(k, "out", Access(type), bounds)
    half, table = k.scratch + PRIVATE, k.scratch + PRIVATE + reach * reach * vector
    with segments(k, bounds, 3) as ((image, down), first, end), k.loop(first, end) as across:
        square = out.moved(out.base, [image, down, across])
        with k.loop(0, reach) as row:
            y = down * side + row - k["before.1"]
            line = k["x"] + image * k["x.0"] + y * k["x.1"]
            length, left = (
                y.within(k["length.1"]).where(k["length.2"], 0),
                across * side - k["before.2"],
            )
            for column, place in enumerate(_stepped(line + left * k["x.2"], k["x.2"], reach)):
                address = (left + column).within(length).where(place, k["padding"])
                k.store(address, table + (row * reach + column) * 8)
        with channel_vectors(k, bounds, type.lanes) as lanes:
            channel = lanes.first * type.size
            with k.loop(0, reach) as row:
                places = _stepped(table + row * (reach * 8), 8, reach)
                pixels = [k.load(type, k.load(I64, place) + channel) for place in places]
                for column, value in enumerate(_forward(k, pixels)):
                    k.store(value, half + row * vector + column * reach * vector)
            with k.loop(0, reach) as column:
                places = _stepped(half + column * (reach * vector), vector, reach)
                values = _forward(k, [k.load(type, place) for place in places])
                start = square + channel + column * k["position"]
                for value, place in zip(values, _stepped(start, k["position"] * reach, reach)):
                    k.store(value, place)


def _directly(k: Kernel, type: Type, image: Expr, y: Expr, x: Expr, lanes: Lanes) -> Expr:
    """Return one pixel's sums over the weights "w", which are [y, x, depth, column]."""
    total = k.variable(0, type)
    with k.loop(0, k["taps.1"] * k["taps.2"]) as tap:
        line, place = y + tap // k["taps.2"] - k["before.1"], x + tap % k["taps.2"] - k["before.2"]
        with k.when(line.within(k["length.1"]) & place.within(k["length.2"])):
            pixel = k["image"] + image * k["image.0"] + line * k["image.1"] + place * k["image.2"]
            with k.loop(0, k["depth"]) as depth:
                weights = (
                    k["w"] + ((tap * k["depth"] + depth) * k["columns"] + lanes.first) * type.size
                )
                value = k.load(type.times(1), pixel + depth * type.size)
                total.value = k.fma(value, k.load(type, weights), total.value)
    return total.value


@generator
def winograd_output(k: Kernel, side: int, type: Type, tail: Formula) -> None:
    """Transform each square's products back, and finish those within "height" and "width".

    The transforms spread an infinity or a NaN over the square, so such a square is done directly,
    unless the argument "w" is 0.
    """
    bounds, reach, vector = tile(k), side + 2, type.lanes * type.size
    evaluator, products = Evaluator(k, tail, bounds), Operand(k, "x", Access(type), bounds)
    half, results = k.scratch + PRIVATE, k.scratch + PRIVATE + reach * side * vector
    with (
        segments(k, bounds, 3) as ((image, down), first, end),
        k.loop(first, end) as across,
        channel_vectors(k, bounds, type.lanes) as lanes,
    ):
        square = products.moved(products.base, [image, down, across]) + lanes.first * type.size
        with k.loop(0, reach) as row:
            places = _stepped(square + row * reach * k["position"], k["position"], reach)
            for column, value in enumerate(_backward(k, [k.load(type, at) for at in places])):
                k.store(value, half + row * vector + column * reach * vector)
        witness = k.variable(0, type)
        with k.loop(0, side) as column:
            places = _stepped(half + column * (reach * vector), vector, reach)
            values = _backward(k, [k.load(type, place) for place in places])
            witness.value += sum(values[1:], values[0])
            for row, value in enumerate(values):
                k.store(value, results + column * vector + row * side * vector)
        top, left = down * side, across * side
        lines, pixels = (k["height"] - top).at_most(side), (k["width"] - left).at_most(side)
        # Each channel decides for itself, since two tiles may both compute those of a last vector.
        spoilt = ~is_finite(witness.value)
        redoes = k.any(spoilt) & k["w"].differs(0)
        with k.when(redoes), k.loop(0, lines) as y, k.loop(0, pixels) as x:
            place = results + (y * side + x) * vector
            value = _directly(k, type, image, top + y, left + x, lanes)
            k.store(spoilt.where(value, k.load(type, place)), place)
        with k.loop(0, lines) as y:
            rows = evaluator.rows([image, top + y, left])
            with k.loop(0, pixels) as x:
                value = k.load(type, results + (y * side + x) * vector)
                evaluator.finish(value, evaluator.rows([x], rows, 2), lanes)
