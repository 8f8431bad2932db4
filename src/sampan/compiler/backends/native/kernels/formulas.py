"""A fused group of ops as plain data, and how a kernel computes it for some lanes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sampan.compiler.backends.native.code.loops import Expr, Kernel, Type
from sampan.compiler.backends.native.kernels import arithmetic
from sampan.compiler.backends.native.kernels.operands import Access, Lanes, Operand
from sampan.compiler.backends.native.kernels.tiles import Tile

# The elementwise op that each reduction combines with.
REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
ROWS = arithmetic.ROWS | arithmetic.INTERNAL
# The costs of polynomials. What costs more is done lane by lane.
_LONG = range(10, 100)


class Step(NamedTuple):
    """An op on the results of earlier steps. Beside those of ROWS and REDUCTIONS, there are:

    head       what the kernel has computed itself, such as a product
    read       an element of operand `source`, further on by the bytes in `args` if there are any
    offset     the bytes to an index; "offset.N" and "limit.N" are the stride and the size, for the
               N in `source`. A negative index counts from the end, and a wrong one fails the run
    cast, zero
    """

    op: str
    type: Type
    args: tuple[int, ...] = ()
    source: int = 0


class Formula(NamedTuple):
    """The last step is the result, and goes to the last operand.

    The steps in `others` are results too, and go to the operands just before that.
    """

    steps: tuple[Step, ...]
    accesses: tuple[Access, ...]
    others: tuple[int, ...] = ()

    @property
    def results(self) -> list[tuple[int, int]]:
        """Each step that is written, with its operand."""
        numbers = (*self.others, len(self.steps) - 1)
        return list(zip(numbers, range(len(self.accesses) - len(numbers), len(self.accesses))))

    @property
    def cost(self) -> int:
        """The work for one element."""
        own = sum(ROWS[step.op].cost if step.op in ROWS else 1 for step in self.steps)
        moved = [x for x in self.accesses if not (x.counts or (x.fixed and x.columns == "same"))]
        return own + sum(20 if x.columns == "strided" else 4 for x in moved)

    @property
    def is_cheap(self) -> bool:
        """Whether it is little enough code to be written out for each sum of a tile."""
        return self.cost <= 32

    @property
    def is_long(self) -> bool:
        """Whether it is a long chain, which several vectors at once go through faster than one."""
        most = max((ROWS[step.op].cost for step in self.steps if step.op in ROWS), default=0)
        return most in _LONG and all(x.columns != "strided" for x in self.accesses)


def operand_name(position: int, count: int) -> str:
    """Return what the arguments of one of a formula's operands are called."""
    return "out" if position == count - 1 else f"x{position}"


class Evaluator:
    """A formula inside a kernel. `rows` has the address of the current row of each operand."""

    def __init__(self, k: Kernel, formula: Formula, tile: Tile) -> None:
        self.k, self.steps, self._results = k, formula.steps, formula.results
        self.operands = [
            Operand(k, operand_name(position, len(formula.accesses)), access, tile)
            for position, access in enumerate(formula.accesses)
        ]
        # The steps that are the same everywhere are computed once, here.
        self.uniform: dict[int, Expr] = {}
        for number, step in enumerate(self.steps):
            if step.op == "read":
                access = formula.accesses[step.source]
                same = access.fixed and access.columns == "same" and not step.args
            else:
                same = step.op in ROWS and all(arg in self.uniform for arg in step.args)
            if same:
                self.value(number, self.rows(), Lanes(0, 1), self.uniform)

    def rows(
        self, index: Sequence[Expr] = (), start: Sequence[Expr] = (), first_axis: int = 0
    ) -> list[Expr]:
        """Return each operand's address at an index, counted from `start` or from its base."""
        pairs = zip(self.operands, start or [operand.base for operand in self.operands])
        return [operand.moved(address, index, first_axis) for operand, address in pairs]

    def value(
        self, number: int, rows: Sequence[Expr], lanes: Lanes, known: dict[int, Expr]
    ) -> Expr:
        """Compute a step, and note it and those that it needs in `known`."""
        if number not in known:
            k, step = self.k, self.steps[number]
            args = [self.value(arg, rows, lanes, known) for arg in step.args]
            with k.masked(lanes.mask):
                if step.op == "read":
                    row = sum(args, rows[step.source])
                    known[number] = self.operands[step.source].load(row, lanes)
                elif step.op == "offset":
                    known[number] = _offset(k, args[0], step.source)
                elif step.op == "zero":
                    known[number] = k.literal(0, step.type)
                elif step.op == "cast":
                    known[number] = arithmetic.cast(k, args[0], step.type)
                else:
                    known[number] = ROWS[step.op].compute(k, *args)
        return known[number]

    def finish(self, head: Expr, rows: Sequence[Expr], lanes: Lanes) -> None:
        """Compute the results from the kernel's own, and write them."""
        known = self.uniform | {n: head for n, step in enumerate(self.steps) if step.op == "head"}
        self.k.contracts = True
        self.write(self._results, rows, lanes, known)
        self.k.contracts = False

    def finish_pair(
        self, heads: Sequence[Expr], rows: Sequence[Sequence[Expr]], lanes: Lanes
    ) -> None:
        """Finish two rows as one vector, so that their steps overlap. Nothing may be gathered."""
        known, width = dict(self.uniform), lanes.width
        for number, step in enumerate(self.steps):
            if step.op in ("head", "read") and number not in known:
                reads = (self.value(number, own, lanes, {}).spread(width) for own in rows)
                first, second = heads if step.op == "head" else reads
                known[number] = first.shuffle(range(2 * width), second)
        self.k.contracts = True
        values = [self.value(number, (), lanes, known) for number, _ in self._results]
        self.k.contracts = False
        for value, (_, position) in zip(values, self._results):
            for own, start in zip(rows, (0, width)):
                half = value.spread(2 * width).shuffle(range(start, start + width))
                self.operands[position].store(half, own[position], lanes)

    def write(
        self,
        results: Sequence[tuple[int, int]],
        rows: Sequence[Expr],
        lanes: Lanes,
        known: dict[int, Expr],
    ) -> None:
        """Compute some results, and only then write them: one may take an operand's place."""
        values = [self.value(number, rows, lanes, known) for number, _ in results]
        for value, (_, position) in zip(values, results):
            self.operands[position].store(value, rows[position], lanes)


def _offset(k: Kernel, index: Expr, number: int) -> Expr:
    limit = k[f"limit.{number}"]
    index = (index < 0).where(index + limit, index)
    k.fail_if(~index.within(limit))
    return index * k[f"offset.{number}"]  # type: ignore[no-any-return]


def combiner(reduction: str) -> Callable[..., Expr]:
    """Return the function of a kernel and two values that a reduction applies."""
    return ROWS[REDUCTIONS[reduction]].compute
