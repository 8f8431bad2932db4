"""The contraction: a tile of sums in registers, over weights that are packed in panels.

    out[row, column] = tail(sum over tap and depth of x[row, tap][depth] * w[tap, depth, column])

With one tap it is a matrix product. With a table of addresses, which has one for each row and tap,
it is a convolution of any rank, stride, dilation and padding. Columns come in groups, each of which
reads a part of x of its own. The launch's columns are the panels, [panel, tap, depth, width].
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import I64, Expr, Kernel, Type, Variable
from sampan.compiler.backends.native.code.target import target
from sampan.compiler.backends.native.kernels.formulas import Evaluator, Formula
from sampan.compiler.backends.native.kernels.operands import Access, Lanes, Operand, segments
from sampan.compiler.backends.native.kernels.sparse import is_sparse, sums_of
from sampan.compiler.backends.native.kernels.tiles import HANDED_ON, PRIVATE, tile

# The most rows of a launch's tile, whose sums wait in private memory between blocks of the depth.
MAX_ROWS = 240
# A table has so many addresses for each tap: those of a tile's rows, and some that overshoot.
TABLE_ROWS = MAX_ROWS + 8

Range = tuple[Expr, Expr]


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
    # Where x is: "adjacent" along the depth, "strided" along it, in a "table", or in "lines". Those
    # are strided too, and are the taps: number n is n // "lines" steps of "x.plane" and the rest in
    # steps of "x.line" further on. The first outer axis then counts parts of "part" taps each.
    source: str
    # It divides the depth.
    unrolled: int
    # Whether a group's columns may end inside a panel.
    ragged: bool
    # Whether the depth and the taps may take more than one block.
    blocked: bool
    # Whether the weights come from afar, so that the next ones are best asked for early.
    prefetches: bool
    # Whether each element of x and of the weights is two bfloat16.
    pairs: bool = False
    # The columns of a ragged panel, if those are known.
    rest: int = 0
    # If the stages of `sparse` may have computed the sums, the panels that they take at once.
    sparse: int = 0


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


class _Contraction:
    """Writes the loops from the outermost in: segments of rows, panels, blocks of depth, tiles."""

    def __init__(self, k: Kernel, form: Form, tail: Formula) -> None:
        self.k, self.form, self.bounds = k, form, tile(k)
        self.type, self.line = form.block.type, form.block.width * form.block.type.size
        self.evaluator, self.last_axis = Evaluator(k, tail, self.bounds), form.rank - 1
        self.x = None if form.source == "table" else Operand(k, "x", Access(self.type), self.bounds)
        self.has_taps = form.source in ("table", "lines")
        # The tail is written out for each sum where that is little code.
        self.is_direct = not (form.blocked or form.ragged) and tail.is_cheap
        # A long tail takes two rows at once, so as to have about four vectors under way.
        is_narrow = form.block.width > 1 and form.block.vectors < 4
        self.in_pairs = is_narrow and tail.is_long and all(x.op != "offset" for x in tail.steps)
        done = k.variable(0)
        with segments(k, self.bounds, form.rank) as (index, self.first, self.end):
            # How many of the tile's rows come before this segment.
            self.before, done.value = done.value, done.value + self.end - self.first
            self.entries = k.scratch + HANDED_ON + self.before * 8
            self._segment(index)

    def _segment(self, index: list[Expr]) -> None:
        k, block, x = self.k, self.form.block, self.x
        self.rows = self.evaluator.rows(index)
        self.taps: Range = k.literal(0), k["taps"] if x is None else k.literal(1)
        if self.form.source == "lines":
            self.taps = index[0] * k["part"], ((index[0] + 1) * k["part"]).at_most(k["taps"])
        # The last tile steps back rather than past the end. With too few rows it repeats one.
        self.last_tile = (self.end - block.rows).at_least(self.first)
        self.numbers = [0, *((self.end - self.first - 1).at_most(n) for n in range(1, block.rows))]
        step = 8 if x is None else k[f"x.{self.last_axis}"]
        self.offsets = [0, *(number * step for number in self.numbers[1:])]
        packed = sum((i * k[f"w.{axis}"] for axis, i in enumerate(index)), k["w"])
        source = 0 if x is None else x.moved(x.base, index)
        with k.loop(self.bounds.first_column, self.bounds.end_column) as panel:
            group, within = panel // k["group panels"], panel % k["group panels"] * block.width
            self.column, self.valid = (
                group * k["group columns"] + within,
                k["group columns"] - within,
            )
            self.weights, self.source = packed + panel * k["w.panel"], source + group * k["x.group"]
            with contextlib.ExitStack() as loops:
                if self.form.sparse:
                    with k.when(is_sparse(k)):
                        self._finish_sparse(panel)
                    loops.enter_context(k.otherwise())
                taps, depth = self._blocks(loops)
                with k.loop(self.first, self.end, block.rows) as row:
                    self._tile(row, taps, depth)

    def _finish_sparse(self, panel: Expr) -> None:
        step = self.form.sparse * self.line
        sums = sums_of(self.k, self.bounds, panel, self.form.sparse, self.line)
        self._finish(self.first, self.end - self.first, sums + self.before * step, step)

    def _blocks(self, loops: contextlib.ExitStack) -> tuple[Range, Range]:
        k, depth = self.k, self.k["depth"]
        taps, some_depth = self.taps, (k.literal(0), depth)
        if self.form.blocked:
            if self.has_taps:
                end = self.taps[1].at_least(self.taps[0] + 1)
                tap = loops.enter_context(k.loop(self.taps[0], end, k["tap block"]))
                taps = tap, (tap + k["tap block"]).at_most(self.taps[1])
            start = loops.enter_context(k.loop(0, depth.at_least(1), k["depth block"]))
            some_depth = start, (start + k["depth block"]).at_most(depth)
        return taps, some_depth

    def _tile(self, nominal: Expr, taps: Range, depth: Range) -> None:
        k, block, line = self.k, self.form.block, self.line
        sums = [[k.variable(0, self.type) for _ in range(block.vectors)] for _ in range(block.rows)]
        row, span = nominal.at_most(self.last_tile), (depth[1] - depth[0]) * line
        # Each of the first four tiles asks for a quarter of the next block of weights.
        quarter = ((nominal - self.first) // block.rows).at_most(3) * (span >> 2)
        ahead = span * (taps[1] - taps[0]) + quarter + depth[0] * (line - line // 4)
        if self.x is None:
            with k.loop(*taps) as tap:
                entry = self.entries + (tap * TABLE_ROWS + row - self.first) * 8
                starts = [k.load(I64, entry + offset) + self.source for offset in self.offsets]
                self._accumulate(sums, starts, self.weights + tap * k["depth"] * line, depth, ahead)
        elif self.has_taps:
            first = self.x.moved(self.source, [row], self.last_axis)
            with k.loop(*taps) as tap:
                start = first + tap // k["lines"] * k["x.plane"] + tap % k["lines"] * k["x.line"]
                starts = [start + offset for offset in self.offsets]
                self._accumulate(sums, starts, self.weights + tap * k["depth"] * line, depth, ahead)
        else:
            start = self.x.moved(self.source, [row], self.last_axis)
            self._accumulate(sums, [start + n for n in self.offsets], self.weights, depth, ahead)
        if self.is_direct:
            for number, some in zip(self.numbers, sums):
                here = self.evaluator.rows([k.pinned(row + number)], self.rows, self.last_axis)
                for position, total in enumerate(some):
                    lanes = Lanes(self.column + position * self.type.lanes, self.type.lanes)
                    self.evaluator.finish(total.value, here, lanes)
            return
        waiting = k.scratch + PRIVATE + ((nominal - self.first) * line if self.form.blocked else 0)
        totals = [total for some in sums for total in some]
        places = [waiting + n * self.type.lanes * self.type.size for n in range(len(totals))]
        if self.form.blocked:
            with k.when(taps[0].differs(self.taps[0]) | depth[0].differs(0)):
                for total, place in zip(totals, places):
                    total.value += k.load(self.type, place)
        for total, place in zip(totals, places):
            k.store(total.value, place)
        is_last = taps[1].equals(self.taps[1]) & depth[1].equals(k["depth"])
        with k.when(is_last) if self.form.blocked else contextlib.nullcontext():
            self._finish(row, (self.end - row).at_most(block.rows), waiting, line)

    def _accumulate(
        self,
        sums: list[list[Variable]],
        starts: list[Expr],
        weights: Expr,
        depth: Range,
        ahead: Expr,
    ) -> None:
        """Add the products for a range of the depth. `weights` is the address for its depth 0."""
        k, type, form, line = self.k, self.type, self.form, self.line
        step, wanted = (
            k["x.column"] if form.source in ("strided", "lines") else type.size,
            weights + ahead,
        )
        with k.loop(depth[0], depth[1], form.unrolled, tight=True) as first:
            panel, offset = weights + first * line, first * step
            for place in range(0, line * form.unrolled // 4 if form.prefetches else 0, 64):
                k.prefetch(wanted + first * (line // 4) + place)
            for turn in range(form.unrolled):
                places = range(turn * line, (turn + 1) * line, type.lanes * type.size)
                row_of_weights = [k.load(type, panel + place) for place in places]
                for start, row in zip(starts, sums):
                    x = k.load(type.times(1), start + offset + turn * step).spread(type.lanes)
                    for total, weight in zip(row, row_of_weights):
                        total.value = self._add_product(total.value, x, weight)

    def _add_product(self, total: Expr, x: Expr, weight: Expr) -> Expr:
        if self.form.pairs:
            return self.k.dot(total, x, weight)
        return self.k.fma(x, weight, total) if self.type.kind == "f" else total + x * weight

    def _finish(self, row: Expr, count: Expr, waiting: Expr, step: int) -> None:
        """Apply the tail to some rows of sums that wait in memory, `step` bytes apart."""
        k, type, block = self.k, self.type, self.form.block

        def each_row(columns: Callable[[], Iterable[Lanes]]) -> None:
            with k.loop(0, count) as number:
                here = self.evaluator.rows([row + number], self.rows, self.last_axis)
                for lanes in columns():
                    place = waiting + number * step + lanes.first * type.size
                    total = k.load(type.times(lanes.width), place)
                    self.evaluator.finish(
                        total, here, lanes._replace(first=self.column + lanes.first)
                    )

        def valid_columns() -> Iterator[Lanes]:
            # A masked store takes some processors as long as twenty plain ones.
            if self.form.rest:
                yield Lanes(0, self.form.rest)
                return
            with k.loop(0, self.valid, type.lanes) as column:
                yield Lanes(column, type.lanes, k.first_lanes(self.valid - column, type.lanes))

        with k.when(self.valid >= block.width) if self.form.ragged else contextlib.nullcontext():
            if self.in_pairs:
                self._finish_in_pairs(row, count, waiting, step)
            else:
                each_row(lambda: [Lanes(0, block.width)])
        if self.form.ragged:
            with k.otherwise():
                each_row(valid_columns)

    def _finish_in_pairs(self, row: Expr, count: Expr, waiting: Expr, step: int) -> None:
        k, width = self.k, self.form.block.width
        with k.loop(0, count, 2) as first:
            numbers = first, (first + 1).at_most(count - 1)
            rows = [self.evaluator.rows([row + n], self.rows, self.last_axis) for n in numbers]
            totals = [k.load(self.type.times(width), waiting + n * step) for n in numbers]
            self.evaluator.finish_pair(totals, rows, Lanes(self.column, width))


@generator
def contraction(k: Kernel, form: Form, tail: Formula) -> None:
    """See the module's description."""
    _Contraction(k, form, tail)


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
            with k.loop(0, end - first, lanes) as row:
                fits = (positions.value >= 0) & (positions.value < length)
                k.store(fits.where(places.value, k["zeros"]), entry.value + row * 8)
                positions.value += stride * lanes
                places.value += stride * step * lanes
            entry.value += TABLE_ROWS * 8
