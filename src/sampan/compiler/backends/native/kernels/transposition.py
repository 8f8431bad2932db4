"""Copies a matrix whose rows are adjacent to one whose columns are."""

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F32, Expr, Kernel
from sampan.compiler.backends.native.kernels.operands import (
    Access,
    Lanes,
    Operand,
    each_vector,
    segments,
)
from sampan.compiler.backends.native.kernels.tiles import tile

SIDE = 8
# Each round takes pairs of vectors at a distance, and makes these two of them. Only the last moves
# anything between the halves of a vector, which is slower.
_ROUNDS = (
    (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
    (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
    (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
)
# Where each row is after the rounds.
_ORDER = (0, 2, 1, 3, 4, 6, 5, 7)


def _transposed(vectors: list[Expr]) -> list[Expr]:
    for distance, low, high in _ROUNDS:
        for first in (n for n in range(SIDE) if not n & distance):
            a, b = vectors[first], vectors[first + distance]
            vectors[first], vectors[first + distance] = a.shuffle(low, b), a.shuffle(high, b)
    return [vectors[place] for place in _ORDER]


@generator
def transposing(k: Kernel, rank: int) -> None:
    """Copy elements of four bytes from "x0" to "out". The squares step back at an edge."""
    bounds, type = tile(k), F32.times(SIDE)
    x, out = (Operand(k, name, Access(F32), bounds) for name in ("x0", "out"))
    across, down, columns = k["x0.column"], k[f"out.{rank - 1}"], bounds[2:]
    with segments(k, bounds, rank) as (index, first, end):
        source, target = x.moved(x.base, index), out.moved(out.base, index)
        fits = (end - first >= SIDE) & (k["columns"] >= SIDE)
        with k.when(fits), k.loop(first, end, SIDE) as top, k.loop(*columns, SIDE) as left:
            row, column = top.at_most(end - SIDE), left.at_most(k["columns"] - SIDE)
            address, vectors = source + row * F32.size + column * across, []
            for _ in range(SIDE):
                vectors.append(k.load(type, address))
                address = k.pinned(address + across)
            address = target + row * down + column * F32.size
            for vector in _transposed(vectors):
                k.store(vector, address)
                address = k.pinned(address + down)
        with k.otherwise(), k.loop(first, end) as row, k.loop(*columns) as column:
            element = k.load(F32, source + row * F32.size + column * across)
            k.store(element, target + row * down + column * F32.size)


@generator
def interleaving(k: Kernel, rank: int, count: int) -> None:
    """Copy two or three planes, such as an image's colours, whose elements alternate in "out".

    The planes are the last of the outer axes, and no part of the launch's rows.
    """
    bounds = tile(k)
    x, out = (Operand(k, name, Access(F32), bounds) for name in ("x0", "out"))

    def copy(lanes: Lanes) -> None:
        planes = [x.load(x.moved(source, [n], rank), lanes) for n in range(count)]
        first, second = (
            planes[n].shuffle(range(2 * SIDE), planes[min(n + 1, count - 1)])
            for n in (0, count - 1)
        )
        places = [plane * SIDE + lane for lane in range(SIDE) for plane in range(count)]
        mask = None if lanes.mask is None else lanes.mask.shuffle([n % SIDE for n in places])
        k.store(first.shuffle(places, second), target + lanes.first * (count * F32.size), mask)

    with segments(k, bounds, rank) as (index, start, end), k.loop(start, end) as row:
        source, target = (operand.moved(operand.base, [*index, row]) for operand in (x, out))
        each_vector(k, bounds.first_column, bounds.end_column, SIDE, True, copy)
