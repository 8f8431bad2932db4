"""Copies a matrix whose rows are adjacent to one whose columns are, a square at a time."""

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F32, Expr, Kernel
from sampan.compiler.backends.native.kernels.operands import Access, Operand, segments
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
    """Copy elements of four bytes from "x0" to "out". A square at an edge steps back."""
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
