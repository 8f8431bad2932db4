"""Map and reduce: any fused group of elementwise ops, gathers and reductions over the same axes."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sampan.compiler.backends.native.code.compiling import generator
from sampan.compiler.backends.native.code.loops import F64, Expr, Kernel, Type, Variable
from sampan.compiler.backends.native.kernels.arithmetic import is_finite
from sampan.compiler.backends.native.kernels.formulas import (
    REDUCTIONS,
    ROWS,
    Evaluator,
    Formula,
    combiner,
)
from sampan.compiler.backends.native.kernels.operands import Lanes, each_vector, segments
from sampan.compiler.backends.native.kernels.tiles import tile

# A sum takes this many terms in each lane before it adds them to a total in float64.
_BLOCK = 32
# A step of this cost is kept from one pass to the next, in the place of the result.
_WORTH_KEEPING = 10

Body = Callable[[list[Expr], Lanes], None]


class Nest(NamedTuple):
    """The loops of a kernel. The outer axes that are kept come first, and then the reduced ones."""

    kept: int
    lanes: int
    ragged: bool
    reduced: int = 0
    # Whether the columns are reduced too. Their number is then the argument "length".
    across: bool = False
    # Whether the rows are parts of the outermost reduced axis, whose size is the argument "whole".
    split: bool = False


def _neutral(reduction: str, type: Type) -> Any:
    if reduction in ("sum", "prod"):
        return int(reduction == "prod")
    if type.kind == "f":
        return -math.inf if reduction == "max" else math.inf
    low = -(2 ** (type.bits - 1)) if type.kind == "i" else 0
    return low if reduction == "max" else low + 2**type.bits - 1


class _Total:
    """A reduction under way."""

    def __init__(self, k: Kernel, reduction: str, type: Type) -> None:
        self._k, self._combine = k, combiner(reduction)
        self._neutral = _neutral(reduction, type)
        self._part = k.variable(self._neutral, type)
        self._blocks: Variable | None = None
        if reduction == "sum" and type.kind == "f":
            self._blocks = k.variable(0, F64.times(type.lanes))
        # Terms of float64 have no wider total, so what its roundings lose is added up as well.
        self._lost = k.variable(0, type) if self._blocks and type.bits == 64 else None

    def add(self, value: Expr, mask: Expr | None) -> None:
        value = value if mask is None else mask.where(value, self._neutral)
        self._part.value = self._combine(self._k, self._part.value, value)

    def end_block(self) -> None:
        if self._blocks is not None:
            old, part = self._blocks.value, self._part.value.to(F64)
            self._blocks.value = new = old + part
            self._part.value = 0
            if self._lost is not None:
                taken = new - old
                self._lost.value += (old - (new - taken)) + (part - taken)

    def result(self, across: bool) -> Expr:
        type, total = self._part.value.type, (self._blocks or self._part).value
        if self._lost is not None:
            total += is_finite(self._lost.value).where(self._lost.value, 0)
        while across and (count := total.type.lanes) > 1:
            halves = (total.shuffle(range(start, start + count // 2)) for start in (0, count // 2))
            total = self._combine(self._k, *halves)
        return total.to(type)


class _Passes:
    """Computes a formula for one row: a pass for each depth of reductions, and one to write."""

    def __init__(self, k: Kernel, formula: Formula, nest: Nest, evaluator: Evaluator) -> None:
        self._k, self._nest, self._evaluator, self._steps = k, nest, evaluator, formula.steps
        # How many passes come before each step, and whether it differs along the reduced axes.
        self._depths: list[int] = []
        self._varies: list[bool] = []
        for step in self._steps:
            reduces = step.op in REDUCTIONS
            self._depths.append(max((self._depths[x] for x in step.args), default=0) + reduces)
            moves = step.op == "read" and not formula.accesses[step.source].still
            self._varies.append(not reduces and (moves or any(self._varies[x] for x in step.args)))
        self._writes_all = not formula.accesses[-1].still
        # The results that have an element for each reduced position, and those that have one.
        self._full = [x for x in formula.results if not formula.accesses[x[1]].still]
        self._single = [x for x in formula.results if formula.accesses[x[1]].still]
        self._passes = max(self._depths)

    def _needs(self, number: int) -> set[int]:
        """Return the steps that a pass computes for this one."""
        needed = {number}
        for earlier in range(number, -1, -1):
            if earlier in needed and self._varies[earlier]:
                needed.update(self._steps[earlier].args)
        return needed

    def _sweep(
        self, rows: list[Expr], lanes: Lanes, row: Expr, body: Body, totals: Sequence[_Total] = ()
    ) -> None:
        """Write `body` for all reduced positions, in blocks if there are totals."""
        k, nest = self._k, self._nest
        axes = range(nest.kept, nest.kept + nest.reduced)
        sizes = [k[f"size.{axis}"] for axis in axes] + ([k["length"]] if nest.across else [])
        if nest.split:
            sizes[0] = (k["whole"] - row * sizes[0]).at_most(sizes[0])
        with contextlib.ExitStack() as loops:
            index = [loops.enter_context(k.loop(0, size)) for size in sizes[:-1]]
            rows = self._evaluator.rows(index, rows, nest.kept)
            span = _BLOCK * (nest.lanes if nest.across else 1)
            start, stop = 0, sizes[-1]
            if totals:
                start = loops.enter_context(k.loop(0, stop, span))
                stop = (start + span).at_most(stop)
            if nest.across:
                each_vector(k, start, stop, nest.lanes, nest.ragged, lambda at: body(rows, at))
            else:
                with k.loop(start, stop) as position:
                    body(self._evaluator.rows([position], rows, axes[-1]), lanes)
            for total in totals:
                total.end_block()

    def _reduce(
        self, depth: int, rows: list[Expr], lanes: Lanes, row: Expr, known: dict[int, Expr]
    ) -> int | None:
        """Write one pass. Return the step whose values it leaves in the result's place, if any."""
        steps, evaluator, last = self._steps, self._evaluator, len(self._steps) - 1
        totals = {
            number: _Total(self._k, step.op, step.type.times(self._nest.lanes))
            for number, step in enumerate(steps)
            if step.op in REDUCTIONS and self._depths[number] == depth
        }
        written = [x for x in self._full if self._depths[x[0]] == depth - 1]
        wanted = [*(steps[number].args[0] for number in totals), *(number for number, _ in written)]
        needed = set().union(*map(self._needs, wanted))
        self._hoist(needed, rows, lanes, known)
        costly = [
            number
            for number in needed & self._needs(last)
            if self._varies[number] and steps[number].type == steps[last].type
            if steps[number].op in ROWS and ROWS[steps[number].op].cost >= _WORTH_KEEPING
        ]
        has_room = self._writes_all and depth == self._passes == self._depths[last]
        kept = max(costly) if costly and has_room else None

        def body(rows: list[Expr], at: Lanes) -> None:
            here = dict(known)
            for number, total in totals.items():
                value = evaluator.value(steps[number].args[0], rows, at, here)
                total.add(value, at.mask if self._nest.across else None)
            evaluator.write(written + ([] if kept is None else [(kept, -1)]), rows, at, here)

        self._sweep(rows, lanes, row, body, list(totals.values()))
        known.update((number, x.result(self._nest.across)) for number, x in totals.items())
        return kept

    def _hoist(self, needed: set[int], rows: Any, lanes: Lanes, known: dict[int, Expr]) -> None:
        for number in sorted(needed):
            if not self._varies[number]:
                self._evaluator.value(number, rows, lanes, known)

    def write(self, rows: list[Expr], lanes: Lanes, row: Expr) -> None:
        evaluator, kept = self._evaluator, None
        known, out = dict(evaluator.uniform), evaluator.operands[-1]
        for depth in range(1, self._passes + 1):
            kept = self._reduce(depth, rows, lanes, row, known)
        evaluator.write(self._single, rows, lanes, known)
        left = [x for x in self._full if self._depths[x[0]] == self._passes]

        def body(rows: list[Expr], at: Lanes) -> None:
            here = known | ({} if kept is None else {kept: out.load(rows[-1], at)})
            evaluator.write(left, rows, at, here)

        if not self._passes:
            body(rows, lanes)
        elif left:
            self._hoist(
                set().union(*(self._needs(number) for number, _ in left)), rows, lanes, known
            )
            self._sweep(rows, lanes, row, body)


def _each_place(k: Kernel, formula: Formula, nest: Nest, writer: Callable[..., Any]) -> None:
    bounds = tile(k)
    evaluator = Evaluator(k, formula, bounds)
    write = writer(evaluator)
    with segments(k, bounds, nest.kept) as (index, first, end):
        starts = evaluator.rows(index)
        with k.loop(first, end) as row:
            rows = evaluator.rows([row], starts, nest.kept - 1)
            if nest.across:
                write(rows, Lanes(0, 1), row)
            else:
                columns = bounds.first_column, bounds.end_column
                each_vector(k, *columns, nest.lanes, nest.ragged, lambda at: write(rows, at, row))


@generator
def fused(k: Kernel, formula: Formula, nest: Nest) -> None:
    """Compute a formula at every position."""
    _each_place(k, formula, nest, lambda evaluator: _Passes(k, formula, nest, evaluator).write)


@generator
def scattered(k: Kernel, formula: Formula, nest: Nest) -> None:
    """Run a formula that reads its own result's operand at an offset, and write to that place.

    Several lanes must not have the same place, and only one thread may run it.
    """
    own = len(formula.accesses) - 1
    (read,) = (step for step in formula.steps if step.op == "read" and step.source == own)

    def writer(evaluator: Evaluator) -> Callable[..., None]:
        def write(rows: list[Expr], lanes: Lanes, row: Expr) -> None:
            known = dict(evaluator.uniform)
            offsets = [evaluator.value(number, rows, lanes, known) for number in read.args]
            result = evaluator.value(len(formula.steps) - 1, rows, lanes, known)
            evaluator.operands[-1].store(result, sum(offsets, rows[-1]), lanes)

        return write

    _each_place(k, formula, nest, writer)
