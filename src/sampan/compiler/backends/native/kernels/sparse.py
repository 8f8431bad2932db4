"""Two stages ahead of a contraction, which compute its sums without the zeros of x.

After a ReLU half of x is zero, or more. `nonzeros` cuts each row of a tile into pieces, and notes
in a word of bits which elements of a piece count. `sparse_products` then takes one row at a time
through several panels, whose part for that piece stays in the first-level cache.

Where x turns out too dense, both step aside. The terms are added in the contraction's own order, so
a result does not show which way a tile went. The weights must be finite.

All three keep these in scratch memory, at the offsets that the arguments of these names give:

    sparse    whether the tile goes this way
    masks     [piece, row]
    values    [piece, row, span]
    sums      [group of panels, row, panel, width]
"""

import contextlib
from collections.abc import Iterator

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F32, I64, Expr, Kernel, Type
from sampan.compiler.backends.native.kernels.operands import Access, Operand, segments
from sampan.compiler.backends.native.kernels.tiles import HANDED_ON, PRIVATE, Tile, parts_of, tile

# The elements that give one byte of a mask, and the most of a piece.
OCTET, MAX_SPAN = F32.times(8), 64
# A product takes longer here than in the contraction, so at most this percentage may be left.
_DENSEST = 68


def is_sparse(k: Kernel) -> Expr:
    """Whether the current tile goes this way."""
    return k.load(I64, k.scratch + k["sparse"]).differs(0)


def sums_of(k: Kernel, bounds: Tile, panel: Expr, panels: int, line: int) -> Expr:
    """Return where the tile's first row has a panel's sums. A row takes `panels * line` bytes."""
    number, rows = panel - bounds.first_column, bounds.end_row - bounds.first_row
    lines = number // panels * panels * rows + number % panels
    return k.scratch + k["sums"] + lines * line  # type: ignore[no-any-return]


@contextlib.contextmanager
def _each_row(k: Kernel, bounds: Tile, rank: int, table_rows: int) -> Iterator[tuple[Expr, Expr]]:
    """Loop over the rows and their taps. It gives a row's number in the tile, and the address."""
    if table_rows:
        with k.loop(0, bounds.end_row - bounds.first_row) as row, k.loop(0, k["taps"]) as tap:
            yield row, k.load(I64, k.scratch + HANDED_ON + (tap * table_rows + row) * 8)
        return
    x, count = Operand(k, "x", Access(F32), bounds), k.variable(0)
    with segments(k, bounds, rank) as (index, first, end), k.loop(first, end) as last:
        yield count.value, x.moved(x.base, [*index, last])
        count.value += 1


@generator
def nonzeros(k: Kernel, rank: int, table_rows: int, block_rows: int) -> None:
    """Read x through a table of so many rows, or if that is 0 as rows along `rank` axes."""
    bounds, span, depth = tile(k), k["span"], k["depth"]
    rows, flag = bounds.end_row - bounds.first_row, k.scratch + k["sparse"]
    pieces, piece = parts_of(depth, span) * k["taps"], k.variable(0)
    # The contraction takes as long over a few rows as over a block of them.
    allowed = depth * k["taps"] * _DENSEST // 100
    spare = k.variable(allowed * block_rows)
    k.store(k.literal(0), flag)
    with _each_row(k, bounds, rank, table_rows) as (row, source):
        with k.loop(0, depth, span) as start:
            place, mask = piece.value * rows + row, k.variable(0)
            values = k.scratch + k["values"] + place * span * F32.size
            with k.loop(0, (depth - start).at_most(span), OCTET.lanes, tight=True) as n:
                octet = k.load(OCTET, source + (start + n) * F32.size)
                k.store(octet, values + n * F32.size)
                mask.value |= octet.differs(0).bits_as(Type("u", 8)).to(I64) << n
            k.store(mask.value, k.scratch + k["masks"] + place * 8)
            spare.value -= k.function("ones", mask.value)
            piece.value += 1
        with k.when(spare.value < 0):
            k.finish(0)
        with k.when(piece.value.equals(pieces)):
            piece.value = 0
            spare.value += (row >= block_rows // 2).where(allowed, 0)
    k.store(k.literal(1), flag)


@generator
def sparse_products(k: Kernel, type: Type, vectors: int, panels: int) -> None:
    """Go through `panels` at once, each of `vectors`. The arguments are the contraction's."""
    with k.when(~is_sparse(k)):
        k.finish(0)
    bounds, span, depth, taps = tile(k), k["span"], k["depth"], k["taps"]
    rows, size = bounds.end_row - bounds.first_row, type.lanes * type.size
    line, partial = vectors * size, k.scratch + PRIVATE

    def add_piece(weights: list[Expr], piece: Expr, target: Expr, is_first: Expr) -> None:
        masks = k.scratch + k["masks"] + piece * rows * 8
        with k.loop(0, rows) as row:
            values = k.scratch + k["values"] + (piece * rows + row) * span * F32.size
            here = target + row * (panels * line)
            sums = [k.variable(0, type) for _ in range(panels * vectors)]
            with k.when(~is_first):
                for n, total in enumerate(sums):
                    total.value = k.load(type, here + n * size)
            # Each row asks for its part of the next piece's weights.
            for panel in weights:
                for place in range(0, line, 64):
                    k.prefetch(panel + (span + row.at_most(span)) * line + place)
            left = k.variable(k.load(I64, masks + row * 8))
            with k.when(left.value.differs(0)), k.forever():
                element = k.function("lowest_one", left.value)
                x = k.load(F32, values + element * F32.size).spread(type.lanes)
                offset = k.pinned(element * line)
                for position, total in enumerate(sums):
                    address = weights[position // vectors] + offset + position % vectors * size
                    total.value = k.fma(x, k.load(type, address), total.value)
                left.value &= left.value - 1
                with k.when(left.value.equals(0)):
                    k.leave()
            for n, total in enumerate(sums):
                k.store(total.value, here + n * size)

    with (
        k.loop(bounds.first_column, bounds.end_column, panels) as first,
        k.loop(0, taps, k["tap block"]) as first_tap,
        k.loop(0, depth, k["depth block"]) as begin,
    ):
        totals, adds = sums_of(k, bounds, first, panels, line), (first_tap | begin).differs(0)
        starts = [(first + n).at_most(k["columns"] - 1) * k["w.panel"] for n in range(panels)]
        with (
            k.loop(first_tap, (first_tap + k["tap block"]).at_most(taps)) as tap,
            k.loop(begin, (begin + k["depth block"]).at_most(depth), span) as start,
        ):
            weights = [k.pinned(k["w"] + n + (tap * depth + start) * line) for n in starts]
            piece = tap * parts_of(depth, span) + start // span
            is_first = tap.equals(first_tap) & start.equals(begin)
            add_piece(weights, piece, adds.where(partial, totals), is_first)
        with k.when(adds), k.loop(0, rows * (panels * line), size, tight=True) as place:
            k.store(k.load(type, partial + place) + k.load(type, totals + place), totals + place)
