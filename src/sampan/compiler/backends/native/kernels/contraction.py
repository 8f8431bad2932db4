"""The contraction: a tile of sums in registers, over weights that are packed in panels.

    out[row, column] = tail(sum over tap and depth of x[row, tap][depth] * w[tap, depth, column])

With one tap it is a matrix product. With a table of addresses, which has one for each row and tap,
it is a convolution of any rank, stride, dilation and padding. Columns come in groups, each of which
reads a part of x of its own. The launch's columns are the panels, [panel, tap, depth, width].
"""

import contextlib
from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel, Type, Variable
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.formulas import Evaluator, Formula
from sampan.compiler.backends.native.kernels.operands import Access, Lanes, Operand, segments
from sampan.compiler.backends.native.kernels.tiles import HANDED_ON, PRIVATE, tile

# The most rows of a launch's tile, whose sums wait in private memory between blocks of the depth.
MAX_ROWS = 240
# A table has so many addresses for each tap: those of a tile's rows, and some that overshoot.
TABLE_ROWS = MAX_ROWS + 24


class Block(NamedTuple):
    """The sums that are in registers at once."""

    type: Type
    rows: int
    vectors: int

    @property
    def width(self) -> int:
        """The columns of a panel."""
        return self.vectors * self.type.lanes


class Form(NamedTuple):
    """What a contraction's loops depend on, beside its tail."""

    block: Block
    # The outer axes of the rows. The weights may differ along all but the last.
    rank: int
    # Where x is: "adjacent" along the depth, "strided" along it, or in a "table".
    source: str
    # It divides the depth.
    unrolled: int
    # Whether a group's columns may end inside a panel.
    ragged: bool
    # Whether the depth and the taps may take more than one block.
    blocked: bool


def block_for(element: Type, rows: int | None, columns: int | None) -> Block:
    """Choose the tile for a product whose sizes are those given, or else large."""
    processor = target()
    lanes = max(processor.lanes * 32 // element.bits, 1)
    while columns is not None and lanes > 1 and lanes // 2 >= columns:
        lanes //= 2
    # A row of weights and an element of x need registers too, and so does an unfused product.
    free = processor.registers - (1 if processor.fuses else 2)

    def candidate(vectors: int) -> Block:
        most = min(free // vectors - 1, 8)
        parts = -(-rows // most) if rows else 1
        return Block(element.times(lanes), -(-rows // parts) if rows else most, vectors)

    def time(block: Block) -> float:
        # In half cycles: two products or two loads a cycle, and a sum is ready after four.
        turn: float = max(block.rows * block.vectors, block.rows + block.vectors, 8)
        turn += 0.1 * (block.rows + 2 * block.vectors)
        panels = -(-columns // block.width) if columns else 1 / block.width
        return turn * panels * (-(-rows // block.rows) if rows else 1 / block.rows)

    widest = 8 if rows == 1 else 3 if processor.registers < 32 else 4
    return min(map(candidate, range(1, min(widest, free // 2) + 1)), key=time)


def _accumulate(
    k: Kernel, form: Form, sums: list[list[Variable]], starts: list[Expr], weights: Expr, depth: Any
) -> None:
    """Add the products for a range of the depth. `weights` is the address for its depth 0."""
    type, width = form.block.type, form.block.width
    step = k["x.column"] if form.source == "strided" else type.size
    with k.loop(depth[0], depth[1], form.unrolled, tight=True) as first:
        panel, offset = weights + first * (width * type.size), first * step
        for ahead in range(form.unrolled):
            columns = range(ahead * width, (ahead + 1) * width, type.lanes)
            row_of_weights = [k.load(type, panel + column * type.size) for column in columns]
            for start, row in zip(starts, sums):
                x = k.load(type.times(1), start + offset + ahead * step).spread(type.lanes)
                for total, weight in zip(row, row_of_weights):
                    if type.kind == "f":
                        total.value = k.fma(x, weight, total.value)
                    else:
                        total.value += x * weight


@generator
def contraction(k: Kernel, form: Form, tail: Formula) -> None:
    """See the module's description."""
    block, bounds, last_axis = form.block, tile(k), form.rank - 1
    type, line = block.type, block.width * block.type.size
    evaluator, tabled = Evaluator(k, tail, bounds), form.source == "table"
    x = None if tabled else Operand(k, "x", Access(type), bounds)
    depth, taps = k["depth"], k["taps"] if tabled else k.literal(1)
    table = k.variable(k.scratch + HANDED_ON)

    def finish(rows: list[Expr], row: Expr, count: Expr, waiting: Expr, columns: Any) -> None:
        first, valid = columns

        def each_row() -> Any:
            with k.loop(0, count) as number:
                yield evaluator.rows([row + number], rows, last_axis), waiting + number * line

        with k.when(valid >= block.width) if form.ragged else contextlib.nullcontext():
            for here, sums in each_row():
                for column in range(0, block.width, type.lanes):
                    total = k.load(type, sums + column * type.size)
                    evaluator.finish(total, here, Lanes(first + column, type.lanes))
        if form.ragged:
            with k.otherwise():
                for here, sums in each_row():
                    with k.loop(0, valid, type.lanes) as column:
                        mask = k.first_lanes(valid - column, type.lanes)
                        total = k.load(type, sums + column * type.size)
                        evaluator.finish(total, here, Lanes(first + column, type.lanes, mask))

    with segments(k, bounds, form.rank) as (index, first, end), contextlib.ExitStack() as loops:
        rows, addresses = evaluator.rows(index), table.value
        table.value = addresses + (end - first) * 8
        packed = sum((i * k[f"w.{axis}"] for axis, i in enumerate(index)), k["w"])
        panel = loops.enter_context(k.loop(bounds.first_column, bounds.end_column))
        group, within = panel // k["group panels"], panel % k["group panels"] * block.width
        columns = group * k["group columns"] + within, k["group columns"] - within
        weights, shift = packed + panel * k["w.panel"], group * k["x.group"]
        source = shift if x is None else x.moved(x.base, index) + shift
        some_taps, some_depth = (k.literal(0), taps), (k.literal(0), depth)
        if form.blocked:
            if tabled:
                tap = loops.enter_context(k.loop(0, taps, k["tap block"]))
                some_taps = tap, (tap + k["tap block"]).at_most(taps)
            start = loops.enter_context(k.loop(0, depth.at_least(1), k["depth block"]))
            some_depth = start, (start + k["depth block"]).at_most(depth)
        row = loops.enter_context(k.loop(first, end, block.rows))
        sums = [[k.variable(0, type) for _ in range(block.vectors)] for _ in range(block.rows)]
        if x is None:
            with k.loop(*some_taps) as tap:
                entry = addresses + (tap * TABLE_ROWS + row - first) * 8
                starts = [k.load(I64, entry + n * 8) + shift for n in range(block.rows)]
                _accumulate(k, form, sums, starts, weights + tap * depth * line, some_depth)
        else:
            # A short last tile repeats a row.
            numbers = [(row + n).at_most(end - 1) if n else row for n in range(block.rows)]
            starts = [x.moved(source, [number], last_axis) for number in numbers]
            _accumulate(k, form, sums, starts, weights, some_depth)
        waiting = k.scratch + PRIVATE + ((row - first) * line if form.blocked else 0)
        totals = [total for some in sums for total in some]
        places = [waiting + n * type.lanes * type.size for n in range(len(totals))]
        if form.blocked:
            with k.when((some_taps[0] | some_depth[0]).differs(0)):
                for total, place in zip(totals, places):
                    total.value += k.load(type, place)
        for total, place in zip(totals, places):
            k.store(total.value, place)
        if form.blocked:
            loops.enter_context(k.when(some_taps[1].equals(taps) & some_depth[1].equals(depth)))
        finish(rows, row, (end - row).at_most(block.rows), waiting, columns)


@generator
def addresses(k: Kernel, rank: int) -> None:
    """Fill the table for a convolution over `rank` axes, with the address "zeros" for the padding.

    Each axis N has the arguments "length.N", "taps.N", "stride.N", "dilation.N" and "before.N".
    """
    bounds, lanes = tile(k), 4
    table = k.variable(k.scratch + HANDED_ON)
    with segments(k, bounds, rank + 1) as ((image, *index), first, end):
        entry = k.variable(table.value)
        table.value += (end - first) * 8
        with contextlib.ExitStack() as loops:
            address, inside = k["x"] + image * k["x.0"], None
            for axis in range(1, rank + 1):
                tap = loops.enter_context(k.loop(0, k[f"taps.{axis}"]))
                offset = tap * k[f"dilation.{axis}"] - k[f"before.{axis}"]
                if axis < rank:
                    position = index[axis - 1] * k[f"stride.{axis}"] + offset
                    address = address + position * k[f"x.{axis}"]
                    fits = position.within(k[f"length.{axis}"])
                    inside = fits if inside is None else inside & fits
            stride, step = k[f"stride.{rank}"], k[f"x.{rank}"]
            length = k[f"length.{rank}"] if inside is None else inside.where(k[f"length.{rank}"], 0)
            start = first * stride + offset
            positions = k.variable(start + k.lane_numbers(lanes, I64) * stride)
            places = k.variable(
                address + start * step + k.lane_numbers(lanes, I64) * (stride * step)
            )
            # The last tile of sums reads past the last row, so more are filled.
            with k.loop(0, end - first + 8, lanes) as row:
                fits = (positions.value >= 0) & (positions.value < length)
                k.store(fits.where(places.value, k["zeros"]), entry.value + row * 8)
                positions.value += stride * lanes
                places.value += stride * step * lanes
            entry.value += TABLE_ROWS * 8
